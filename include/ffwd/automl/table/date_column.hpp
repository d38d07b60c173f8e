// Parses a column as dates.
#pragma once

#include "ffwd/automl/table/dates.hpp"
#include "ffwd/automl/table/raw_column.hpp"

namespace ffwd::detail::table {

// Judges by the first 100 tokens that are text.
inline bool has_mostly_dates(const RawColumn& raw) {
  Index text_count = 0;
  Index date_count = 0;
  for (const Token& token : raw.get_tokens()) {
    if (!token.is_text) continue;
    date_count += parse_date(token.text, "dmy") || parse_date(token.text, "mdy") ? 1 : 0;
    if (++text_count == 100) break;
  }
  return text_count >= 10 && 10 * date_count >= 9 * text_count;
}

// Returns the days of a number such as 20240131, or missing_value.
inline double convert_number_to_date(double number) {
  if (number < 19e6 || number >= 21e6 || number != std::floor(number)) return missing_value;
  return parse_date(str_cat({static_cast<Index>(number)}), "ymd")
      .value_or(Date{missing_value})
      .days;
}

// The dates of a column's tokens in one field order, up to the first token that is not a date.
struct ParsedDates {
  List<double> days;
  std::optional<double> utc_offset;  // of the first date that has one
  const Token* invalid_token = nullptr;

  ParsedDates(const RawColumn& raw, std::string_view order) {
    for (const Token& token : raw.get_tokens()) {
      const std::optional<Date> date = token.number ? Date{convert_number_to_date(*token.number)}
                                                    : parse_date(token.text, order);
      if (date ? date->days == missing_value : token.is_text) {
        invalid_token = &token;
        return;
      }
      if (date && !utc_offset) utc_offset = date->utc_offset;
      days.push_back(date ? date->get_days_in_zone(utc_offset) : missing_value);
    }
  }

  double compute_span() const {
    const Range range = compute_range(days);
    return range.low <= range.high ? range.high - range.low : 0;
  }
};

// Sets `order` if it affects the result. Throws if the dates are valid in several orders.
inline ParsedDates infer_date_order(const RawColumn& raw, std::string& order) {
  ParsedDates day_first(raw, "dmy");
  ParsedDates month_first(raw, "mdy");
  if (day_first.invalid_token == nullptr && month_first.invalid_token == nullptr) {
    const auto mismatch = std::ranges::mismatch(day_first.days, month_first.days).in1;
    if (mismatch == day_first.days.end()) return day_first;
    raw.throw_error(
        raw.get_tokens()[mismatch - day_first.days.begin()],
        {" may have the day or the month first, and no other date determines which; pass --dates ",
         quote(raw.get_title() + ":dmy"), " or :mdy"});
  }
  order = day_first.days.count() > month_first.days.count() ? "dmy" : "mdy";
  ParsedDates& best = order == "dmy" ? day_first : month_first;
  // Reading the year of 24-02-13 as its day would spread the dates over many more years.
  if (const ParsedDates year_first(raw, "ymd"); year_first.invalid_token == nullptr &&
                                                best.invalid_token == nullptr &&
                                                year_first.compute_span() < best.compute_span())
    raw.throw_error(raw.get_tokens()[0], {" may have the year first; pass --dates ",
                                          quote(raw.get_title() + ":ymd"), ", :dmy or :mdy"});
  return std::move(best);
}

// `order` is one of date_orders, or empty. If `is_required`, a cell that is not a date is an error.
inline std::optional<Column> parse_date_column(const RawColumn& raw, bool is_required,
                                               std::string order = "") {
  const ParsedDates dates = order.empty() ? infer_date_order(raw, order) : ParsedDates(raw, order);
  if (dates.invalid_token != nullptr) {
    if (!is_required && !has_mostly_dates(raw)) return std::nullopt;
    raw.throw_error(*dates.invalid_token, {" is not a date; ", stray_cell_advice});
  }
  if (std::ranges::count(dates.days, missing_value) == dates.days.count()) return std::nullopt;
  return raw.to_column(dates.days,
                       {.is_date = true, .date_order = order, .utc_offset = dates.utc_offset},
                       convert_number_to_date);
}

}  // namespace ffwd::detail::table

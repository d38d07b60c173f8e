// A column as a model stores it: how its cells are parsed, and which network inputs they become.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ffwd/automl/table/column.hpp"
#include "ffwd/automl/table/csv_file.hpp"
#include "ffwd/automl/table/dates.hpp"
#include "ffwd/automl/table/legacy_keys.hpp"

namespace ffwd::detail::table {

inline constexpr int schema_version = 3;

// The value of a category that has no input.
inline constexpr double unknown_category = -1;

struct ParsedCell {
  double value;  // a number, a date in days, a category index, unknown_category or missing_value
  std::string warning{};
  bool is_extrapolated = false;  // Training had nothing like it, so held-out errors do not apply.
};

// A number takes one input, a date one per feature, and a categorical column one per category.
struct Field {
  int version = schema_version;
  std::string name{};
  Index position = 0;
  bool requires_exact_name = false;  // Another column's name differed only in case or spacing.
  Notation notation{};
  bool is_category = false;
  std::map<std::string, Index> category_indices{};  // by key
  bool has_rare_categories = false;                 // in training, which have no input
  std::vector<DateFeature> date_features{};
  Range range{};                  // of the values in training
  double imputed_value = 0;       // replaces a missing number or date
  bool has_missing_flag = false;  // one more input, which is 1 for a missing value
  double origin = 0;              // Before version 3, the network's value is the number minus this.

  // The indices of the categories whose case may vary, by case-folded key. It is not stored.
  std::map<std::string, Index> folded_indices{};

  void index_folded_keys() {
    for (const auto& [key, index] : category_indices) {
      const auto [entry, is_new] = folded_indices.emplace(normalize_unicode(key, true), index);
      if (!is_new || !has_ordinary_case(key)) entry->second = -1;
    }
  }

  std::string get_title() const { return get_column_title(name, position); }

  // Adds the unit where the number differs from what the cell shows.
  std::string get_number_title() const {
    return get_title() + (notation.unit == two_field_clock ? " (a:bb) as 60 a + bb"
                          : is_clock_unit(notation.unit)   ? " in seconds"
                          : notation.unit == "%"           ? " as a fraction"
                                                           : "");
  }

  Index get_input_count() const {
    const Index count = is_category        ? std::ssize(category_indices)
                        : notation.is_date ? std::ssize(date_features)
                                           : 1;
    return count + (has_missing_flag ? 1 : 0);
  }

  // Calls set_input(index, x) in ascending order of index, for each input that may be nonzero.
  template <class SetInput>
  void encode(double value, const SetInput& set_input) const {
    const double known_value = value == missing_value ? imputed_value : value;
    if (is_category && value >= 0) set_input(static_cast<Index>(value), 1.0);
    if (!is_category && !notation.is_date) set_input(0, known_value - origin);
    for (Index i = 0; const DateFeature feature : date_features)
      set_input(i++, compute_date_feature(known_value, feature));
    if (value == missing_value && has_missing_flag) set_input(get_input_count() - 1, 1.0);
  }

  std::vector<std::string> get_input_names() const {
    std::vector<std::string> names(static_cast<std::size_t>(get_input_count()),
                                   get_title() + " is missing");
    for (const auto& [key, index] : category_indices)
      names[static_cast<std::size_t>(index)] = get_title() + " is " + key;
    for (std::size_t i = 0; i < date_features.size(); ++i)
      names[i] =
          str_cat({get_title(), ": ", date_feature_names[static_cast<int>(date_features[i])]});
    if (!is_category && !notation.is_date) names[0] = get_number_title();
    return names;
  }

  ParsedCell parse_cell(std::string_view cell, DecimalMark mark) const {
    if (is_category && version < 3) return check_category(find_legacy_category(cell, mark));
    if (is_category) return check_category(find_category(cell, mark));
    if (is_missing_number(cell)) return get_missing_cell();
    if (notation.is_date) {
      const double days = parse_date_cell(cell);
      if (days >= range.low && days <= range.high) return {days};
      return {days,
              str_cat({"is outside training's dates, ", format_date(range.low), " to ",
                       format_date(range.high)}),
              true};
    }
    const std::optional<double> value = parse_number_cell(cell, mark);
    if (!value)
      return {missing_value,
              "is not a number" +
                  (notation.unit.empty() ? "" : " in " + to_printable(notation.unit)) +
                  ", and is read as missing",
              !has_missing_flag};
    if (*value >= range.low && *value <= range.high) return {*value};
    return {*value,
            str_cat({"is outside training's range, ", format_value(range.low), " to ",
                     format_value(range.high)}),
            true};
  }

 private:
  ParsedCell get_missing_cell() const {
    if (has_missing_flag) return {missing_value};
    return {missing_value,
            str_cat({"is missing, which no value was in training",
                     is_category ? "" : "; the median is used"}),
            true};
  }

  ParsedCell check_category(double index) const {
    if (index == missing_value) return get_missing_cell();
    if (index != unknown_category) return {index};
    return {index, "is a category that was rare or absent in training", !has_rare_categories};
  }

  static double find_index(const std::map<std::string, Index>& indices, const std::string& key) {
    const auto entry = indices.find(key);
    return entry == indices.end() ? unknown_category : static_cast<double>(entry->second);
  }

  double find_category(std::string_view cell, DecimalMark mark) const {
    const std::optional<double> number =
        notation.has_number_keys ? parse_number(cell, mark) : std::nullopt;
    const std::string key = notation.is_boolean ? std::string(parse_boolean(cell))
                            : number            ? get_number_key(*number)
                                                : normalize_spelling(cell);
    const double index = find_index(category_indices, key);
    if (index != unknown_category) return index;
    if (is_missing_text(cell)) return missing_value;
    return has_ordinary_case(key) ? find_index(folded_indices, normalize_unicode(key, true))
                                  : index;
  }

  double find_legacy_category(std::string_view cell, DecimalMark mark) const {
    const std::optional<double> number =
        is_long_integer(cell) && version > 1 ? std::nullopt : parse_number(cell, mark);
    const double index =
        find_index(category_indices, notation.is_boolean ? std::string(parse_boolean(cell))
                                     : number            ? get_number_key(*number)
                                                         : get_legacy_category_key(cell, version));
    if (index != unknown_category) return index;
    if (is_missing_text(cell) || matches_any(cell, {"na"})) return missing_value;
    check_utf8(cell);
    for (const auto& [key, short_index] : category_indices) {
      if (cell.size() > 2) break;
      if (to_lowercase(key) == to_lowercase(cell)) return static_cast<double>(short_index);
    }
    return unknown_category;
  }

  double parse_date_cell(std::string_view cell) const {
    const bool has_order = !notation.date_order.empty();
    const std::optional<Date> first = parse_date(cell, has_order ? notation.date_order : "dmy");
    const std::optional<Date> second = has_order ? first : parse_date(cell, "mdy");
    if (first && second && first->days != second->days)
      throw_error({quote(cell),
                   " may have the day or the month first; write the year first, as in 2024-01-31"});
    if (!first && !second)
      throw_error({quote(cell), " is not a date",
                   has_order ? " in training's order, " + notation.date_order : ""});
    const Date& date = first ? *first : *second;
    if (date.utc_offset && !notation.utc_offset && version >= 3 &&
        std::ranges::contains(date_features, DateFeature::hour))
      throw_error(
          {quote(cell),
           " has a time zone, but training's dates had none; write it in their local time"});
    return date.get_days_in_zone(notation.utc_offset);
  }

  std::optional<double> parse_number_cell(std::string_view cell, DecimalMark mark) const {
    if (const std::optional<double> number = parse_number(cell, mark)) {
      const std::string_view currency = find_currency(cell);
      if (!currency.empty() && !notation.unit.empty() && currency != notation.unit)
        throw_error({quote(cell), " is in ", currency, ", but training's numbers were in ",
                     to_printable(notation.unit)});
      const bool is_percentage = cell.ends_with('%');
      if (version == 1 || is_percentage == (notation.unit == "%") || *number == 0) return number;
      // If only one side has a %, only training's range can tell a fraction from a percentage.
      const auto is_in_range = [&](double x) { return x >= range.low && x <= range.high; };
      if (is_in_range(*number) && !is_in_range(is_percentage ? *number * 100 : *number / 100))
        return number;
      throw_error({quote(cell),
                   is_percentage ? " has a %, which this column lacked"
                                 : " has no %, which this column had",
                   " in training; write it as in training"});
    }
    if (!notation.accepts_text) throw_error({quote(cell), " is not a number"});
    return parse_quantity(cell, mark).and_then([&](const Quantity& quantity) {
      return version < 3 ? convert_to_legacy_unit(quantity, notation.unit)
                         : convert_to_unit(quantity, notation.unit);
    });
  }
};

}  // namespace ffwd::detail::table

// Parses dates in the common formats, and computes their features. The calendar and the names of
// the months are the standard library's.
#pragma once

#include <chrono>
#include <ctime>
#include <iomanip>
#include <sstream>

#include "ffwd/automl/table/quantities.hpp"

namespace ffwd::detail::table {

// The field orders of a numeric date that does not start with a four-digit year.
inline constexpr std::string_view date_orders[] = {"dmy", "mdy", "ymd"};

struct Date {
  double days;                         // since 1970-01-01 00:00, in local time
  std::optional<double> utc_offset{};  // in minutes

  // A date without a time zone is already in the zone `offset`.
  double get_days_in_zone(std::optional<double> offset) const {
    const double shift = offset && utc_offset ? 60 * (*offset - *utc_offset) : 0;
    // Rounds to 0.1 ms, so that one instant has one value in all zones.
    return offset ? std::round(1e4 * (86'400 * days + shift)) / 86'400e4 : days;
  }
};

// Parses all of `word` with a std::get_time format such as %b, in English.
inline bool parse_calendar_name(std::string word, const char* format, std::tm& time) {
  word = to_lowercase(word == "Sept" || word == "sept" ? "sep" : word);
  word[0] = static_cast<char>(word[0] - 'a' + 'A');
  std::istringstream stream(word + "!");
  stream.imbue(std::locale::classic());
  return stream >> std::get_time(&time, format) && stream.get() == '!';
}

// Returns the minutes in Z, +01:00, -0700, GMT+1, CET, CEST or a zone name of RFC 5322.
inline std::optional<double> parse_utc_offset(std::string_view text) {
  constexpr std::pair<std::string_view, int> zones[] = {
      {"Z", 0},    {"UTC", 0},  {"GMT", 0},  {"CET", 1},  {"CEST", 2}, {"EST", -5}, {"EDT", -4},
      {"CST", -6}, {"CDT", -5}, {"MST", -7}, {"MDT", -6}, {"PST", -8}, {"PDT", -7}};
  for (const auto& [name, hours] : zones) {
    if (text == name) return 60 * hours;
  }
  const std::size_t sign = text.find_first_of("+-");
  if (sign == text.npos) return std::nullopt;
  std::string digits(text.substr(sign + 1, text.find(' ', sign) - sign - 1));
  std::erase(digits, ':');
  if (digits.size() > 4 || digits.find_first_not_of(decimal_digits) != digits.npos)
    return std::nullopt;
  return parse_plain_number(digits).transform([&](double number) {
    const double minutes =
        digits.size() > 2 ? 60 * std::floor(number / 100) + std::fmod(number, 100) : 60 * number;
    return text[sign] == '-' ? -minutes : minutes;
  });
}

// Removes a time of day and any zone from the end of `text`. Without one, returns midnight.
inline std::optional<Date> pop_time_of_day(std::string_view& text) {
  const std::size_t colon = text.find(':');
  if (colon == text.npos) return Date{0};
  const std::size_t date_end = text.find_last_not_of(decimal_digits, colon - 1);
  if (colon == 0 || date_end == text.npos) return std::nullopt;
  const std::string_view time = text.substr(date_end + 1);
  text = text.substr(0, date_end);
  std::size_t end = (std::min)(time.find_first_not_of("0123456789:., "), time.size());
  if (matches_any(time.substr(end, 2), {"am", "pm"})) end += 2;
  const std::optional<Quantity> clock = parse_clock(trim(time.substr(0, end)));
  if (!clock) return std::nullopt;
  const bool is_in_minutes = clock->unit == two_field_clock || clock->unit == minute_second_clock;
  const double seconds = clock->value * (is_in_minutes ? 60 : 1);
  if (seconds > 86'400) return std::nullopt;
  return Date{seconds / 86'400, parse_utc_offset(trim(time.substr(end)))};
}

// `order` is one of date_orders. A year and a month alone mean the first day of that month.
inline std::optional<Date> parse_date(std::string_view text, std::string_view order) {
  const std::optional<Date> time =
      text.size() < 5 || text.size() > 64 ? std::nullopt : pop_time_of_day(text);
  if (!time) return std::nullopt;
  List<std::string_view> numbers;
  std::tm names{};
  names.tm_mon = -1;
  while (!text.empty()) {
    const std::size_t digit_count = text.find_first_not_of(decimal_digits);
    const std::string_view token =
        text.substr(0, digit_count != 0 ? digit_count : text.find_first_of("0123456789-/., '"));
    text.remove_prefix((std::max)(token.size(), 1UZ));
    if (token.empty() || (!numbers.empty() && matches_any(token, {"st", "nd", "rd", "th", "of"})))
      continue;
    if (digit_count != 0)
      numbers.push_back(token);
    else if (token.size() < 3 || !(parse_calendar_name(std::string(token), "%b", names) ||
                                   parse_calendar_name(std::string(token), "%a", names)))
      return std::nullopt;
  }
  if (numbers.count() == 1 && numbers[0].size() == 8)
    numbers = {numbers[0].substr(0, 4), numbers[0].substr(4, 2), numbers[0].substr(6)};
  const bool has_month_name = names.tm_mon >= 0;
  const Index field_count = numbers.count() + (has_month_name ? 1 : 0);
  if (field_count < 2 || field_count > 3) return std::nullopt;
  const bool is_year_first = numbers[0].size() == 4 || (order == "ymd" && field_count == 3);
  const std::string_view year = is_year_first ? numbers[0] : numbers.back();
  numbers.erase(is_year_first ? numbers.begin() : numbers.end() - 1);
  if ((year.size() != 4 && (year.size() != 2 || field_count == 2)) ||
      std::ranges::any_of(numbers, [](auto number) { return number.size() > 2; }))
    return std::nullopt;
  if (numbers.count() == 2 && !is_year_first && order == "dmy") std::swap(numbers[0], numbers[1]);

  const auto to_integer = [](std::string_view number) {
    return static_cast<unsigned>(parse_plain_number(number).value_or(0));
  };
  // As in POSIX, two digits are a year from 1969 to 2068.
  const unsigned century = year.size() == 4 ? 0 : to_integer(year) < 69 ? 2000 : 1900;
  const auto full_year = static_cast<int>(century + to_integer(year));
  using namespace std::chrono;
  const year_month_day date{
      std::chrono::year(full_year),
      month(has_month_name ? static_cast<unsigned>(names.tm_mon + 1) : to_integer(numbers[0])),
      day(field_count == 3 ? to_integer(numbers.back()) : 1)};
  if (!date.ok() || full_year < 1600 || full_year > 2400) return std::nullopt;
  return Date{static_cast<double>(sys_days(date).time_since_epoch().count()) + time->days,
              time->utc_offset};
}

inline std::chrono::sys_days to_sys_days(double days) {
  return std::chrono::sys_days{std::chrono::days(static_cast<int>(std::floor(days)))};
}

// Formats YYYY-MM-DD.
inline std::string format_date(double days) {
  const std::chrono::year_month_day date(to_sys_days(days));
  std::string text =
      str_cat({10'000 * int{date.year()} +
               static_cast<int>(100 * unsigned{date.month()} + unsigned{date.day()})});
  return text.insert(6, "-").insert(4, "-");
}

// Saved models store these values.
enum class DateFeature { fractional_day, weekday, day_of_year, hour, day };

inline constexpr std::string_view date_feature_names[] = {
    "days since 1970", "weekday, from Monday as 0", "day of the year, from 0", "hour",
    "whole days since 1970"};

inline double compute_date_feature(double days, DateFeature feature) {
  using namespace std::chrono;
  const sys_days date = to_sys_days(days);
  switch (feature) {
    case DateFeature::weekday: return weekday(date).iso_encoding() - 1;
    case DateFeature::day_of_year:
      return static_cast<double>((date - sys_days(year_month_day(date).year() / 1 / 1)).count());
    case DateFeature::hour: return std::round(86'400 * (days - std::floor(days))) / 3600;
    case DateFeature::day: return std::floor(days);
    default: return days;
  }
}

}  // namespace ffwd::detail::table

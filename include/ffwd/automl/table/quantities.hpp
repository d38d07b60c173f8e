// Parses numbers with units and clock times, and converts between units.
#pragma once

#include <optional>
#include <string>

#include "ffwd/automl/table/numbers.hpp"

namespace ffwd::detail::table {

// The units of clock times, which say what two fields such as 12:30 mean. Values are in seconds,
// except that for `two_field_clock` the meaning is unknown and a:bb is 60 a + bb.
inline constexpr std::string_view three_field_clock = "h:mm:ss";
inline constexpr std::string_view hour_minute_clock = "h:mm";
inline constexpr std::string_view minute_second_clock = "m:ss";
inline constexpr std::string_view two_field_clock = "a:bb";

// The unit of numbers such as 470 and 4.7k.
inline constexpr std::string_view bare_prefix_unit = "SI prefixes";

inline bool is_clock_unit(std::string_view unit) {
  return unit == three_field_clock || unit == hour_minute_clock || unit == minute_second_clock ||
         unit == two_field_clock;
}

struct Quantity {
  double value;
  std::string unit;  // without spaces and full stops
};

// Parses 1:02:03, 26:30, 1:20.84 and 1:05 pm.
inline std::optional<Quantity> parse_clock(std::string_view text) {
  const std::string suffix = text.size() > 2 ? to_lowercase(text.substr(text.size() - 2)) : "";
  const bool has_meridiem = suffix == "am" || suffix == "pm";
  if (has_meridiem) text = trim(text.substr(0, text.size() - 2));
  const bool has_fraction = text.find_first_of(".,") != text.npos;
  double value = 0;
  int field_count = 0;
  for (; field_count < 3 && !text.empty(); ++field_count) {
    const std::string_view field = text.substr(0, text.find(':'));
    const std::optional<double> number = parse_plain_number(field, field.contains(',') ? ',' : '.');
    if (!number || field.find_first_of(decimal_digits) != 0 ||
        (field_count > 0 && (field.size() < 2 || *number >= 61)))
      return std::nullopt;
    value = field_count == 0 && has_meridiem ? std::fmod(*number, 12) + (suffix == "pm" ? 12 : 0)
                                             : 60 * value + *number;
    text.remove_prefix((std::min)(field.size() + 1, text.size()));
  }
  if (field_count < 2 || !text.empty()) return std::nullopt;
  if (field_count == 3) return Quantity{value, std::string(three_field_clock)};
  if (has_meridiem) return Quantity{60 * value, std::string(hour_minute_clock)};
  return Quantity{value, std::string(has_fraction ? minute_second_clock : two_field_clock)};
}

// Parses 5 kg, 1.2e+03 N, 120m2, ₹5000, CHF 12.50 and clock times. Other letters in front make an
// identifier, as in B12.
inline std::optional<Quantity> parse_quantity(std::string_view cell, DecimalMark mark) {
  if (cell.size() > 48) return std::nullopt;
  if (std::optional<Quantity> time = parse_clock(cell)) return time;
  const bool is_negative = cell.starts_with('-');
  if (is_negative) cell.remove_prefix(1);
  const std::size_t number_start = cell.find_first_of("0123456789-");
  if (number_start == cell.npos) return std::nullopt;
  std::string_view unit = trim(cell.substr(0, number_start));
  if (unit.empty() || unit == "." || unit == "+") {
    constexpr const char* number_characters = "0123456789.,'+- \xC2\xA0";
    std::size_t end = cell.find_first_not_of(number_characters);
    if (end != cell.npos && matches_any(cell.substr(end, 1), {"e", "d"}) &&
        cell.find_first_of("0123456789+-", end) == end + 1)
      end = cell.find_first_not_of(number_characters, end + 1);
    if (end == cell.npos) return std::nullopt;
    unit = cell.substr(cell[end - 1] == '\xC2' ? end - 1 : end);  // 0xC2 also starts ° and µ.
    cell.remove_suffix(unit.size());
    // The only digit in a unit is a final power, as in m2, ft3 or m/s2.
    const bool has_power =
        unit.size() > 1 && (unit.ends_with('2') || unit.ends_with('3')) &&
        matches_any(unit.substr(unit.size() - 2, 1), {"m", "t", "n", "d", "s", "^"});
    const std::string_view stem = unit.substr(0, unit.size() - (has_power ? 1 : 0));
    if (unit.size() > 16 || stem.find_first_of("0123456789:") != stem.npos) return std::nullopt;
  } else {
    const bool is_currency =
        starts_with_currency_sign(unit) || unit.ends_with('$') ||
        matches_any(unit, {"usd", "eur", "gbp", "chf", "jpy", "cny", "inr", "aud", "cad", "sek",
                           "nok", "dkk", "pln", "rs", "rs.", "kr", "kr."});
    if (!is_currency) return std::nullopt;
    cell.remove_prefix(number_start);
  }
  const std::optional<double> value = parse_number(trim(cell), mark);
  if (!value) return std::nullopt;
  Quantity quantity{is_negative ? -*value : *value, normalize_unicode(unit, false)};
  std::erase_if(quantity.unit, [](char c) { return c == ' ' || c == '.'; });
  return quantity;
}

// Returns the factor of an SI prefix, or 1 for "".
inline std::optional<double> find_prefix_factor(std::string_view prefix) {
  constexpr std::pair<std::string_view, double> prefixes[] = {
      {"", 1},     {"f", 1e-15}, {"p", 1e-12}, {"n", 1e-9}, {"u", 1e-6}, {"µ", 1e-6}, {"μ", 1e-6},
      {"m", 1e-3}, {"c", 1e-2},  {"h", 1e2},   {"k", 1e3},  {"K", 1e3},  {"M", 1e6},  {"G", 1e9}};
  for (const auto& [symbol, factor] : prefixes) {
    if (prefix == symbol) return factor;
  }
  return std::nullopt;
}

// Splits kΩ into 1000 and Ω. Any other unit has the factor 1, and loses an ordinary case and a
// plural s, so that Hrs is hr.
inline Quantity to_base_unit(std::string_view unit) {
  for (const std::string_view base :
       {"m", "g", "s",  "A", "V", "W", "Ω", "ohm", "Ohm", "F",  "H",  "Hz", "Pa", "bar",
        "J", "N", "Nm", "L", "l", "T", "S", "M",   "eV",  "Wh", "Ah", "VA", "mol"}) {
    if (!unit.ends_with(base)) continue;
    if (const auto factor = find_prefix_factor(unit.substr(0, unit.size() - base.size())))
      return {*factor, std::string(base)};
  }
  if (!has_ordinary_case(unit)) return {1, std::string(unit)};
  std::string key = normalize_unicode(unit, true);
  if (key.ends_with('s') && !key.ends_with("/s")) key.pop_back();
  return {1, key};
}

// Returns the value of `quantity` in `unit`, or nullopt if they are incompatible.
inline std::optional<double> convert_to_unit(const Quantity& quantity, std::string_view unit) {
  if (quantity.unit == unit) return quantity.value;
  if (unit == bare_prefix_unit)
    return find_prefix_factor(quantity.unit).transform([&](double x) {
      return x * quantity.value;
    });
  if (is_clock_unit(quantity.unit) && is_clock_unit(unit)) {
    if (unit == two_field_clock || (quantity.unit == two_field_clock && unit == three_field_clock))
      throw_error({"the time has the format ", quantity.unit, ", but training had ", unit,
                   ", and two fields may be h:mm or m:ss; use the format of training"});
    return quantity.value *
           (quantity.unit == two_field_clock && unit == hour_minute_clock ? 60 : 1);
  }
  const Quantity source = to_base_unit(quantity.unit);
  const Quantity destination = to_base_unit(unit);
  if (source.unit != destination.unit) return std::nullopt;
  return quantity.value * (source.value / destination.value);
}

}  // namespace ffwd::detail::table

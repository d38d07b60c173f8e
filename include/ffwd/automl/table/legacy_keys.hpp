// The keys by which table models of schema versions 1 and 2 identify categories and units. Such
// models store these keys, so new cells must be mapped to them in the same way.
#pragma once

#include <string>

#include "ffwd/automl/table/quantities.hpp"

namespace ffwd::detail::table {

// Version 1 folds the case of ASCII letters only.
inline std::string get_legacy_category_key(std::string_view cell, int version) {
  if (cell.size() > 3 && cell.ends_with('.')) cell.remove_suffix(1);
  std::string key = version > 1 ? normalize_unicode(cell, false) : std::string(cell);
  if (key.size() > 2 || matches_any(key, {"no"}))
    key = version > 1 ? normalize_unicode(key, true) : to_lowercase(key);
  return collapse_spaces(key);
}

// Two fields of a clock time are hours and minutes, and a unit's case and plural are ignored.
inline std::optional<double> convert_to_legacy_unit(const Quantity& quantity,
                                                    std::string_view unit) {
  if (unit == three_field_clock && is_clock_unit(quantity.unit))
    return quantity.value *
           (quantity.unit == two_field_clock || quantity.unit == minute_second_clock ? 60 : 1);
  std::string key = normalize_unicode(quantity.unit, true);
  if (key.size() > 2 && key.ends_with('s') && !key.ends_with("/s")) key.pop_back();
  for (const std::string_view exception : {"mW", "mWh", "mJ", "mPa"}) {
    if (quantity.unit == exception) key = exception;
  }
  return key == unit ? std::optional(quantity.value) : std::nullopt;
}

}  // namespace ffwd::detail::table

// A column whose cells have been parsed.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "ffwd/automl/table/spellings.hpp"
#include "ffwd/core/list.hpp"
#include "ffwd/core/range.hpp"

namespace ffwd::detail::table {

// How a column's cells are parsed, in training and in prediction.
struct Notation {
  std::string unit{};         // of numbers: "%", "kg" or a clock unit
  bool accepts_text = false;  // among numbers: text is parsed as a quantity, or else is missing
  bool is_date = false;
  std::string date_order{};            // one of date_orders, or empty if no date determined it
  std::optional<double> utc_offset{};  // the time zone to which dates are converted, in minutes
  bool is_boolean = false;             // The category keys are "yes" and "no".
  bool has_number_keys = false;        // The category keys come from get_number_key().
};

// Ignores missing values. `low` exceeds `high` if there is no other.
inline Range compute_range(const List<double>& values) {
  Range range{Range::unbounded, -Range::unbounded};
  for (const double value : values) {
    if (value != missing_value) range = {std::fmin(range.low, value), std::fmax(range.high, value)};
  }
  return range;
}

struct Column {
  std::string name;  // empty if the file has none
  Index position = 0;
  List<double> values;  // numbers, dates in days or indices into `keys`, or missing_value
  Notation notation{};
  bool has_similar_name = false;  // Another column's differs only in case or spacing.
  List<std::string> keys{};       // of the categories, sorted
  List<std::string> labels{};     // the most frequent spelling of each category
  std::string warning{};

  bool is_categorical() const { return !keys.empty(); }

  List<Index> count_categories() const {
    List<Index> counts(keys.size());
    for (const double value : values) {
      if (value != missing_value) ++counts[static_cast<Index>(value)];
    }
    return counts;
  }

  // The values that are not missing, in ascending order.
  List<double> get_sorted_values() const {
    List<double> sorted = values;
    std::erase(sorted, missing_value);
    std::ranges::sort(sorted);
    return sorted;
  }

  Index count_missing_values() const { return std::ranges::count(values, missing_value); }

  Index count_distinct_values() const {
    List<double> sorted = get_sorted_values();
    return std::unique(sorted.begin(), sorted.end()) - sorted.begin();
  }

  bool has_only_integers() const {
    return std::ranges::all_of(values, [](double value) { return value == std::floor(value); });
  }
};

}  // namespace ffwd::detail::table

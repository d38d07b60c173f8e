// Finds values that are probably not measurements: typos, sentinels such as -9999, and totals.
#pragma once

#include <algorithm>
#include <optional>

#include "ffwd/automl/table/column.hpp"
#include "ffwd/automl/table/numbers.hpp"

namespace ffwd::detail::table {

// Finds the largest values of `sorted`, if a gap separates them from the rest: up to a twentieth of
// the values beyond 10 times the range of the rest, or one repeated nonzero value beyond 3 times.
// The tail of a skewed distribution is not reported. Returns the number of inliers.
inline std::optional<Index> find_upper_gap(const List<double>& sorted) {
  const Index count = sorted.count();
  for (Index end = count - 1; end >= 9; --end) {
    const double gap = sorted[end] - sorted[end - 1];
    const double range = sorted[end - 1] - sorted[end / 20];
    if (gap <= 3 * range) continue;
    const bool is_sentinel = count - end >= 3 && sorted[end] == sorted.back() && sorted[end] != 0;
    const bool is_typo = gap > 10 * range && count - end <= max_index(1, count / 20);
    if (!is_sentinel && !is_typo) continue;
    const double interquartile_range = sorted[3 * end / 4] - sorted[end / 4];
    Index distinct_count = 1;
    for (Index i = 1; i < end && distinct_count < 9; ++i)
      distinct_count += sorted[i] != sorted[i - 1] ? 1 : 0;
    if (distinct_count >= 9 && range < 10 * interquartile_range) return end;
  }
  return std::nullopt;
}

// Returns "" if there is no outlier. `lines` has each row's line.
inline std::string describe_outlier(const Column& column, const List<Index>& lines,
                                    std::string_view title) {
  if (column.is_categorical() || column.notation.is_date) return "";
  List<double> sorted = column.get_sorted_values();
  for (const double sign : {1, -1}) {
    if (const std::optional<Index> end = find_upper_gap(sorted)) {
      const double value = sign * sorted.back();
      const Index row = std::ranges::find(column.values, value) - column.values.begin();
      const auto [low, high] = std::minmax({sign * sorted[0], sign * sorted[*end - 1]});
      return str_cat(
          {"line ", lines[row], ", ", title, ": ", format_value(value),
           " is far from the other values, which are from ", format_value(low), " to ",
           format_value(high),
           "; if it is a typo or marks a missing value, pass --missing=", format_value(value)});
    }
    std::ranges::reverse(sorted);
    for (double& value : sorted) value = -value;
  }
  return "";
}

// True if the last value is the sum of the others, as in a spreadsheet's row of totals.
inline bool ends_in_total(const List<double>& values) {
  double sum = 0;
  double max_term = 0;
  for (Index i = 0; i + 1 < values.count(); ++i) {
    if (values[i] == missing_value) continue;
    sum += values[i];
    max_term = std::fmax(max_term, std::abs(values[i]));
  }
  return std::abs(sum) > 3 * max_term && std::abs(values.back() - sum) < 1e-3 * std::abs(sum);
}

}  // namespace ffwd::detail::table

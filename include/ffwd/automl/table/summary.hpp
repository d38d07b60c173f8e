// Describes how each column was read.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "ffwd/automl/table/column.hpp"
#include "ffwd/automl/table/dates.hpp"
#include "ffwd/core/count.hpp"

namespace ffwd {

/// How one column of a table was read.
struct ColumnSummary {
  /// The column's name, or "column 3" if it has none.
  std::string name;
  /// "input", "target", "group", "ignored" or "left out".
  std::string role{};
  /// The type and the range, such as "numbers in kg from 0.5 to 12", or why it is left out.
  std::string description{};
  /// The number of missing values.
  Index missing_count = 0;
};

namespace detail::table {

inline std::string describe_values(const Column& column, bool is_target) {
  const Notation& notation = column.notation;
  const Range range = compute_range(column.values);
  if (column.is_categorical()) {
    const Index singleton_count = is_target ? 0 : std::ranges::count(column.count_categories(), 1);
    return str_cat(
        {column.keys.count() - singleton_count, is_target ? " classes" : " categories",
         column.keys.count() <= 6 && singleton_count == 0 ? " (" + format_names(column.labels) + ")"
                                                          : "",
         singleton_count > 0 ? str_cat({", and ", singleton_count, " that occur only once"}) : ""});
  }
  if (notation.is_date)
    return str_cat({"dates from ", format_date(range.low), " to ", format_date(range.high),
                    notation.date_order.empty() ? "" : ", in the order " + notation.date_order,
                    notation.utc_offset ? str_cat({", at UTC", *notation.utc_offset < 0 ? "" : "+",
                                                   *notation.utc_offset / 60 + 0.0})
                                        : ""});
  const std::string unit = notation.unit == two_field_clock ? " (a:bb as 60 a + bb)"
                           : is_clock_unit(notation.unit)   ? " (" + notation.unit + " in seconds)"
                           : notation.unit == "%"           ? " (% as fractions)"
                           : notation.unit == bare_prefix_unit ? " (with SI prefixes)"
                           : notation.unit.empty() ? ""
                                                   : " in " + to_printable(notation.unit);
  return str_cat(
      {"numbers", unit, " from ", format_value(range.low), " to ", format_value(range.high)});
}

// One line for each column. Those that are left out come last, to be noticed.
inline std::vector<std::string> format_column_summaries(std::vector<ColumnSummary> columns) {
  std::ranges::stable_partition(columns,
                                [](const auto& column) { return column.role != "left out"; });
  std::vector<std::string> lines;
  for (const auto& [name, role, description, missing_count] : columns)
    lines.push_back(str_cat(
        {name, ": ", role == "input" ? "" : role + (description.empty() ? "" : ", "), description,
         missing_count > 0 ? str_cat({", ", missing_count, " missing"}) : ""}));
  return lines;
}

}  // namespace detail::table
}  // namespace ffwd

// Splits a table's rows so that the validation rows are as new as future rows will be: whole
// groups, later rows of a series, or whole levels of a grid.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_set>

#include "ffwd/automl/table/table_data.hpp"
#include "ffwd/core/random.hpp"

namespace ffwd::detail::table {

struct RowSplit {
  List<std::uint32_t> training_rows;
  List<std::uint32_t> validation_rows;
};

// Returns a fold index, below `fold_count`, for each of table.rows. Each group is in one fold, and
// the folds are as equal in size as a greedy assignment makes them.
inline List<Index> assign_group_folds(const TableData& table, Index fold_count,
                                      std::uint64_t seed) {
  std::map<Index, Index> group_sizes;
  for (const std::uint32_t row : table.rows) ++group_sizes[table.group_indices[row]];
  if (group_sizes.size() < 2)
    throw_error({"the group column, ", table.group_title, ", has one value; expected at least 2"});
  List<std::pair<Index, Index>> groups(group_sizes.begin(), group_sizes.end());
  std::ranges::sort(groups, {}, [&](const auto& group) {
    return std::pair(-group.second, mix(seed, static_cast<std::uint64_t>(group.first)));
  });
  List<Index> fold_sizes(static_cast<std::size_t>(fold_count));
  std::map<Index, Index> group_folds;
  for (const auto& [group, size] : groups) {
    const auto smallest_fold = std::ranges::min_element(fold_sizes);
    *smallest_fold += size;
    group_folds[group] = smallest_fold - fold_sizes.begin();
  }
  List<Index> folds;
  for (const std::uint32_t row : table.rows) folds.push_back(group_folds[table.group_indices[row]]);
  return folds;
}

// The table is a grid if it has at least half of all combinations of its columns' values. Then
// returns a split for each of up to six numeric columns, which holds out interior levels of it.
// Consecutive integers have no values between them, so they are not held out.
inline List<RowSplit> make_grid_splits(const TableData& table) {
  const auto row_count = static_cast<double>(table.rows.count());
  double combination_count = 1;
  List<std::uint64_t> hashes(table.rows.size());
  List<std::pair<const Column*, List<double>>> axes;
  for (const Column& column : table.inputs) {
    List<double> levels = column.get_sorted_values();
    levels.erase(std::unique(levels.begin(), levels.end()), levels.end());
    combination_count *= static_cast<double>(levels.size());
    if (combination_count > 2 * row_count || 2 * levels.count() > table.rows.count()) return {};
    for (Index i = 0; i < hashes.count(); ++i)
      hashes[i] = mix(hashes[i], std::bit_cast<std::uint64_t>(column.values[table.rows[i]] + 0.0));
    if (levels.count() < 3 || column.is_categorical() || column.notation.is_date ||
        (column.has_only_integers() &&
         levels.back() - levels.front() < 1.5 * static_cast<double>(levels.count() - 1)))
      continue;
    axes.emplace_back(&column, std::move(levels));
  }
  if (2 * static_cast<double>(std::unordered_set(hashes.begin(), hashes.end()).size()) <
      combination_count)
    return {};
  List<RowSplit> splits;
  for (const auto& [column, levels] : axes) {
    RowSplit split;
    for (const std::uint32_t row : table.rows) {
      const Index level = std::ranges::lower_bound(levels, column->values[row]) - levels.begin();
      const bool is_held_out =
          level + 1 < levels.count() && level % 5 == (levels.count() < 5 ? 1 : 2);
      (is_held_out ? split.validation_rows : split.training_rows).push_back(row);
    }
    if (split.training_rows.count() >= min_row_count && !split.validation_rows.empty() &&
        splits.count() < 6)
      splits.push_back(std::move(split));
  }
  return splits;
}

struct TimeSplit {
  const Column* time_column;
  RowSplit split;  // holds out the latest fifth
  bool is_series;  // Neighbours in time are so alike that a random split would leak.
};

// True if consecutive rows differ by less than half as much, in the mean square or in category, as
// rows that are far apart. That is a lag-1 autocorrelation above 0.5.
inline bool is_autocorrelated(const Column& column, const List<std::uint32_t>& rows) {
  const auto compute_distance = [&](std::uint32_t a, std::uint32_t b) {
    const double x = column.values[a];
    const double y = column.values[b];
    if (x == missing_value || y == missing_value) return 0.0;
    return column.is_categorical() ? (x != y ? 1.0 : 0.0) : (x - y) * (x - y);
  };
  double neighbor_distance = 0;
  double random_distance = 0;
  for (Index i = 1; i < rows.count(); ++i) {
    neighbor_distance += compute_distance(rows[i], rows[i - 1]);
    random_distance +=
        compute_distance(rows[i], rows[static_cast<Index>(mix(2, rows[i]) % rows.size())]);
  }
  return 2 * neighbor_distance < random_distance;
}

// True if the column never decreases, or never increases, and changes in at least half the rows.
inline bool is_monotonic(const Column& column, const List<std::uint32_t>& rows, bool may_decrease) {
  Index counts[2] = {0, 0};  // increases, decreases
  for (Index i = 1; i < rows.count(); ++i) {
    const double step = column.values[rows[i]] - column.values[rows[i - 1]];
    if (step != 0) ++counts[step < 0 ? 1 : 0];
  }
  return !column.is_categorical() &&
         ((counts[1] == 0 && 2 * counts[0] >= rows.count()) ||
          (may_decrease && counts[0] == 0 && 2 * counts[1] >= rows.count()));
}

// The time is the first column of dates or, failing that, the first that increases down the file.
// The latter may be a swept parameter, so there another input must be autocorrelated too, and not
// merely be a second monotonic function of it, unless the values are Unix times.
inline std::optional<TimeSplit> make_time_split(const TableData& table, const Column& target) {
  auto time = std::ranges::find_if(table.inputs,
                                   [](const Column& column) { return column.notation.is_date; });
  if (time == table.inputs.end())
    time = std::ranges::find_if(table.inputs, [&](const Column& column) {
      return is_monotonic(column, table.rows, false);
    });
  if (time == table.inputs.end()) return std::nullopt;
  List<std::uint32_t> rows = table.rows;
  const auto get_time = [&](std::uint32_t row) { return time->values[row]; };
  std::erase_if(rows, [&](std::uint32_t row) { return get_time(row) == missing_value; });
  std::ranges::stable_sort(rows, {}, get_time);
  if (rows.count() < 2 * min_row_count) return std::nullopt;
  const auto boundary =
      std::ranges::lower_bound(rows, get_time(rows[rows.count() * 4 / 5]), {}, get_time);
  if (boundary - rows.begin() < min_row_count) return std::nullopt;

  bool is_clock = time->notation.is_date || is_clock_unit(time->notation.unit);
  for (const double ticks_per_second : {1.0, 1e3, 1e6, 1e9})
    is_clock |= get_time(rows.front()) > 6e8 * ticks_per_second &&
                get_time(rows.back()) < 3e9 * ticks_per_second;
  const bool has_drifting_input = std::ranges::any_of(table.inputs, [&](const Column& column) {
    return !column.is_categorical() && !is_monotonic(column, rows, true) &&
           is_autocorrelated(column, rows);
  });
  return TimeSplit{&*time,
                   {{rows.begin(), boundary}, {boundary, rows.end()}},
                   (is_clock || has_drifting_input) && is_autocorrelated(target, rows)};
}

}  // namespace ffwd::detail::table

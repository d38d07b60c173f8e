// Detects target leakage: a column that determines the target alone, as a tax does a price.
#pragma once

#include <algorithm>
#include <tuple>

#include "ffwd/automl/table/table_data.hpp"
#include "ffwd/core/random.hpp"

namespace ffwd::detail::table {

// True if rows that are adjacent in the order of `column` have almost equal targets.
inline bool determines_target(const Column& column, const Column& target,
                              const List<std::uint32_t>& rows) {
  struct Sample {
    double input;
    std::uint64_t hash;  // breaks ties, since the file may be sorted by the target
    double target;
  };
  List<Sample> samples;
  List<double> sorted_targets;
  for (Index i = 0; i < rows.count(); i += 1 + rows.count() / 3000) {
    samples.emplace_back(column.values[rows[i]], mix(0, rows[i]), target.values[rows[i]]);
    sorted_targets.push_back(samples.back().target);
  }
  // Ranks keep a few huge targets from dominating.
  std::ranges::sort(sorted_targets);
  for (Sample& sample : samples)
    sample.target = static_cast<double>(std::ranges::lower_bound(sorted_targets, sample.target) -
                                        sorted_targets.begin());
  const auto get_distance = [&](Index i) {
    const double difference = samples[i].target - samples[i - 1].target;
    return !target.is_categorical() ? difference * difference : difference != 0 ? 1.0 : 0.0;
  };
  std::ranges::sort(samples, {}, &Sample::hash);
  double random_distance = 0;
  for (Index i = 1; i < samples.count(); ++i)
    random_distance += get_distance(i) / static_cast<double>(samples.count());

  std::ranges::stable_sort(samples, {}, &Sample::input);
  double distance_sum = 0;
  Index pair_count = 0;
  for (Index i = 1; i < samples.count(); ++i) {
    if (column.is_categorical() && samples[i].input != samples[i - 1].input) continue;
    distance_sum += get_distance(i);
    ++pair_count;
  }
  // Along a numeric column, each class boundary is crossed once.
  if (!column.is_categorical() && target.is_categorical())
    distance_sum -= static_cast<double>(target.keys.count() - 1);
  return pair_count >= max_index(30, samples.count() / 2) &&
         distance_sum < 1e-3 * random_distance * static_cast<double>(pair_count);
}

}  // namespace ffwd::detail::table

#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "ffwd/automl/fit/piecewise_linear_encoder.hpp"
#include "ffwd/core/error.hpp"
#include "ffwd/core/scalar.hpp"

namespace ffwd::detail::fitting {

template <class S>
FFWD_INLINE S compute_feature(const Bin<S>& bin, S x) {
  return bin.gain * (std::clamp<S>((x - bin.lower_edge) * bin.inverse_width, 0, 1) - bin.center);
}

// One input's values in ascending order. Zeros, which sparse data does not store, are only counted.
template <class S>
struct PiecewiseLinearEncoder<S>::SortedColumn {
  struct Run {
    S value;
    double count;
  };

  List<S> nonzeros;
  Index zero_count = 0;

  S get_quantile(double fraction) const {
    const Index rank =
        std::llround(fraction * static_cast<double>(nonzeros.count() + zero_count - 1));
    const Index negative_count = std::ranges::lower_bound(nonzeros, S{0}) - nonzeros.begin();
    if (rank < negative_count) return nonzeros[rank];
    return rank < negative_count + zero_count ? 0 : nonzeros[rank - zero_count];
  }

  // The distinct values, in ascending order, with their frequencies.
  List<Run> get_runs() const {
    List<Run> runs;
    for (const S x : nonzeros) {
      if (runs.empty() || runs.back().value != x) runs.push_back({x, 0});
      ++runs.back().count;
    }
    if (zero_count > 0)
      runs.insert(std::ranges::lower_bound(runs, S{0}, {}, &Run::value),
                  {0, static_cast<double>(zero_count)});
    return runs;
  }

  // The edges of `bin_count` equal-frequency bins. Each value's frequency is capped at about one
  // bin's, so that a very frequent value does not use up the bins.
  List<S> compute_bin_edges(const List<Run>& runs, Index bin_count) const {
    auto total = static_cast<double>(nonzeros.count() + zero_count);
    double max_count = total;
    for (int iteration = 0; iteration < 3; ++iteration) {
      max_count = total / static_cast<double>(bin_count);
      total = 0;
      for (const Run& run : runs) total += std::fmin(run.count, max_count);
    }
    List<S> edges{runs.front().value};
    double count_in_bin = 0;
    for (Index i = 1; i < runs.count(); ++i) {
      count_in_bin +=
          (std::fmin(runs[i - 1].count, max_count) + std::fmin(runs[i].count, max_count)) / 2;
      if (count_in_bin < 0.999 * total / static_cast<double>(bin_count) && i + 1 < runs.count())
        continue;
      edges.push_back(runs[i].value);
      count_in_bin = 0;
    }
    return edges;
  }
};

template <class S>
PiecewiseLinearEncoder<S>::PiecewiseLinearEncoder(const SampleView<S>& inputs) {
  List<SortedColumn> columns(static_cast<std::size_t>(inputs.cols));
  for (Index row = 0; row < inputs.rows; ++row) {
    inputs.for_each(row, [&](Index input_index, S x) {
      if (x != 0) columns[input_index].nonzeros.push_back(x);
    });
  }
  for (Index input_index = 0; input_index < inputs.cols; ++input_index) {
    SortedColumn column = std::move(columns[input_index]);
    // The lambda makes this instantiation unique, so that the linker cannot substitute one from a
    // translation unit that was compiled without optimisation.
    std::ranges::sort(column.nonzeros, [](S a, S b) { return a < b; });
    column.zero_count = std::max<Index>(0, inputs.rows - column.nonzeros.count());
    bin_starts_.push_back(bins_.count());
    add_bins(input_index, column, inputs.rows);
    if (std::any_of(bins_.begin() + bin_starts_.back(), bins_.end(),
                    [](const Bin<S>& bin) { return compute_feature<S>(bin, 0) != 0; }))
      dense_inputs_.push_back(input_index);
  }
  bin_starts_.push_back(bins_.count());
  if (bins_.empty()) bins_.push_back({0, 0, 0, 0});  // A network needs at least one input.
}

template <class S>
void PiecewiseLinearEncoder<S>::add_bins(Index input_index, const SortedColumn& column,
                                         Index row_count) {
  const S median = column.get_quantile(0.5);
  const auto add_bin = [&](S lower_edge, S upper_edge, double gain) {
    const S inverse_width = 1 / (upper_edge - lower_edge);
    if (!(inverse_width > 0) || !is_finite(inverse_width)) return;
    bins_.push_back({input_index, lower_edge, inverse_width, static_cast<S>(gain),
                     std::clamp<S>((median - lower_edge) * inverse_width, 0, 1)});
  };
  const auto runs = column.get_runs();
  const S min_value = runs.front().value;
  const S max_value = runs.back().value;
  const auto sample_count = static_cast<double>(row_count);
  // A binary input is one feature, whose gain shrinks with the frequency of its rarer value.
  if (runs.count() <= 2) {
    const double count = std::fmin(runs.front().count, runs.back().count);
    return add_bin(min_value, max_value,
                   std::sqrt(count / (count + std::clamp(sample_count / 50, 5.0, 200.0))));
  }
  has_only_binary_inputs_ = false;
  const List<S> edges = column.compute_bin_edges(
      runs, std::clamp<Index>(std::llround(std::sqrt(sample_count)), 2, 48));
  for (Index i = 1; i < edges.count(); ++i) add_bin(edges[i - 1], edges[i], 0.3);

  // Two linear features, in units of the RMS distance from the median: one between the 1st and 99th
  // percentiles, and one over the whole range, for heavy tails. Each spans at most 30 units.
  const auto add_linear_feature = [&](S lower_edge, S upper_edge, double weight) {
    if (lower_edge == upper_edge) return;
    constexpr int quantile_count = 200;
    double sum_of_squares = 0;
    for (int i = 0; i < quantile_count; ++i) {
      const S x =
          std::clamp(column.get_quantile((i + 0.5) / quantile_count), lower_edge, upper_edge);
      sum_of_squares += std::pow(
          static_cast<double>(x - median) / static_cast<double>(upper_edge - lower_edge), 2);
    }
    if (sum_of_squares > 0)
      add_bin(lower_edge, upper_edge,
              weight * std::fmin(std::sqrt(quantile_count / sum_of_squares), 30));
  };
  add_linear_feature(column.get_quantile(0.01), column.get_quantile(0.99), 0.5);
  add_linear_feature(min_value, max_value, 1);
}

template <class S>
EncodedFeatures<S> PiecewiseLinearEncoder<S>::encode_rows(const SampleView<S>& inputs,
                                                          std::span<const std::uint32_t> rows,
                                                          double nonzeros_per_row) const {
  EncodedFeatures<S> features{{0}, {}, {}};
  const auto capacity = static_cast<std::size_t>(
      std::fmin(1.1 * nonzeros_per_row * static_cast<double>(rows.size()), INT32_MAX));
  features.columns.reserve(capacity);
  features.values.reserve(capacity);
  List<S> row_values(static_cast<std::size_t>(inputs.cols));
  List<Index> active_inputs;
  for (const std::uint32_t row : rows) {
    active_inputs = dense_inputs_;
    inputs.for_each(row, [&](Index input_index, S x) {
      row_values[input_index] += x;
      active_inputs.push_back(input_index);
    });
    std::ranges::sort(active_inputs, [](Index a, Index b) { return a < b; });
    active_inputs.erase(std::unique(active_inputs.begin(), active_inputs.end()),
                        active_inputs.end());
    if (features.values.count() > INT32_MAX - bins_.count())
      throw_error({"the encoded inputs exceed the limit of ", INT32_MAX, " nonzero values"});
    for (const Index input_index : active_inputs) {
      const S x = std::exchange(row_values[input_index], 0);
      for (Index i = bin_starts_[input_index]; i < bin_starts_[input_index + 1]; ++i) {
        const S feature = compute_feature(bins_[i], x);
        if (feature == 0) continue;
        features.columns.push_back(static_cast<int>(i));
        features.values.push_back(feature);
      }
    }
    features.row_starts.push_back(static_cast<int>(features.values.count()));
  }
  return features;
}

}  // namespace ffwd::detail::fitting

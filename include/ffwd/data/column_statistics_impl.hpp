#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ffwd/core/floating_point_mode.hpp"
#include "ffwd/core/scalar.hpp"
#include "ffwd/data/column_statistics.hpp"

namespace ffwd::detail {

// Sums the N values of `get_terms(x, column)` over each column, including the implicit zeros of
// sparse data, and over all ranks. Sum k of a column is at index N * column + k.
template <std::size_t N, class S, class GetTerms>
List<double> sum_columns(const SampleView<S>& data, Collective<S>& ranks,
                         const GetTerms& get_terms) {
  List<double> sums(N * static_cast<std::size_t>(data.cols));
  const auto accumulate = [&](Index column, S x, double multiplicity) {
    if (is_nan(x)) return;
    double* sum = &sums[Index{N} * column];
    const std::array<double, N> terms = get_terms(x, column);
    FFWD_UNROLL
    for (const double term : terms) *sum++ += multiplicity * term;
  };
  const bool is_sparse = !data.is_dense();
  List<Index> implicit_zero_counts(is_sparse ? static_cast<std::size_t>(data.cols) : 0, data.rows);
  for (Index row = 0; row < data.rows; ++row) {
    data.for_each(row, [&](Index column, S x) {
      if (is_sparse) --implicit_zero_counts[column];
      accumulate(column, x, 1);
    });
  }
  for (Index column = 0; column < implicit_zero_counts.count(); ++column) {
    if (const Index count = implicit_zero_counts[column]; count > 0)
      accumulate(column, 0, static_cast<double>(count));
  }
  ranks.sum(sums);
  return sums;
}

// The corrected two-pass algorithm (Chan, Golub and LeVeque, 1983), in double.
template <class S>
List<ColumnScale<S>> ColumnStatistics<S>::compute_scales(const SampleView<S>& data,
                                                         Collective<S>& ranks,
                                                         std::span<const S> modes) {
  const FpTrapGuard<S> fp_trap_guard;
  if (!ranks.any(data.rows > 0)) throw_error({"the data has no samples"});
  const auto get_mode = [&](Index column) { return modes.empty() ? 0 : modes.data()[column]; };
  const List<double> totals = sum_columns<4>(data, ranks, [&](S x, Index column) {
    const auto value = static_cast<double>(x);
    return std::array{1.0, x == get_mode(column) ? 1.0 : 0.0, value, std::abs(value)};
  });

  struct Estimate {
    double center;
    // A power of 2 near 1 / mean |x|, so that no square overflows or underflows.
    double normalizer;
    double count;  // The number of values in the mean square.
    bool is_mode;
  };
  List<Estimate> estimates;
  for (Index column = 0; column < data.cols; ++column) {
    const double* const total = &totals[4 * column];
    const double count = std::fmax(1, total[0]);
    const bool is_mode = !modes.empty() && 2 * total[1] > count;
    const int exponent = total[3] > 0 ? std::ilogb(total[3] / count) : 0;
    estimates.push_back({is_mode ? static_cast<double>(get_mode(column)) : total[2] / count,
                         std::ldexp(1.0, -std::clamp(exponent, -1000, 1000)),
                         is_mode ? std::fmax(1, count - total[1]) : count, is_mode});
  }
  const List<double> moments = sum_columns<2>(data, ranks, [&](S x, Index column) {
    const Estimate& estimate = estimates[column];
    const double residual = (static_cast<double>(x) - estimate.center) * estimate.normalizer;
    return std::array{residual, residual * residual};
  });

  using Limits = std::numeric_limits<std::conditional_t<sizeof(S) == 4, S, double>>;
  List<ColumnScale<S>> scales;
  for (Index column = 0; column < data.cols; ++column) {
    const auto [center, normalizer, count, is_mode] = estimates[column];
    const double mean_square = moments[2 * column + 1] / count;
    // The mean residual is the rounding error of the first pass. It matters only in a column whose
    // spread is tiny relative to its magnitude.
    const double mean_residual = moments[2 * column] / count;
    const bool needs_correction = !is_mode && mean_residual * mean_residual > 1e-12 * mean_square;
    const double correction = needs_correction ? mean_residual : 0;
    const double offset = center + correction / normalizer;
    const double scale =
        std::sqrt(std::fmax(0, mean_square - correction * correction)) / normalizer;
    // Training flushes subnormal numbers to zero.
    const bool is_constant = scale < static_cast<double>((Limits::min)()) ||
                             scale <= 4 * static_cast<double>(Limits::epsilon()) * std::abs(offset);
    scales.push_back({static_cast<S>(offset),
                      static_cast<S>(is_constant ? std::fmax(1, 1000 * scale) : scale),
                      is_constant});
  }
  return scales;
}

// The Boyer–Moore majority vote. The implicit zeros of sparse data vote last.
template <class S>
List<S> ColumnStatistics<S>::find_majority_values(const SampleView<S>& data) {
  const auto column_count = static_cast<std::size_t>(data.cols);
  List<S> candidates(column_count);
  List<Index> vote_counts(column_count);
  List<Index> implicit_zero_counts(column_count, data.rows);
  for (Index row = 0; row < data.rows; ++row) {
    data.for_each(row, [&](Index column, S x) {
      if (vote_counts[column] == 0) candidates[column] = x;
      vote_counts[column] += 2 * Index{x == candidates[column]} - 1;
      --implicit_zero_counts[column];
    });
  }
  for (Index column = 0; column < data.cols; ++column) {
    if (implicit_zero_counts[column] > vote_counts[column]) candidates[column] = 0;
  }
  return candidates;
}

template <class S>
Index ColumnStatistics<S>::count_nonzeros(const SampleView<S>& data) {
  Index count = 0;
  for (Index row = 0; row < data.rows; ++row)
    data.for_each(row, [&](Index /*column*/, S x) { count += x == 0 ? 0 : 1; });
  return count;
}

}  // namespace ffwd::detail

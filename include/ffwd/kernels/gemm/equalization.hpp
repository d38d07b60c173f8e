// Per-input scales that make integer quantization independent of the units of a layer's inputs and
// outputs.
#pragma once

#include <algorithm>
#include <cmath>

#include "ffwd/kernels/block.hpp"

namespace ffwd::detail {

// Finds `input_scales` such that, with row k of `weights` divided by input_scales[k] and each
// column scaled suitably, the nonzeros of all rows have equal mean squares (Sinkhorn and Knopp,
// 1967). Multiplying input k by input_scales[k] then leaves the product unchanged, and makes each
// input as large as its contribution to the outputs. The scale of an all-zero row is 0.
//
// No column is scaled up by more than the median one. A column with a few significant weights would
// otherwise make their inputs dominate all others.
//
// `scratch` has 3 * weights.cols elements. The sums are in double, which holds any float's square.
template <class S>
void equalize_inputs(const Block<S>& weights, S* input_scales, double* scratch) {
  constexpr int iteration_count = 8;
  const Index cols = weights.cols;
  double* const factors = scratch;  // of the columns' squares
  double* const sums = scratch + cols;
  double* const counts = scratch + 2 * cols;
  const auto square = [](S x) { return static_cast<double>(x) * static_cast<double>(x); };
  std::fill_n(factors, cols, 1);
  for (int iteration = 0; iteration < iteration_count; ++iteration) {
    std::fill_n(sums, 2 * cols, 0);
    for (Index row = 0; row < weights.rows; ++row) {
      const S* const values = weights.row(row);
      double sum = 0;
      double count = 0;
      for (Index col = 0; col < cols; ++col) {
        sum += square(values[col]) * factors[col];
        count += values[col] == 0 ? 0 : 1;
      }
      input_scales[row] = static_cast<S>(std::sqrt(sum / std::fmax(count, 1)));
      const double row_factor = sum > 0 ? count / sum : 0;
      for (Index col = 0; col < cols; ++col) {
        sums[col] += square(values[col]) * row_factor;
        counts[col] += values[col] == 0 ? 0 : 1;
      }
    }
    Index nonzero_count = 0;
    for (Index col = 0; col < cols; ++col) {
      factors[col] = sums[col] > 0 ? counts[col] / sums[col] : 0;
      if (factors[col] > 0) sums[nonzero_count++] = factors[col];
    }
    if (nonzero_count == 0) return;
    std::nth_element(sums, sums + nonzero_count / 2, sums + nonzero_count);
    // With factors of at most 1, no scale exceeds the largest weight, so none overflows.
    for (Index col = 0; col < cols; ++col)
      factors[col] = std::fmin(factors[col] / sums[nonzero_count / 2], 1);
  }
}

}  // namespace ffwd::detail

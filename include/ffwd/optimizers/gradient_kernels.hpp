// The kernels that clip a gradient, and add the penalties to it.
#pragma once

#include <cmath>
#include <span>

#include "ffwd/graph/parameter_store.hpp"
#include "ffwd/kernels/elementwise_kernels.hpp"

#define FFWD_EACH_ISA "ffwd/optimizers/gradient_kernels.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

// The Euclidean norm of the trained tensors, but for those that `layer_rates` freezes.
template <class S>
FFWD_NOINLINE double compute_norm(Isa isa, const ParameterStore<S>& gradient,
                                  std::span<const double> layer_rates = {}) {
  const auto sum_block = FFWD_SELECT_KERNEL(S, isa, sum_squares<S>);
  double sum = 0;
  for (const ParameterInfo& tensor : gradient.tensors()) {
    if (!tensor.is_trained() ||
        (!layer_rates.empty() && layer_rates.data()[tensor.dense_index] == 0))
      continue;
    const Index block_rows = round_up(divide_up(2048, tensor.stride), row_alignment);
    for (Index first = 0; first < tensor.rows; first += block_rows) {
      const Block<S> block =
          gradient[tensor].slice_rows(first, min_index(block_rows, tensor.rows - first));
      const S squares = sum_block(block);
      // The square of a float may overflow or underflow.
      const bool is_accurate = is_finite(squares) && squares > static_cast<S>(1e-30);
      if (is_accurate) sum += static_cast<double>(squares);
      for (Index i = 0; !is_accurate && i < block.rows * block.cols; ++i) {
        const auto value = static_cast<double>(block.row(i / block.cols)[i % block.cols]);
        sum += value * value;
      }
    }
  }
  return std::sqrt(sum);
}

}  // namespace ffwd::detail

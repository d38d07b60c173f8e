// The arguments of a kernel that evaluates a loss and its gradient.
#pragma once

#include "ffwd/kernels/block.hpp"

namespace ffwd::detail {

// All but the targets have the layout of `outputs`.
template <class S>
struct LossParams {
  Block<S> outputs;
  RowGatherView<S> targets;  // Its rows are contiguous, and have no gaps if the outputs are narrow.
  S* gradient = nullptr;
  const S* derivative = nullptr;  // a factor for the gradient, if any
  S scale = 1;                    // a scalar factor for the gradient
  const S* weights = nullptr;     // a factor for each value's loss, if any
};

}  // namespace ffwd::detail

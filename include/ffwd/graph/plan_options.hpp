// Everything but the graph that a plan depends on.
#pragma once

#include <span>

#include "ffwd/graph/op.hpp"
#include "ffwd/kernels/gemm/low_precision.hpp"
#include "ffwd/kernels/gradient_sink.hpp"

namespace ffwd::detail {

enum class PlanMode : unsigned char {
  Inference,    // forward only
  Training,     // forward and backward, with dropout and batch statistics
  Derivatives,  // forward and backward through the function that Inference computes
};

enum class InputLayout : unsigned char { Dense, Sparse };

template <class S>
struct PlanOptions {
  PlanMode mode = PlanMode::Inference;
  Index rows = 1;  // the maximum number of samples in one run
  InputLayout input_layout = InputLayout::Dense;
  Index max_task_count = 1;

  bool has_parameter_gradients = false;
  bool has_input_gradient = false;
  UpdateFusion update_fusion = UpdateFusion::None;
  std::span<const double> layer_rates{};  // A dense layer whose entry is 0 is frozen.

  const LowPrecisionGemm<S>* low_precision = nullptr;
  std::span<const Index>
      prepacked_offsets{};  // for each tensor, in Frame::prepacked_weights, or -1

  // For each layer, an activation that replaces the graph's, and may be reassigned between runs.
  const Activation<S>* mutable_activations = nullptr;
};

// The rows for which a batch of `row_count` samples is planned. It depends on nothing else, so that
// a resumed run selects the same kernels.
constexpr Index get_planned_rows(Index row_count) {
  return row_count <= 4 ? row_count
                        : static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(row_count)));
}

}  // namespace ffwd::detail

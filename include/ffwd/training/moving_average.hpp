// The moving average of the weights.
//
// Whenever the caller can see the network, it holds the average, and the trainer holds the offset
// of the trained weights from it. So validation, early stopping and checkpoints need no knowledge
// of the average. A weight that the caller has written becomes the trained weight too.
#pragma once

#include "ffwd/optimizers/optimizer_state.hpp"

namespace ffwd::detail {

// While one exists, the network has the trained weights, and the state has the average.
template <class S>
class UnaveragedWeightsGuard {
 public:
  UnaveragedWeightsGuard(const ParameterStore<S>& weights, OptimizerState<S>& state)
      : weights_(weights), state_(state) {
    if (state_.has_average) exchange(true);
  }
  UnaveragedWeightsGuard(const UnaveragedWeightsGuard&) = delete;
  UnaveragedWeightsGuard& operator=(const UnaveragedWeightsGuard&) = delete;
  ~UnaveragedWeightsGuard() {
    if (state_.has_average) exchange(false);
  }

 private:
  FFWD_NOINLINE void exchange(bool is_entering) const {
    if (is_entering) state_.apply_external_writes(weights_);
    S* const weights = weights_.data();
    S* const average_state = state_.memory.data() + (state_.count - 1) * state_.stride;
    for (const ParameterInfo& tensor : weights_.tensors()) {
      for (Index i = tensor.offset;
           tensor.is_trained() && i < tensor.offset + tensor.rows * tensor.stride; ++i) {
        const S weight = weights[i];
        weights[i] = is_entering ? weight + average_state[i] : average_state[i];
        average_state[i] = is_entering ? weight : weight - average_state[i];
      }
    }
    if (!is_entering) state_.publish_average(weights_);
  }

  const ParameterStore<S>& weights_;
  OptimizerState<S>& state_;
};

}  // namespace ffwd::detail

// A view of a batch of samples in the caller's memory.
#pragma once

#include "ffwd/core/function_ref.hpp"
#include "ffwd/data/sample_view.hpp"

namespace ffwd::detail {

template <class S>
struct Batch {
  SampleView<S> inputs;
  SampleView<S> targets;
  Index sample_offset = 0;          // of this micro-batch within the step's batch
  const double* weights = nullptr;  // null, or one per sample of the data set
  SampleView<S> next_inputs;        // the next batch's inputs, to be prefetched
  StridedView<S> jacobians;         // empty, or one row per sample of the data set

  Batch() = default;
  // GCC would clear an aggregate with a call to memset first.
  Batch(const SampleView<S>& input_view, const SampleView<S>& target_view,
        const StridedView<S>& jacobian_view = {})
      : inputs(input_view.copy_fields()),
        targets(target_view.copy_fields()),
        jacobians(jacobian_view) {}

  Index size() const { return inputs.rows; }
  double weight(Index row) const { return weights == nullptr ? 1 : weights[inputs.index(row)]; }

  // Its next_inputs are the `next_count` samples that follow. Each view is cut in place, since
  // copying one that has just been written would stall.
  FFWD_NOINLINE Batch slice(Index first, Index count, Index next_count = 0) const {
    const Index row_offset = inputs.order == nullptr ? first : 0;
    Batch part(inputs, targets, jacobians.from(row_offset));
    part.sample_offset = sample_offset + first;
    part.weights = weights == nullptr ? weights : weights + row_offset;
    part.next_inputs = inputs;
    part.inputs.keep_rows(first, count);
    part.targets.keep_rows(first, count);
    part.next_inputs.keep_rows(next_count > 0 ? first + count : 0, next_count);
    return part;
  }
};

// The arguments of a caller's cost of a whole batch, in the user's units.
template <class S>
struct BatchOutputs {
  Block<S> outputs;
  Block<S> logits;  // the last layer's values before its activation, if the cost takes them
  Block<S> gradient;
};

template <class S>
struct BatchCost {
  FunctionRef<double(const BatchOutputs<S>&)> call;
  bool uses_logits = false;  // whether its gradient is with respect to the logits, not the outputs
};

}  // namespace ffwd::detail

// Runs the phases of each kind of plan, in order.
#pragma once

#include "ffwd/core/system/cache_sizes.hpp"
#include "ffwd/runtime/workspace.hpp"

namespace ffwd::detail {

template <class S>
FFWD_INLINE void run_inference(const ExecutionPlan<S>& plan, Frame<S>& frame,
                               const SampleView<S>& inputs, const Block<S>& outputs) {
  plan.bind_inputs(frame, inputs);
  frame.outputs = outputs.copy_fields();
  plan.run_to_outputs(frame);
}

// Prefetches the next batch's inputs, and this one's targets if they are shuffled and so far apart.
template <class S>
FFWD_NOINLINE void prefetch_batch(const ExecutionPlan<S>& plan, Frame<S>& frame,
                                  const Batch<S>& batch) {
  prefetch_samples(plan, frame, batch.next_inputs);
  if (batch.targets.order == nullptr || !batch.targets.is_dense()) return;
  const RowGatherView<S> y = batch.targets.dense();
  const Index length = min_index(y.cols, 4 * cache_line_elements<S>);
  for (Index row = 0; row < y.rows; ++row) {
    for (Index col = 0; col < length; col += cache_line_elements<S>)
      FFWD_PREFETCH(y.row(row) + col);
    FFWD_PREFETCH(y.row(row) + length - 1);
  }
}

// Leaves the summed loss in frame.loss. If that, an input or a pre-activation is not finite,
// returns false, and has written no gradient.
template <class S>
FFWD_INLINE bool run_loss(const ExecutionPlan<S>& plan, Frame<S>& frame, const Batch<S>& batch,
                          const LossContext<S>& context) {
  frame.batch = &batch;
  frame.context = &context;
  if (plan.scratch_size > 0) prefetch_batch(plan, frame, batch);
  plan.bind_inputs(frame, batch.inputs);
  plan.run_to_outputs(frame);
  if (!frame.is_finite || !is_finite(frame.loss)) return false;
  plan.run(Phase::Backward, frame);
  return frame.is_finite;
}

// After the Forward phase of a VJP plan, and after the caller has written g to its grad_output[0]:
// returns Jᵀ g. Both are in the user's units.
template <class S>
Block<S> run_vjp(const ExecutionPlan<S>& plan, Frame<S>& frame) {
  frame.scaling->output_map.apply_derivative(plan.isa, frame[plan.grad_output[0]]);
  plan.run(Phase::Backward, frame);
  return frame[plan.grad_input[0]];
}

// The same for each output of one sample in turn. Writes ∂ output i / ∂ input j to `jacobian.at(i,
// j)`.
template <class S>
void run_jacobian(const ExecutionPlan<S>& plan, Frame<S>& frame, const StridedView<S>& jacobian) {
  const Block<S> seed = frame[plan.grad_output[0]];
  for (Index i = 0; i < seed.cols; ++i) {
    for (Index k = 0; k < seed.cols; ++k) seed.data[k] = k == i ? 1 : 0;
    const Block<S> row = run_vjp(plan, frame);
    for (Index j = 0; j < row.cols; ++j) *const_cast<S*>(jacobian.at(i, j)) = row.data[j];
  }
}

// The micro-batch size of inference: large enough to reuse each weight, and small enough that the
// activations stay in the cache.
template <class S>
Index get_prediction_rows(const Graph<S>& graph) {
  const Index width = graph.max_value_size();
  if (graph.parameter_layout()->padded_size > l2_elements<S>) return 512;
  if (width > 512) return 48;
  return width > 64 ? 96 : width > 32 ? 64 : width > 16 ? 128 : 256;
}

// The rows of the plan for `count` samples in micro-batches of at most `block_rows`.
constexpr Index get_planned_rows(Index count, Index block_rows) {
  return min_index(get_planned_rows(count), block_rows);
}

}  // namespace ffwd::detail

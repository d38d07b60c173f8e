// The kinds of plan that pass over a graph forward, and perhaps backward. jet_plan.hpp has the
// other.
#pragma once

#include "ffwd/losses/cost.hpp"
#include "ffwd/runtime/model.hpp"

namespace ffwd::detail {

template <class S>
PlanPointer<S> make_inference_plan(const Model<S>& model, const PlanOptions<S>& options);

// Evaluates `cost` on the targets, and goes backward unless the mode is Inference. The plan's
// `output` is the value that the cost reads. `graph` is the model's, or that with dropout added.
template <class S>
PlanPointer<S> make_loss_plan(std::shared_ptr<const Graph<S>> graph, const Model<S>& model,
                              const PlanOptions<S>& options, const Cost<S>& cost);

// The loss plan of backprop(), which has one sample without a weight.
template <class S>
PlanPointer<S> make_backprop_plan(const Model<S>& model, const PlanOptions<S>& options,
                                  const Cost<S>& cost);

// A loss plan for the caller's own cost of a whole batch, which sees the user's units.
template <class S>
PlanPointer<S> make_callback_plan(std::shared_ptr<const Graph<S>> graph, const Model<S>& model,
                                  const PlanOptions<S>& options, bool uses_logits);

// The caller writes the gradient of the outputs, in the user's units, to grad_output[0], and may
// then run Backward any number of times.
template <class S>
PlanPointer<S> make_vjp_plan(const Model<S>& model, const PlanOptions<S>& options,
                             bool may_bind_inputs = true);

// Sparse samples stay sparse only if one GEMM alone reads them.
template <class S>
InputLayout get_input_layout(const Graph<S>& graph, const SampleView<S>& inputs) {
  return inputs.is_sparse() && graph.has_input_gemm() ? InputLayout::Sparse : InputLayout::Dense;
}

}  // namespace ffwd::detail

#if !defined(FFWD_COMPILED)
#include "ffwd/runtime/plans_impl.hpp"
#endif

// The plan for derivatives with respect to the inputs in a loss, and for Hessians.
//
// The primal goes forward first, and backward last. Without second-order terms the tangents' two
// sweeps may run in either order, so that the adjoint sweep can find the directions for the forward
// one. Everything after LoadInputs is in the network's standardized units.
#pragma once

#include "ffwd/runtime/activation_derivatives.hpp"
#include "ffwd/runtime/plans.hpp"
#include "ffwd/runtime/workspace.hpp"

namespace ffwd::detail {

template <class S>
struct JetOptions {
  Index component_count = 1;
  List<SecondOrderTerm> terms{};
  bool has_tangent_input_gradient = false;
  const Cost<S>* cost = nullptr;  // If there is one, its Outputs phase seeds the primal gradient.
  bool has_per_sample_gradients = false;  // See accumulate_sample_gradients().
};

// The caller writes the directions to the tangents of `input`, and the seeds to `grad_output`.
template <class S>
PlanPointer<S> make_jet_plan(const Model<S>& model, const PlanOptions<S>& options,
                             const JetOptions<S>& jet);

// One thread's memory for jet plans.
template <class S>
struct alignas(128) JetWorkspace {
  Workspace<S> values;
  ActivationDerivatives<S> derivatives;

  // Loads the inputs, and runs the Forward phase.
  void run_primal(const ExecutionPlan<S>& plan, Frame<S>& frame, const SampleView<S>& inputs) {
    frame.jet = plan.jet;
    frame.activation_derivatives = &derivatives;
    plan.bind_inputs(frame, inputs);
    plan.run(Phase::Forward, frame);
  }
};

// Component `component` of a slot.
template <class S>
Block<S> get_component(const Frame<S>& frame, const Slot& slot, Index component) {
  Block<S> block = frame[slot];
  block.data += component * frame.jet.stride;
  return block;
}

// Runs the adjoint sweeps of a plan with per-sample gradients, after the caller has seeded them.
// frame.gradients.values has a ParameterStore's worth of memory for each sample, to which that
// sample's gradient is added.
//
// The Backward phase ends with the dense layers' gradients, for all samples at once. Any other op
// has only a rule for the sum over a batch, so that runs on one sample at a time.
template <class S>
void accumulate_sample_gradients(const ExecutionPlan<S>& plan, Frame<S>& frame) {
  plan.run(Phase::TangentAdjoint, frame);
  plan.run(Phase::Backward, frame);
  Frame<S> sample = frame;
  for (sample.rows = 1; sample.first_row < frame.rows; ++sample.first_row) {
    plan.run(Phase::ParameterGradients, sample);
    sample.gradients.values += plan.graph->parameter_layout()->padded_size;
  }
}

// About how many values a jet keeps for one component of one sample.
template <class S>
Index estimate_jet_size(const Graph<S>& graph) {
  Index size = 2 * get_padded_stride<S>(graph.input_size());
  for (const GraphNode<S>& node : graph.nodes()) size += 2 * get_padded_stride<S>(node.size);
  return size;
}

}  // namespace ffwd::detail

#if !defined(FFWD_COMPILED)
#include "ffwd/runtime/jet_plan_impl.hpp"
#endif

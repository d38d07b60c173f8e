#pragma once

#include "ffwd/autodiff/run.hpp"
#include "ffwd/graph/jet_builder.hpp"
#include "ffwd/kernels/gemm/kernels.hpp"
#include "ffwd/runtime/activation_derivatives.hpp"
#include "ffwd/runtime/jet_plan.hpp"
#include "ffwd/runtime/plans_impl.hpp"

namespace ffwd::detail {

// The operands of a dense layer's per-sample gradients.
struct DenseSampleGradients {
  Slot input;
  Slot grad_primal, grad_tangents;  // of its output
  TensorSlot weights, bias;
  Index sample_stride;  // between the gradients of two samples
};

}  // namespace ffwd::detail

#define FFWD_EACH_ISA "ffwd/runtime/jet_kernels.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

template <class S>
class JetPlanner final : public JetBuilder<S> {
 public:
  JetPlanner(Planner<S>& planner, const JetLayout& jet_layout)
      : JetBuilder<S>(planner, jet_layout), planner_(planner) {}

  FFWD_COLD void plan_sweep(Sweep next_sweep, Phase phase) {
    const List<GraphNode<S>>& nodes = planner_.graph.nodes();
    this->sweep = next_sweep;
    planner_.begin_phase(phase);
    for (Index i = 0; i < nodes.count(); ++i) {
      const GraphNode<S>& node = nodes[this->is_forward() ? i : nodes.count() - 1 - i];
      if (!this->is_forward() && !planner_.requires_gradient(node.output())) continue;
      // A loss that reads the logits leaves the outputs' primal without a gradient.
      if (next_sweep == Sweep::PrimalAdjoint && !planner_.get_output_gradient(node)) {
        const Slot zeros = planner_.allocate(node.size);
        planner_.plan_clear(zeros);
        planner_.add_gradient(node.output(), zeros);
      }
      node.op->plan_jet(*this, node);
    }
  }

  FFWD_COLD void plan_activation(const GraphNode<S>& node) override {
    const Activation<S>* const activation = planner_.get_activation(node);
    if (activation == node.op->get_activation() && activation->template is<Identity>())
      return this->is_forward() ? node.op->plan_forward(planner_, node)
                                : node.op->plan_backward(planner_, node);
    if (this->sweep == Sweep::Primal) return plan_primal(node, activation);
    if (!this->is_forward() && !planner_.requires_input_gradient(node)) return;

    const auto operands = this->get_slots(node);
    const List<Slot>& saved = planner_.get_saved(node);
    const auto kernel = FFWD_SELECT_KERNEL(S, planner_.isa, apply_activation_chain_rule<S, 4>);
    this->add_call({"activation jet", node.size}, [=, current = this->sweep, first = saved[0],
                                                   second = saved[1],
                                                   third = saved[2]](Frame<S>& frame) {
      if (activation->is_elementwise()) {
        return kernel(frame.jet, current,
                      {frame.data(first), frame.data(second), frame.data(third)},
                      operands.get_pointers(frame), 0, frame.rows * first.stride);
      }
      for (Index row = 0; row < frame.rows; ++row)
        activation->vector_rules().apply_chain_rule(frame.jet, current, frame[first].row(row),
                                                    first.cols, operands.get_pointers(frame, row));
    });
    if (!this->is_forward()) planner_.add_input_gradient(node, 0, operands.result);
  }

  FFWD_COLD void plan_dense_sample_gradients(const GraphNode<S>& node) {
    if (!planner_.requires_parameter_gradient(node, 0)) return;
    const DenseSampleGradients operands{
        planner_.get_input(node),         this->get_primal_gradient(node),
        this->get_tangent_gradient(node), planner_.get_parameter(node, 0),
        planner_.get_parameter(node, 1),  planner_.graph.parameter_layout()->padded_size};
    const auto kernel = FFWD_SELECT_KERNEL(S, planner_.isa, add_dense_sample_gradients<S>);
    this->add_call({"dense per-sample gradients", node.size},
                   [=](Frame<S>& frame) { kernel(operands, frame); });
  }

 private:
  // Saves f', f'' and f'''.
  FFWD_COLD void plan_primal(const GraphNode<S>& node, const Activation<S>* activation) {
    const Slot z = planner_.get_input(node);
    const Slot a = planner_.allocate_output(node);
    const std::array saved{planner_.allocate(node.size), planner_.allocate(node.size),
                           planner_.allocate(node.size)};
    for (const Slot& slot : saved) planner_.save(node, slot);
    this->add_call(
        {"activation and its derivatives", node.size}, [=, isa = planner_.isa](Frame<S>& frame) {
          frame.record_finiteness(
              activation->apply(isa, frame.data(z), frame[a], frame.data(saved[0])));
          if (frame.jet.count == 1 || !activation->is_elementwise()) return;
          ActivationDerivatives<S>& derivatives = *frame.activation_derivatives;
          const Program& program = derivatives.get_program(*activation, !frame.jet.terms.empty());
          S* const arrays[] = {frame.data(z), frame.data(a), frame.data(saved[0]),
                               frame.data(saved[1]), frame.data(saved[2])};
          run_program(isa, program, arrays, frame.rows * a.stride,
                      derivatives.scratch.reserve(get_program_scratch_size<S>(program)));
        });
  }

  Planner<S>& planner_;
};

template <class S>
FFWD_COLD PlanPointer<S> make_jet_plan(const Model<S>& model, const PlanOptions<S>& options,
                                       const JetOptions<S>& jet) {
  const Graph<S>& graph = *model.graph;
  const Index output = graph.output_value();
  Planner<S> planner(model.graph, model, options, {output});
  ExecutionPlan<S>& plan = planner.plan();
  const auto terms = std::make_shared<const List<SecondOrderTerm>>(jet.terms);
  planner.keep_alive(terms);
  plan.jet = {jet.component_count, *terms};
  planner.begin_jet();
  JetPlanner<S> sweeps(planner, plan.jet);

  plan_inputs(planner, false);
  sweeps.plan_sweep(Sweep::Primal, Phase::Forward);
  plan.output = planner.get_value(output);

  if (jet.component_count > 1) {
    planner.select_tangents(true);
    sweeps.plan_sweep(Sweep::Tangent, Phase::Tangent);
    planner.propagate_requires_gradient(jet.has_tangent_input_gradient ||
                                        options.has_input_gradient);
    planner.add_gradient(output, plan.grad_output[1] = planner.allocate(graph.output_size()));
    sweeps.plan_sweep(Sweep::TangentAdjoint, Phase::TangentAdjoint);
    plan.grad_input[1] = planner.get_gradient(0);
    planner.select_tangents(false);
  }

  planner.propagate_requires_gradient(options.has_input_gradient);
  planner.begin_phase(Phase::Outputs);
  if (jet.cost != nullptr)
    jet.cost->plan(planner, get_loss_site(graph, *jet.cost));
  else
    planner.add_gradient(output, plan.grad_output[0] = planner.allocate(graph.output_size()));
  sweeps.plan_sweep(Sweep::PrimalAdjoint, Phase::Backward);
  plan.grad_input[0] = planner.get_gradient(0);

  const auto is_batched = [&](const GraphNode<S>& node) {
    return jet.has_per_sample_gradients && node.op->get_traits().is_dense;
  };
  for (const GraphNode<S>& node : graph.nodes()) {
    if (is_batched(node)) sweeps.plan_dense_sample_gradients(node);
  }

  planner.begin_phase(Phase::ParameterGradients);
  for (const GraphNode<S>& node : graph.nodes()) {
    if (is_batched(node)) continue;
    for (Index i = 0;
         i < min_index(2, jet.component_count) && planner.requires_gradient(node.output()); ++i) {
      planner.select_tangents(i == 1);
      node.op->plan_parameter_gradients(planner, node);
    }
  }
  return planner.finish();
}

}  // namespace ffwd::detail

#pragma once

#include "ffwd/runtime/bound_chain.hpp"
#include "ffwd/runtime/checks.hpp"
#include "ffwd/runtime/feature_major.hpp"
#include "ffwd/runtime/fused_chain.hpp"
#include "ffwd/runtime/input_planning.hpp"
#include "ffwd/runtime/plans.hpp"

namespace ffwd::detail {

// Copies the outputs to the caller's memory, in the user's units.
template <class S>
FFWD_COLD void plan_output_copy(Planner<S>& planner) {
  const Slot output = planner.plan().output = planner.get_value(planner.graph.output_value());
  if (planner.options.rows == 1 && !planner.scaling.output_map) {
    return planner.add_call({"write outputs", output.cols}, 1,
                            [=](Frame<S>& frame, const TaskInfo& /*task*/) {
                              copy_values(frame.data(output), output.cols, frame.outputs.data);
                            });
  }
  planner.add_row_call({"write outputs", output.cols},
                       [=, isa = planner.isa](const RowRange<S>& rows) {
                         const Block<S> to = rows.frame.outputs.slice_rows(rows.first, rows.count);
                         Elementwise<S>::copy(isa, rows[output], to);
                         rows.frame.scaling->output_map.apply(isa, to);
                       });
}

// The backward pass. It leaves any gradient of the inputs in the user's units.
template <class S>
FFWD_COLD void plan_backward_phase(Planner<S>& planner) {
  planner.begin_phase(Phase::Backward);
  planner.plan_backward();
  if (!planner.options.has_input_gradient) return;
  const Slot gradient = planner.plan().grad_input[0] = planner.get_gradient(0);
  if (!planner.scaling.input_map) return;
  planner.add_row_call({"scale input gradient", gradient.cols},
                       [=, isa = planner.isa](const RowRange<S>& rows) {
                         rows.frame.scaling->input_map.apply_derivative(isa, rows[gradient]);
                       });
}

template <class S>
FFWD_COLD PlanPointer<S> make_inference_plan(const Model<S>& model, const PlanOptions<S>& options) {
  Planner<S> planner(model.graph, model, options, {model.graph->output_value()});
  plan_inputs(planner);
  planner.begin_phase(Phase::Forward);
  const bool is_bound = is_small_chain(planner);
  if (is_bound)
    plan_bound_chain(planner, !model.output_map);
  else
    planner.plan_forward(is_feature_major_profitable(planner) ? plan_feature_major_chain(planner)
                                                              : 0);
  planner.begin_phase(Phase::Outputs);
  if (!is_bound || model.output_map) plan_output_copy(planner);
  return planner.finish();
}

template <class S>
FFWD_COLD PlanPointer<S> make_loss_plan(std::shared_ptr<const Graph<S>> graph,
                                        const Model<S>& model, const PlanOptions<S>& options,
                                        const Cost<S>& cost) {
  const LossSite<S> site = get_loss_site(*graph, cost);
  const List<Index> roots = cost.multi_head() == nullptr ? List<Index>{site.value}
                                                         : cost.multi_head()->get_values(*graph);
  Planner<S> planner(std::move(graph), model, options, roots);
  planner.has_loss = true;
  plan_inputs(planner);
  planner.begin_phase(Phase::Forward);
  planner.plan_forward();
  planner.begin_phase(Phase::Outputs);
  planner.plan().output = planner.get_value(roots[0]);
  cost.plan(planner, site);
  plan_backward_phase(planner);
  return planner.finish();
}

template <class S>
FFWD_COLD PlanPointer<S> make_backprop_plan(const Model<S>& model, const PlanOptions<S>& options,
                                            const Cost<S>& cost) {
  const std::optional<FusedChain<S>> chain = try_fuse_chain(*model.graph, cost, model.isa);
  if (!chain || model.get_scaling_key() != 0 || options.input_layout != InputLayout::Dense)
    return make_loss_plan(model.graph, model, options, cost);
  Planner<S> planner(model.graph, model, options, {});
  planner.begin_phase(Phase::Outputs);
  planner.add_call({"forward, loss and backward", 0, 0, "fused chain"}, 1,
                   [chain = *chain, kernel = select_fused_kernel<1>(*chain)](
                       Frame<S>& frame, const TaskInfo& /*task*/) {
                     frame.loss = static_cast<double>(kernel(
                         chain, *frame.batch, 0, 1, frame.parameters, frame.gradients.values));
                   });
  return planner.finish();
}

template <class S>
FFWD_COLD PlanPointer<S> make_callback_plan(std::shared_ptr<const Graph<S>> graph,
                                            const Model<S>& model, const PlanOptions<S>& options,
                                            bool uses_logits) {
  if (uses_logits && !is_probability(model.output()))
    throw_error(
        {"ByLogits needs a Softmax, LogSoftmax or Sigmoid output, not ", model.output().name()});
  const Index output_value = graph->output_value();
  const Index seeded_value = uses_logits ? graph->nodes().back().inputs[0] : output_value;
  Planner<S> planner(std::move(graph), model, options, {output_value, seeded_value});
  planner.has_loss = true;
  plan_inputs(planner);
  planner.begin_phase(Phase::Forward);
  planner.plan_forward();
  planner.begin_phase(Phase::Outputs);
  const Slot outputs = planner.get_value(output_value);
  const Slot logits = planner.get_value(seeded_value);
  const Slot user_outputs = planner.allocate(outputs.cols);
  const Slot gradient = planner.allocate(outputs.cols);
  planner.add_call(
      {"caller's loss", outputs.cols}, 1,
      [=, isa = planner.isa](Frame<S>& frame, const TaskInfo& /*task*/) {
        frame.record_finiteness(Elementwise<S>::copy(isa, frame[outputs], frame[user_outputs]) &&
                                is_within(isa, frame[logits]));
        if (!frame.is_finite) return;
        frame.scaling->output_map.apply(isa, frame[user_outputs]);
        clear(frame[gradient]);
        frame.loss =
            frame.context->callback->call({frame[user_outputs], frame[logits], frame[gradient]});
        check_finite<S>(isa, frame[gradient], "the cost's gradients");
        frame.scaling->output_map.apply_derivative(isa, frame[gradient]);
      });
  planner.add_gradient(seeded_value, gradient);
  plan_backward_phase(planner);
  return planner.finish();
}

template <class S>
FFWD_COLD PlanPointer<S> make_vjp_plan(const Model<S>& model, const PlanOptions<S>& options,
                                       bool may_bind_inputs) {
  Planner<S> planner(model.graph, model, options, {model.graph->output_value()});
  plan_inputs(planner, may_bind_inputs);
  planner.begin_phase(Phase::Forward);
  planner.plan_forward();
  planner.begin_phase(Phase::Outputs);
  plan_output_copy(planner);
  const Slot seed = planner.plan().grad_output[0] = planner.allocate(model.outputs());
  planner.add_gradient(model.graph->output_value(), seed);
  plan_backward_phase(planner);
  return planner.finish();
}

}  // namespace ffwd::detail

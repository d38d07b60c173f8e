// Builds an ExecutionPlan: it visits the nodes in order, calls their rules, and tracks which values
// are live and which require gradients.
#pragma once

#include "ffwd/graph/plan_builder.hpp"
#include "ffwd/ops/dense/small_rules.hpp"
#include "ffwd/runtime/model.hpp"

namespace ffwd::detail {

template <class S>
class Planner final : public PlanBuilder<S> {
 public:
  using PlanBuilder<S>::graph, PlanBuilder<S>::options;

  const ModelScaling<S>& scaling;

  // `roots` are the values that the loss or the caller reads. Nodes that they do not need are left
  // out.
  FFWD_COLD Planner(std::shared_ptr<const Graph<S>> planned_graph, const Model<S>& model,
                    const PlanOptions<S>& plan_options, const List<Index>& roots)
      : PlanBuilder<S>(*planned_graph, model.isa, plan_options),
        scaling(model),
        plan_(new ExecutionPlan<S>) {
    plan_->graph = std::move(planned_graph);
    for (const Index root : roots) ++values_[root].use_count;
    for (Index i = graph.nodes().count() - 1; i >= 0; --i) {
      if (!is_live(graph.nodes()[i])) continue;
      for (const Index input : graph.nodes()[i].inputs) ++values_[input].use_count;
    }
    for (auto& value : values_) value.remaining_uses = value.use_count;
    propagate_requires_gradient(options.has_input_gradient);
  }

  ExecutionPlan<S>& plan() { return *plan_; }
  bool is_live(const GraphNode<S>& node) const { return values_[node.output()].use_count > 0; }

  // The calls that are added from now on belong to `phase`.
  FFWD_COLD void begin_phase(Phase phase) {
    end_rule();
    phase_ends_[static_cast<std::size_t>(phase_)] = phase_starts_[static_cast<std::size_t>(phase)] =
        this->calls_.calls().count();
    phase_ = phase;
  }

  // Releases the temporaries of the rule that has just been planned.
  FFWD_COLD void end_rule() {
    for (const Slot& slot : this->temporaries_) this->slots_.release(slot);
    this->temporaries_.clear();
  }

  // Keeps a slot for the rest of the plan.
  Slot pin(const Slot& slot) {
    this->slots_.retain(slot);
    return slot;
  }

  void set_input(const Slot& slot) { values_[0].slot = pin(slot); }

  FFWD_COLD void propagate_requires_gradient(bool input_requires_gradient) {
    values_[0].requires_gradient = input_requires_gradient;
    for (const GraphNode<S>& node : graph.nodes()) {
      bool& is_required = values_[node.output()].requires_gradient = false;
      for (const Index input : node.inputs) is_required |= values_[input].requires_gradient;
      for (Index i = 0; i < node.parameters.count(); ++i)
        is_required |= this->requires_parameter_gradient(node, i);
    }
  }

  // Plans the nodes from `first_node` on.
  FFWD_COLD void plan_forward(Index first_node = 0) {
    for (Index i = first_node; i < graph.nodes().count(); ++i) {
      const GraphNode<S>& node = graph.nodes()[i];
      if (!is_live(node)) continue;
      auto& output = values_[node.output()];
      output.fuses_activation = can_fuse_activation(node);
      output.allows_derivative_fusion =
          node.op->get_activation() == nullptr || is_always_elementwise(node);
      if (output.is_fused)
        this->set_output(node, this->get_input(node));
      else
        node.op->plan_forward(*this, node);
      end_rule();
      for (const Index input : node.inputs) {
        if (--values_[input].remaining_uses == 0) this->slots_.release(values_[input].slot);
      }
    }
  }

  // Each node's parameters are updated right after its input gradient, while they are in the cache.
  FFWD_COLD void plan_backward() {
    for (Index i = graph.nodes().count() - 1; i >= 0; --i) {
      const GraphNode<S>& node = graph.nodes()[i];
      const Slot gradient = this->get_output_gradient(node);
      if (!gradient && !node.inputs.empty()) continue;
      node.op->plan_backward(*this, node);
      end_rule();
      node.op->plan_parameter_gradients(*this, node);
      end_rule();
      if (gradient) this->slots_.release(gradient);
      for (const Index parameter : node.parameters) plan_deferred_update(parameter);
    }
  }

  // Whether an activation node is elementwise, and stays so if the plan's activations are
  // reassigned.
  bool is_always_elementwise(const GraphNode<S>& node) const {
    const bool may_change =
        options.mutable_activations != nullptr && node.output() == graph.output_value();
    return !may_change && this->get_activation(node)->is_elementwise();
  }

  // The phases of a jet may run in any order, so no memory is reused.
  void begin_jet() { this->slots_.disable_reuse(); }
  void select_tangents(bool is_tangent) {
    this->is_tangent_ = this->repeats_for_tangents_ = is_tangent;
  }

  FFWD_COLD PlanPointer<S> finish() {
    phase_ends_[static_cast<std::size_t>(phase_)] = this->calls_.calls().count();
    ExecutionPlan<S>& result = *plan_;
    result.calls = std::move(this->calls_);
    result.calls.finish();
    const Call<S>* const calls = result.calls.calls().data();
    for (std::size_t i = 0; i < result.phases.size(); ++i)
      result.phases[i] = {calls + phase_starts_[i], calls + phase_ends_[i]};
    for (const Call<S>& call : result.calls.calls())
      result.max_task_count = max_index(result.max_task_count, call.task_count);
    result.resources = std::move(this->resources_);
    result.low_precision_layers = std::move(this->low_precision_layers);
    result.isa = this->isa;
    result.rows = options.rows;
    // An odd number of cache lines keeps a jet's components out of each other's cache sets.
    result.jet.stride =
        (this->slots_.total_size() / cache_line_elements<S> | 1) * cache_line_elements<S>;
    result.workspace_size = result.jet.count * result.jet.stride;
    result.scratch_size = round_up(this->scratch_size_, cache_line_elements<S>);
    result.row_sparse_count = this->row_sparse_count_;
    return std::move(plan_);
  }

 private:
  using PlanBuilder<S>::values_;

  // The rule "linear + activation". A GEMM's tiles may be parts of rows; a small product's are not.
  FFWD_COLD bool can_fuse_activation(const GraphNode<S>& node) const {
    if (!node.op->get_traits().is_matrix_product || values_[node.output()].use_count != 1)
      return false;
    const GraphNode<S>& consumer = graph.get_last_consumer(node.output());
    if (!is_live(consumer)) return false;
    if (options.mutable_activations == nullptr &&
        consumer.op->get_activation()->template is<Identity>())
      return false;
    return is_always_elementwise(consumer) ||
           (options.input_layout == InputLayout::Dense && is_small_product(*this, node));
  }

  // Gives a gradient that its rules have summed in the workspace to the sink, after its last use.
  FFWD_COLD void plan_deferred_update(Index parameter) {
    auto& state = this->tensors_[parameter];
    const ParameterInfo& tensor = graph.parameter_layout()->tensors[parameter];
    if (!state.temporary || state.write_count < tensor.use_count) return;
    const Slot sum = std::exchange(state.temporary, {});
    this->add_call({"update", tensor.cols}, 1,
                   [=, rows = tensor.rows](Frame<S>& frame, const TaskInfo& /*task*/) {
                     frame.gradients.sink->update(parameter, frame[sum].slice_rows(0, rows), 0, 0);
                   });
    this->slots_.release(sum);
  }

  std::unique_ptr<ExecutionPlan<S>> plan_;
  Phase phase_ = Phase::LoadInputs;
  std::array<Index, std::size(phase_names)> phase_starts_{};
  std::array<Index, std::size(phase_names)> phase_ends_{};
};

}  // namespace ffwd::detail

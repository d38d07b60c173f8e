// The base class of the terms that run jet plans. It has a workspace for each thread, and splits a
// micro-batch into blocks whose components all stay in the cache.
#pragma once

#include "ffwd/core/system/cache_sizes.hpp"
#include "ffwd/training/terms/residual_block.hpp"

namespace ffwd::detail {

template <class S, class Base>
class JetTerm : public Base {
 public:
  const ExecutionPlan<S>& prepare(const Model<S>& model, const PlanOptions<S>& batch_options,
                                  Index workspace_count) final {
    PlanOptions<S> options = batch_options;
    options.mode = PlanMode::Derivatives;
    options.input_layout = InputLayout::Dense;
    options.update_fusion = UpdateFusion::None;
    options.rows = get_block_rows(model, options.rows);
    const ExecutionPlan<S>& plan =
        this->get_plan(model, options, [&] { return make_jet_plan(model, options, jet_); });
    if (workspaces_.count() < workspace_count)
      workspaces_.resize(static_cast<std::size_t>(workspace_count));
    for (Index i = 0; i < workspace_count; ++i) workspaces_[i].jet.values.reserve(plan);
    return plan;
  }

  std::optional<double> evaluate(const TermEvaluation<S>& evaluation) final {
    const ExecutionPlan<S>& plan = *this->plan_;
    const Batch<S>& batch = evaluation.batch;
    TermWorkspace<S>& workspace = workspaces_[evaluation.workspace_index];
    const bool has_gradient = evaluation.gradients.values != nullptr;
    double loss = 0;
    for (Index row = 0; row < batch.size(); row += plan.rows) {
      const Batch<S> block = batch.slice(row, min_index(plan.rows, batch.size() - row));
      Frame<S> frame = workspace.jet.values.make_frame(evaluation.model);
      frame.batch = &block;
      frame.context = &evaluation.context;
      frame.threads = &evaluation.threads;
      frame.gradients = {evaluation.gradients.values, evaluation.gradients.accumulates || row > 0};
      prefetch_samples(plan, frame, get_prefetch_target(block));
      workspace.jet.run_primal(plan, frame, block.inputs);
      loss += evaluate_block(plan, frame, workspace, has_gradient);
      if (!frame.is_finite || !is_finite(loss)) return std::nullopt;
      if (!has_gradient) continue;
      const Index next = row + block.size();
      const SampleView<S> upcoming_inputs = next < batch.size()
                                                ? batch.inputs.slice_rows(next, batch.size() - next)
                                                : batch.next_inputs;
      prefetch_samples(plan, frame,
                       upcoming_inputs.slice_rows(0, min_index(plan.rows, upcoming_inputs.rows)));
      plan.run(Phase::Backward, frame);
      plan.run(Phase::ParameterGradients, frame);
      finish_gradients(frame, workspace);
    }
    return loss;
  }

 protected:
  Index get_block_rows(const Model<S>& model, Index sample_count) const {
    const Index cached_rows =
        3 * l2_elements<S> / ((jet_.component_count + 1) * estimate_jet_size(*model.graph));
    return get_balanced_block_size(sample_count, max_index(cached_rows, 32), row_alignment);
  }

  // A custom activation may read values through a pointer, which the caller may have changed.
  void clear_activation_derivatives() {
    for (TermWorkspace<S>& workspace : workspaces_) workspace.jet.derivatives.clear();
  }

  // The per-sample data, other than the inputs, that evaluate_block() will read.
  virtual SampleView<S> get_prefetch_target(const Batch<S>& /*block*/) const { return {}; }

  // Runs after the primal, and returns the summed loss. If `has_gradient`, it runs every phase
  // before Backward.
  virtual double evaluate_block(const ExecutionPlan<S>& plan, Frame<S>& frame,
                                TermWorkspace<S>& workspace, bool has_gradient) const = 0;

  // Runs after the plan has written the gradients of a block.
  virtual void finish_gradients(const Frame<S>& /*frame*/,
                                const TermWorkspace<S>& /*workspace*/) const {}

  JetOptions<S> jet_;
  List<TermWorkspace<S>> workspaces_ = List<TermWorkspace<S>>(1);
};

// The standard deviation of column `col` in `map`, or 1 if there is no scaling.
template <class S>
S get_deviation(const ColumnMap<S>& map, Index col) {
  return map ? map.deviation()[col] : 1;
}

}  // namespace ffwd::detail

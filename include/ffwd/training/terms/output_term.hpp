// The loss terms that read only the network's outputs: a cost of the targets, or the caller's own.
#pragma once

#include "ffwd/runtime/loss_term.hpp"
#include "ffwd/runtime/plans.hpp"
#include "ffwd/runtime/run_plan.hpp"
#include "ffwd/training/dropout_rate.hpp"

namespace ffwd::detail {

template <class S>
class OutputTerm : public LossTerm<S> {
 public:
  explicit OutputTerm(const DropoutRate<S>& dropout) : dropout_(dropout) {}

  bool can_fuse_update() const final { return true; }

  const ExecutionPlan<S>& prepare(const Model<S>& model, const PlanOptions<S>& options,
                                  Index workspace_count) final {
    const ExecutionPlan<S>& plan = this->get_plan(
        model, options, [&] { return make_plan(dropout_.apply(model.graph), model, options); });
    if (workspaces_.count() < workspace_count)
      workspaces_.resize(static_cast<std::size_t>(workspace_count));

    for (Index i = 0; i < workspace_count; ++i) workspaces_[i].reserve(plan);
    return plan;
  }

  std::optional<double> evaluate(const TermEvaluation<S>& evaluation) final {
    Frame<S> frame = workspaces_[evaluation.workspace_index].make_frame(evaluation.model);
    frame.gradients = evaluation.gradients;
    frame.threads = &evaluation.threads;
    if (!run_loss(*this->plan_, frame, evaluation.batch, evaluation.context)) return std::nullopt;
    return frame.loss;
  }

  FFWD_COLD void join_collectives(const Model<S>& model, const LossContext<S>& context) final {
    Frame<S> frame = workspaces_[0].make_frame(model);
    frame.context = &context;
    const CallList<S>& calls = this->plan_->calls;
    for (Index i = 0; i < calls.calls().count(); ++i) {
      if (calls.infos()[i].is_collective) calls.calls()[i].entry(calls.calls()[i], frame, {});
    }
  }

 private:
  virtual PlanPointer<S> make_plan(std::shared_ptr<const Graph<S>> graph, const Model<S>& model,
                                   const PlanOptions<S>& options) const = 0;

  DropoutRate<S> dropout_;
  List<Workspace<S>> workspaces_;
};

template <class S>
class TargetTerm final : public OutputTerm<S> {
 public:
  explicit TargetTerm(const Cost<S>& cost, const DropoutRate<S>& dropout = {})
      : OutputTerm<S>(dropout), cost_(cost) {}

 private:
  FFWD_COLD PlanPointer<S> make_plan(std::shared_ptr<const Graph<S>> graph, const Model<S>& model,
                                     const PlanOptions<S>& options) const override {
    check_cost(get_loss_site(*graph, cost_));
    return make_loss_plan(std::move(graph), model, options, cost_);
  }

  const Cost<S>& cost_;
};

template <class S>
class CallbackTerm final : public OutputTerm<S> {
 public:
  CallbackTerm(bool uses_logits, const DropoutRate<S>& dropout)
      : OutputTerm<S>(dropout), uses_logits_(uses_logits) {}

  bool needs_whole_batch() const override { return true; }

 private:
  FFWD_COLD PlanPointer<S> make_plan(std::shared_ptr<const Graph<S>> graph, const Model<S>& model,
                                     const PlanOptions<S>& options) const override {
    return make_callback_plan(std::move(graph), model, options, uses_logits_);
  }

  bool uses_logits_;
};

}  // namespace ffwd::detail

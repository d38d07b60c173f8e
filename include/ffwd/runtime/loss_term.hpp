// One part of the loss that training minimizes. The training loop and the solvers see only this
// interface, so a program compiles only the terms that it names.
#pragma once

#include <optional>

#include "ffwd/runtime/workspace.hpp"

namespace ffwd::detail {

// One evaluation of a term on one micro-batch.
template <class S>
struct TermEvaluation {
  const Model<S>& model;
  const LossContext<S>& context;
  const Batch<S>& batch;
  GradientDestination<S>
      gradients;  // It has neither values nor a sink if only the loss is required.
  Index workspace_index;
  const ThreadContext& threads;
};

template <class S>
class LossTerm {
 public:
  virtual ~LossTerm() = default;

  // Checks the term against the model, and rereads whatever its owner may have changed. Returns
  // true if anything has changed.
  virtual bool refresh(const Model<S>& /*model*/) { return false; }

  // Whether its batch must not be split into micro-batches.
  virtual bool needs_whole_batch() const { return false; }
  virtual bool can_fuse_update() const { return false; }

  // Selects the plan for the next evaluations, and reserves `workspace_count` workspaces for it.
  // Only the rows, the input layout, the task count and the fusion may differ between calls.
  virtual const ExecutionPlan<S>& prepare(const Model<S>& model, const PlanOptions<S>& options,
                                          Index workspace_count) = 0;

  // Returns the summed loss, or nothing if it or an input is not finite. The gradient is that of
  // context.scale times the loss. Several threads may call it at once, with different workspaces.
  virtual std::optional<double> evaluate(const TermEvaluation<S>& evaluation) = 0;

  // On a rank without samples: makes the collective calls that evaluate() makes on the others.
  virtual void join_collectives(const Model<S>& /*model*/, const LossContext<S>& /*context*/) {}

 protected:
  // The plan for `options`, from make() if it is new.
  template <class Make>
  FFWD_INLINE const ExecutionPlan<S>& get_plan(const Model<S>& model, const PlanOptions<S>& options,
                                               const Make& make) {
    if (model.graph != graph_) [[unlikely]]
      clear_plans(model);
    const auto variant = static_cast<std::uint32_t>(options.max_task_count << 8 |
                                                    static_cast<Index>(options.update_fusion) << 1 |
                                                    static_cast<Index>(options.input_layout));
    const PlanKey key{options.rows, variant, model.get_scaling_key()};
    if (plan_ == nullptr || key != key_) {
      plan_ = &plans_.get(key, make);
      key_ = key;
    }
    return *plan_;
  }

  FFWD_COLD void clear_plans(const Model<S>& model) {
    plan_ = nullptr;
    plans_.clear();
    graph_ = model.graph;
  }

  const ExecutionPlan<S>* plan_ = nullptr;  // the one that prepare() has selected

 private:
  std::shared_ptr<const Graph<S>> graph_;  // that the plans were made for
  PlanCache<S> plans_;
  PlanKey key_{};
};

}  // namespace ffwd::detail

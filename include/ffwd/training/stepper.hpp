// One update: the gradient of a batch, given to the optimizer.
#pragma once

#include "ffwd/optimizers/gradient_kernels.hpp"
#include "ffwd/training/fused_gradient.hpp"
#include "ffwd/training/objective.hpp"
#include "ffwd/training/terms/output_term.hpp"
#include "ffwd/training/train_options.hpp"

namespace ffwd::detail {

template <class S>
class Stepper {
 public:
  // Plans every batch size up to options.batch_size, so that a step allocates nothing.
  FFWD_COLD Stepper(const Model<S>& model, const TrainOptions<S>& options, OptimizerState<S>& state,
                    Collective<S>& ranks, LossTerm<S>* jacobian_term)
      : options_(options),
        ranks_(ranks),
        threads_(options.threads),
        updater_(options.optimizer.impl().make_updater(
            {model.isa, model.parameters, options.optimizer.impl(), state, threads_, options.l1,
             options.l2, options.average, options.layer_rates})),
        accumulator_(threads_,
                     {.mode = PlanMode::Training,
                      .has_parameter_gradients = true,
                      .layer_rates = options.layer_rates,
                      .low_precision = options.precision.template find_gemm<S>(model.isa)}),
        target_term_(options.cost, options.dropout),
        data_term_(jacobian_term == nullptr ? target_term_ : *jacobian_term) {
    // The whole gradient must be known before any weight moves if it is clipped or summed over
    // ranks.
    for (int is_sparse = 0; is_sparse < 2 && options.clip_norm == 0 && ranks.size() == 1;
         ++is_sparse)
      fusions_[is_sparse] = updater_->get_fusion(is_sparse == 1);
    options.dropout.apply(model.graph);  // It throws if there is nothing to drop.
    if (fusions_[0] == UpdateFusion::None && ranks.size() == 1 && jacobian_term == nullptr &&
        options.dropout == 0 && options.class_weights.empty() && options.sample_weights.empty() &&
        !options.transform && !options.optimizer.impl().is_row_sparse)
      fused_gradient_.emplace(options.cost);
    const Index max_rows = min_index(options.batch_size, 4096);
    // Very many inputs are likely to be sparse, so memory for dense ones is allocated on first use.
    if (model.inputs() > max_index(8192, (Index{1} << 23) / max_index(max_rows, 64))) return;
    for (Index rows = 1; rows < max_rows; rows = get_planned_rows(rows + 1))
      prepare(data_term_, model, rows, InputLayout::Dense);
    prepare(data_term_, model, max_rows, InputLayout::Dense);
  }

  // Each of these takes step number `step`, counted from 1, and so changes the model's parameters.
  // It returns the batch's loss, or NaN if an input, the loss or an update is not finite.
  double step(const Model<S>& model, const LossContext<S>& context, const Batch<S>& batch,
              ConditionSpan<S> conditions, Index step, double learning_rate) {
    LossTerm<S>& term = context.callback == nullptr
                            ? data_term_
                            : *callback_terms_[context.callback->uses_logits ? 1 : 0];
    updater_->begin_step(step, learning_rate);
    std::optional<double> loss;
    if (conditions.empty() && batch.size() > 0) {
      const BatchKey key{&term, model.graph.get(), model.get_scaling_key(), batch.size(),
                         batch.inputs.is_sparse()};
      if (key != prepared_) [[unlikely]] {
        prepare(term, model, batch.size(), get_input_layout(*model.graph, batch.inputs));
        prepared_ = key;
      }
      loss = accumulator_.evaluate(term, model, context, batch, true, updater_.get());
      if (accumulator_.is_update_fused()) return updater_->is_finite() && loss ? *loss : make_nan();
    } else {
      prepared_ = {};
      loss = accumulate_objective(accumulator_, model, context, term, batch, conditions);
    }
    if (!loss) return make_nan();
    if (conditions.empty() && options_.optimizer.impl().is_row_sparse)
      updater_->mask_gradient(accumulator_.stored(), batch.inputs, ranks_);
    return apply_stored_gradient(model, *loss, learning_rate);
  }

  // The same for the samples of `data` from `first` on, if can_fuse().
  double step_fused(const Model<S>& model, const Batch<S>& data, Index first, Index count,
                    Index step, double learning_rate) {
    updater_->begin_step(step, learning_rate);
    const S loss =
        fused_gradient_->evaluate(model, data, first, count, accumulator_.stored().data());
    return is_finite(loss) ? update_from_stored_gradient(model, static_cast<double>(loss))
                           : make_nan();
  }

  // Whether one kernel can take the place of a plan for `count` samples of `data`. If so, their
  // shapes are valid.
  bool can_fuse(const Model<S>& model, const Batch<S>& data, Index count) {
    return fused_gradient_ && fused_gradient_->accepts(model, data, count);
  }

  // From `scale` times the caller's gradient.
  FFWD_NOINLINE double apply(const Model<S>& model, const ParameterStore<S>& gradient, double scale,
                             Index step, double learning_rate) {
    accumulator_.reserve_shards(model, 1);
    updater_->begin_step(step, learning_rate);
    for (const ParameterInfo& tensor : gradient.tensors()) {
      if (!tensor.is_trained()) continue;
      const Block<S> copy = accumulator_.stored()[tensor];
      clear(copy);
      Elementwise<S>::blend(model.isa, gradient[tensor], copy, static_cast<S>(scale));
    }
    return apply_stored_gradient(model, 0, learning_rate);
  }

  // Call this before a step on a cost of the caller's own.
  void reserve_callback(bool uses_logits) {
    std::unique_ptr<LossTerm<S>>& term = callback_terms_[uses_logits ? 1 : 0];
    if (term == nullptr) term = std::make_unique<CallbackTerm<S>>(uses_logits, options_.dropout);
  }

  // The plan of a step on `size` dense samples.
  const ExecutionPlan<S>& get_plan(const Model<S>& model, Index size) {
    return prepare(data_term_, model, size, InputLayout::Dense);
  }

  std::string describe_plan(const Model<S>& model, Index size) {
    if (!can_fuse(model, {{{}, size, model.inputs()}, {{}, size, model.outputs()}}, size))
      return get_plan(model, size).describe();
    return str_cat({"fused step for ", size,
                    " samples:\n  forward, loss and backward, kernel: fused chain\n  update\n"});
  }

  ThreadContext& threads() { return threads_; }

 private:
  // What the choice of a plan depends on. The term keeps the graph alive, so its address is unique.
  struct BatchKey {
    const LossTerm<S>* term = nullptr;
    const Graph<S>* graph = nullptr;
    std::uint32_t scaling_key = 0;
    Index size = 0;
    bool is_sparse = false;

    bool operator==(const BatchKey&) const = default;
  };

  FFWD_NOINLINE const ExecutionPlan<S>& prepare(LossTerm<S>& term, const Model<S>& model,
                                                Index size, InputLayout layout) {
    prepared_ = {};
    return accumulator_.prepare(
        term, model, size, layout,
        term.can_fuse_update() ? fusions_[static_cast<int>(layout)] : UpdateFusion::None);
  }

  double apply_stored_gradient(const Model<S>& model, double loss, double learning_rate) {
    const ParameterStore<S>& gradient = accumulator_.stored();
    if (ranks_.is_distributed())
      loss = ranks_.sum_gradient(
          {gradient.data(), static_cast<std::size_t>(gradient.padded_size())}, loss, learning_rate);
    return update_from_stored_gradient(model, loss);
  }

  double update_from_stored_gradient(const Model<S>& model, double loss) {
    const ParameterStore<S>& gradient = accumulator_.stored();
    double scale = 1;
    if (options_.clip_norm > 0) {
      const double norm =
          compute_norm(model.isa, gradient, options_.layer_rates) + 1e-6;  // as in PyTorch
      if (!is_finite(norm)) return make_nan();
      if (norm > options_.clip_norm) scale = options_.clip_norm / norm;
    }
    updater_->update_all(gradient, scale);
    return updater_->is_finite() ? loss : make_nan();
  }

  const TrainOptions<S>& options_;
  Collective<S>& ranks_;
  ThreadContext threads_;
  std::unique_ptr<ParameterUpdater<S>> updater_;
  GradientAccumulator<S> accumulator_;
  TargetTerm<S> target_term_;
  LossTerm<S>& data_term_;
  std::unique_ptr<LossTerm<S>> callback_terms_[2];  // without and with ByLogits
  std::optional<FusedGradient<S>> fused_gradient_;  // if the options allow one
  BatchKey prepared_;             // of the batch for which accumulator_ is prepared
  UpdateFusion fusions_[2] = {};  // for each InputLayout
};

}  // namespace ffwd::detail

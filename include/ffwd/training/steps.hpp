// The training loop's steps: one update from one batch.
#pragma once

#include <bit>

#include "ffwd/training/moving_average.hpp"
#include "ffwd/training/option_checks.hpp"
#include "ffwd/training/stepper.hpp"
#include "ffwd/training/training_loop.hpp"

namespace ffwd::detail {

template <class S>
FFWD_COLD TrainingLoop<S>::TrainingLoop(Model<S>& trained_model,
                                        const TrainOptions<S>& train_options,
                                        Collective<S>& all_ranks)
    : options(train_options),
      ranks(all_ranks),
      model_(trained_model),
      layout_(model_.parameters.layout()),
      output_size_(model_.outputs()),
      has_plain_quadratic_loss_(ranks.size() == 1 && !options.transform &&
                                options.class_weights.empty() && options.cost.is_quadratic()) {
  check_options(model_, options);
  jacobian_term_ = options.target_jacobians.make_term(model_, options.cost, options.jacobian_weight,
                                                      "target_jacobians");
  validation_jacobian_term_ = options.validation_jacobians.make_term(
      model_, options.cost, options.jacobian_weight, "validation_jacobians");
  stepper_.reset(new Stepper<S>(model_, options, optimizer_state, ranks, jacobian_term_.get()));
  state.rate = state.last_rate = options.optimizer.initial_rate();
  // With the starting weights in the seed, a second run does not replay the first one's shuffles.
  state.seed = mix(options.seed, 0);
  model_.parameters.for_each([&](S weight) {
    state.seed =
        state.seed * 0x100000001B3U + std::bit_cast<std::uint32_t>(static_cast<float>(weight));
  });
  if (!options.transform) return;
  weights_copy_.reserve(min_index(options.batch_size, 4096));
  batch_copy_.reserve(weights_copy_.size() * (model_.inputs() + model_.outputs()));
}

template <class S>
FFWD_COLD TrainingLoop<S>::~TrainingLoop() = default;

template <class S>
FFWD_COLD void TrainingLoop<S>::check_layout() const {
  if (!model_.parameters.has_layout(layout_))
    throw_error(
        {"the network's architecture has changed since its trainer was made; make a new Trainer"});
  layout_ = model_.parameters.layout();  // It is equal, and quicker to compare next time.
}

// Whether every finite target is valid, and a non-finite one makes the loss non-finite.
template <class S>
bool TrainingLoop<S>::can_defer_target_check() const {
  return has_plain_quadratic_loss_ && !model_.output().range().is_bounded();
}

template <class S>
void TrainingLoop<S>::prepare_data(Batch<S>& data, std::span<const double> weights,
                                   bool check_one_hot, bool defer_target_check) const {
  const Model<S>& current = model();
  if (data.size() + data.targets.rows > 0)  // Another rank may have all the samples.
    check_data(current, data, options.cost, !options.class_weights.empty(), check_one_hot,
               !(defer_target_check && can_defer_target_check()));
  if (current.target_map && current.layers().back().ops.count() == 1)
    check_clipped_targets(current, data.targets);
  if (!weights.empty()) check_factors(weights, data.size(), "sample_weights", "samples");
  if (options.transform && !data.inputs.is_dense())
    throw_error({"transform takes dense batches, but the inputs are sparse; leave it unset"});
  data.weights = weights.empty() ? nullptr : weights.data();
  if (jacobian_term_) attach_jacobians(data);
}

template <class S>
FFWD_NOINLINE void TrainingLoop<S>::attach_jacobians(Batch<S>& data) const {
  jacobian_term_->refresh(model_);
  options.target_jacobians.attach(data, "target_jacobians");
}

template <class S>
std::string TrainingLoop<S>::describe_plan() const {
  return stepper_->describe_plan(model(), options.batch_size);
}

template <class S>
const ExecutionPlan<S>& TrainingLoop<S>::get_plan(Index size) const {
  return stepper_->get_plan(model(), size);
}

// Returns the step's learning rate.
template <class S>
double TrainingLoop<S>::begin_step(const Progress& progress) {
  return state.last_rate = state.rate * state.plateau_factor * options.schedule(progress);
}

// Counts the step unless its loss is not finite, which means that an input or an update is not.
template <class S>
double TrainingLoop<S>::end_step(double loss) {
  if (is_finite(loss)) ++state.steps;
  return loss;
}

// A step on `part` of `data`, if Stepper::can_fuse().
template <class S>
double TrainingLoop<S>::take_fused_step(const Batch<S>& data, const BatchPart& part,
                                        const Progress& progress) {
  return end_step(stepper_->step_fused(model_, data, part.first, part.size, state.steps + 1,
                                       begin_step(progress)));
}

// A step on `batch`, which is `part` of its data.
template <class S>
FFWD_KERNEL double TrainingLoop<S>::take_planned_step(Batch<S>& batch, const BatchPart& part,
                                                      const Progress& progress,
                                                      ConditionSpan<S> conditions,
                                                      const BatchCost<S>* callback) {
  const double learning_rate = begin_step(progress);
  const LossContext<S> context{
      &options.cost,
      callback,
      options.class_weights,
      callback == nullptr ? 1 / static_cast<double>(max_index(1, part.total_size)) : 1,
      mix(~state.seed, static_cast<std::uint64_t>(state.steps)),
      &ranks};
  batch.sample_offset = part.sample_offset;
  if (options.transform && part.size > 0)
    transform_batch(batch, context.seed + static_cast<std::uint64_t>(part.sample_offset));
  return end_step(
      stepper_->step(model_, context, batch, conditions, state.steps + 1, learning_rate));
}

// Makes `batch` refer to a transformed copy.
template <class S>
FFWD_NOINLINE void TrainingLoop<S>::transform_batch(Batch<S>& batch, std::uint64_t seed) {
  const Index rows = batch.size();
  const Index target_size = batch.targets.cols;
  const Block<S> inputs{batch_copy_.reserve(rows * (model_.inputs() + target_size)), rows,
                        model_.inputs(), model_.inputs()};
  const Block<S> targets{inputs.row(rows), rows, target_size, target_size};
  if (!copy_rows(model_.isa, batch.inputs, inputs)) return;  // The step will fail on them.
  copy_rows(model_.isa, batch.targets, targets);
  if (batch.weights != nullptr) {
    double* const weights = weights_copy_.reserve(rows);
    for (Index row = 0; row < rows; ++row) weights[row] = batch.weight(row);
    batch.weights = weights;
  }
  batch.inputs = inputs;
  batch.targets = targets;
  options.transform(inputs, targets, seed);
  with_error_context("after the transform", [&] {
    check_finite(model().isa, batch.inputs, "inputs");
    check_targets(model_, batch.targets, options.cost);
  });
}

// A step on all of a batch that comes from outside the loop, where the weights may have changed.
template <class S>
double TrainingLoop<S>::take_single_step(Batch<S>& batch, const Progress& progress, bool is_fused,
                                         const BatchCost<S>* callback) {
  // A non-finite weight that the batch reads stops the step anyway, so the scan for others can be
  // rare.
  constexpr Index scan_interval = 64;
  if (state.steps % scan_interval == 0 && batch.inputs.is_dense())
    check_finite_dense_weights(model());
  partition_.exchange_sizes(batch.size(), ranks);
  if (!is_fused) check_batch_size(*model_.graph, partition_.total_size());
  const FlushDenormalsGuard<S> denormals_guard;
  const UnaveragedWeightsGuard<S> unaveraged_weights(model_.parameters, optimizer_state);
  const double loss =
      is_fused ? take_fused_step(batch, {0, batch.size()}, progress)
               : take_planned_step(batch, partition_.get_part(0, partition_.total_size()), progress,
                                   {}, callback);
  if (!is_finite(loss)) throw_step_failure(batch);
  if (!progress.epoch && options.schedule.plateau())
    state.record_step_cost(*options.schedule.plateau(), loss);
  return loss;
}

template <class S>
void TrainingLoop<S>::check_caller_step() {
  if (state.epochs == 0) check_no_epoch_options(options);
  options.schedule.check_not_finished(state.steps);
  if (ranks.size() > 1) ranks.check_models_match(model(), true);
}

template <class S>
FFWD_NOINLINE void TrainingLoop<S>::check_step(Batch<S>& batch,
                                               const std::span<const double>* weights) {
  check_caller_step();
  if (weights != nullptr && !options.sample_weights.empty())
    throw_error({"the step has weights of its own, so leave sample_weights unset"});
  prepare_data(batch, weights == nullptr ? options.sample_weights : *weights,
               state.steps == 0 && batch.size() >= 4, true);
  has_checked_step_options_ = state.steps > 0;
}

template <class S>
FFWD_KERNEL double TrainingLoop<S>::step(Batch<S>&& batch, const std::span<const double>* weights) {
  const bool is_fused = weights == nullptr && stepper_->can_fuse(model(), batch, batch.size());
  // A fused step checks dense values itself, in a fraction of the time.
  if (is_fused && has_checked_step_options_ && batch.targets.is_dense()) [[likely]]
    options.schedule.check_not_finished(state.steps);
  else
    check_step(batch, weights);
  return take_single_step(batch, get_progress({}), is_fused);
}

template <class S>
double TrainingLoop<S>::step_callback(const SampleView<S>& inputs, const BatchCost<S>& cost) {
  check_caller_step();
  check_no_target_options(options);
  if (inputs.rows > 0) check_features(inputs, model().inputs(), "inputs");
  stepper_->reserve_callback(cost.uses_logits);
  Batch<S> data{inputs, {}};
  return take_single_step(data, get_progress({}), /*is_fused=*/false, &cost);
}

template <class S>
void TrainingLoop<S>::apply(const ParameterStore<S>& gradient) {
  check_caller_step();
  check_no_forward_options(options);
  if (options.schedule.plateau())
    throw_error({"OnPlateau tracks the cost, which apply() does not see"});
  if (!gradient.has_layout(model().parameters.layout()))
    throw_error({"the gradient is of a network with a different architecture (",
                 gradient.layout()->trained_count, " parameters; expected ", layout_->trained_count,
                 ")"});
  for (const ParameterInfo& tensor : gradient.tensors()) {
    if (tensor.is_trained() && !is_within(model_.isa, gradient[tensor]))
      throw_error({"the gradient of layer ", tensor.layer, " is not finite"});
  }
  check_finite_weights(model_);
  const FlushDenormalsGuard<S> denormals_guard;
  partition_.exchange_sizes(1, ranks);  // Each rank's gradient counts as one sample.
  if (!is_finite(stepper_->apply(model_, gradient, 1 / static_cast<double>(ranks.size()),
                                 state.steps + 1, begin_step(get_progress({})))))
    throw_step_failure({});
  ++state.steps;
}

template <class S>
FFWD_COLD void TrainingLoop<S>::throw_step_failure(const Batch<S>& data) const {
  if (options.cost.is_quadratic() && data.targets.rows > 0)
    check_targets(model_, data.targets, options.cost);
  check_finite(model_.isa, data.inputs, "inputs");
  check_finite_weights(model_);
  // Once rate × l2 reaches 1, the penalty alone carries each weight past zero.
  const std::string advice =
      options.l2 * state.last_rate >= 1
          ? str_cat({"l2 (", options.l2, ") is too large for the rate (", state.last_rate,
                     "); l2 is per sample, so divide Nielsen's lambda by the number of samples"})
          : str_cat({"lower the learning rate (now ", state.last_rate,
                     "), scale the data with fit_scaling(), or set clip_norm"});
  throw_error<Diverged>({"training diverged in epoch ", state.epochs, ", after ", state.steps,
                         " steps: the cost or an update is not finite; ", advice});
}

}  // namespace ffwd::detail

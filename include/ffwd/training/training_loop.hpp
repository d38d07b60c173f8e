// The one training loop. A run is made of epochs, and an epoch of steps; runs.hpp, epochs.hpp and
// steps.hpp each define one of those levels.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "ffwd/optimizers/optimizer_state.hpp"
#include "ffwd/training/rank_partition.hpp"
#include "ffwd/training/run_state.hpp"
#include "ffwd/training/terms/residual_term.hpp"

namespace ffwd::detail {

template <class S>
class Stepper;

// Gives an epoch's batch by its index, or returns false at the end.
template <class S>
using BatchStream = FunctionRef<bool(Index, Batch<S>&)>;

// What an epoch iterates over: samples in memory and any conditions or, if there is one, a stream
// of batches.
template <class S>
struct EpochData {
  Batch<S> samples{};
  const BatchStream<S>* stream = nullptr;
  ConditionSpan<S> conditions{};
};

template <class S>
class TrainingLoop {
 public:
  TrainingLoop(Model<S>& trained_model, const TrainOptions<S>& train_options,
               Collective<S>& all_ranks);
  ~TrainingLoop();

  // These serve a caller's own loop. The first three return the loss.
  double step(Batch<S>&& batch, const std::span<const double>* weights);
  double step_callback(const SampleView<S>& inputs, const BatchCost<S>& cost);
  double epoch(const EpochData<S>& data);
  void apply(const ParameterStore<S>& gradient);

  // Runs the epochs that `state` has left, and calls `after_epoch` once each is recorded.
  History train(const EpochData<S>& data, const FunctionRef<void()>& after_epoch);
  // Gives the model the weights that early stopping has chosen, if it has chosen any.
  void restore_best_weights();

  // Checks the data, and attaches its weights and Jacobians. `check_one_hot` is as for
  // check_data(). If `defer_target_check` is true and the loss is quadratic, skips the finiteness
  // check of data.targets; the step detects a non-finite loss before it updates any parameter.
  void prepare_data(Batch<S>& data, std::span<const double> weights, bool check_one_hot,
                    bool defer_target_check = false) const;

  // Traces the formulas and reads the points again.
  void refresh_conditions(ConditionSpan<S> conditions);

  // The plan of a step on `size` dense samples.
  const ExecutionPlan<S>& get_plan(Index size) const;
  std::string describe_plan() const;  // of a full batch

  // Throws if the network's architecture has changed.
  Model<S>& model() const {
    if (model_.parameters.layout() != layout_) [[unlikely]]
      check_layout();
    return model_;
  }
  Index output_size() const { return output_size_; }

  const TrainOptions<S> options;
  Collective<S>& ranks;
  RunState<S> state;
  OptimizerState<S> optimizer_state;

 private:
  void check_layout() const;
  bool can_defer_target_check() const;
  void attach_jacobians(Batch<S>& data) const;

  Progress get_progress(std::optional<double> epoch) const {
    return {state.steps, epoch, options.epochs, state.first_epoch};
  }
  double begin_step(const Progress& progress);
  double end_step(double loss);
  double take_fused_step(const Batch<S>& data, const BatchPart& part, const Progress& progress);
  double take_planned_step(Batch<S>& batch, const BatchPart& part, const Progress& progress,
                           ConditionSpan<S> conditions, const BatchCost<S>* callback = nullptr);
  double take_single_step(Batch<S>& batch, const Progress& progress, bool is_fused,
                          const BatchCost<S>* callback = nullptr);
  void transform_batch(Batch<S>& batch, std::uint64_t seed);
  void check_caller_step();
  void check_step(Batch<S>& batch, const std::span<const double>* weights);
  [[noreturn]] void throw_step_failure(const Batch<S>& data) const;

  EpochReport take_epoch(const EpochData<S>& data);
  double take_epoch_in_memory(EpochData<S> all, EpochReport& report);
  std::optional<double> take_shuffled_steps(const EpochData<S>& all, bool has_data,
                                            EpochReport& report);
  void shuffle(SampleView<S>& rows, Buffer<std::uint32_t>& order, std::uint64_t salt);
  double take_streamed_steps(const BatchStream<S>& stream);
  void check_validation() const;
  void validate(const Batch<S>& data, EpochReport& report);

  Model<S>& model_;
  mutable ParameterStore<S>::Layout layout_;
  Index output_size_;
  bool has_plain_quadratic_loss_;  // whether the options let a non-finite target fail the step
                                   // before any update
  std::unique_ptr<ResidualTerm<S>> jacobian_term_;
  std::unique_ptr<ResidualTerm<S>> validation_jacobian_term_;
  std::unique_ptr<Stepper<S>> stepper_;
  bool has_checked_step_options_ =
      false;  // whether step() has passed the checks that it need not repeat
  RankPartition partition_;
  Buffer<std::uint32_t> order_;
  Buffer<S> batch_copy_;  // for the transform
  Buffer<double> weights_copy_;
};

}  // namespace ffwd::detail

#if !defined(FFWD_COMPILED)
#include "ffwd/training/runs.hpp"
#endif

// The training loop's epochs: one pass over the data, and then its validation.
#pragma once

#include <array>
#include <chrono>

#include "ffwd/runtime/model_calls.hpp"
#include "ffwd/training/steps.hpp"

namespace ffwd::detail {

template <class S>
EpochReport TrainingLoop<S>::take_epoch(const EpochData<S>& data) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  ranks.check_models_match(model(), false);
  const Index previous_steps = state.steps;
  EpochReport report{.epoch = state.epochs};
  report.cost = data.stream == nullptr ? take_epoch_in_memory(data, report)
                                       : take_streamed_steps(*data.stream);
  report.rate = state.last_rate;
  const FpTrapGuard<S> fp_trap_guard;
  options.validation.visit(output_size_,
                           [&](const Batch<S>& validation) { validate(validation, report); });
  ++state.epochs;
  state.epoch_steps = state.steps - previous_steps;
  if (options.schedule.plateau())
    state.record_cost(*options.schedule.plateau(), report.validation_cost.value_or(report.cost));
  report.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  return report;
}

// Each rank has its own points, and all must have the same formulas.
template <class S>
void TrainingLoop<S>::refresh_conditions(ConditionSpan<S> conditions) {
  for (const auto& condition : conditions) condition->refresh(model());
  if (ranks.size() > 1) {
    std::string formulas = str_cat({conditions.size(), " "});
    for (const auto& condition : conditions) formulas += condition->serialize_formula();
    std::string root_formulas = formulas;
    ranks.broadcast(root_formulas, 0);
    if (formulas != root_formulas)
      throw_error(
          {"rank ", ranks.rank(),
           " differs from rank 0 in the number, the formulas or the weights of its conditions"});
  }
  for (const auto& condition : conditions)
    condition->partition.exchange_sizes(condition->points.rows, ranks);
}

template <class S>
double TrainingLoop<S>::take_epoch_in_memory(EpochData<S> epoch_data, EpochReport& report) {
  Batch<S>& data = epoch_data.samples;
  refresh_conditions(epoch_data.conditions);
  const bool has_data = epoch_data.conditions.empty() || ranks.any(data.size() > 0);
  if (!epoch_data.conditions.empty()) {
    check_condition_options(options, has_data);
    check_no_training_layers(*model().graph, "conditions");
  }
  // Invalid data must change nothing. Each step checks its batch anyway, so for data that is larger
  // than the cache, a snapshot to roll back to is cheaper than a second pass.
  ParameterStore<S>& parameters = model().parameters;
  const bool can_roll_back =
      ranks.size() == 1 && data.inputs.count_stored_values() + data.targets.count_stored_values() >
                               (Index{1} << 18) + 16 * parameters.padded_size();
  prepare_data(data, options.sample_weights, data.size() > 1, can_roll_back);
  if (!can_roll_back) check_finite(model_.isa, data.inputs, "inputs");
  const ParameterStore<S> saved_weights = can_roll_back ? parameters : ParameterStore<S>();
  const Buffer<S> saved_state = can_roll_back ? optimizer_state.memory : Buffer<S>();
  const Counters saved_counters = state;

  const FlushDenormalsGuard<S> denormals_guard;
  if (const std::optional<double> loss = take_shuffled_steps(epoch_data, has_data, report))
    return *loss;
  if (can_roll_back && !(is_within(model_.isa, data.inputs) &&
                         (!options.cost.is_quadratic() || is_within(model_.isa, data.targets)))) {
    parameters = saved_weights;
    optimizer_state.memory = saved_state;
    static_cast<Counters&>(state) = saved_counters;
  }
  check_finite_conditions(epoch_data.conditions);
  throw_step_failure(data);
}

template <class S>
FFWD_NOINLINE void TrainingLoop<S>::shuffle(SampleView<S>& rows, Buffer<std::uint32_t>& order,
                                            std::uint64_t salt) {
  rows.order = order.reserve(rows.rows);
  Random(mix(state.seed + salt, static_cast<std::uint64_t>(state.epochs)))
      .permute({order.data(), static_cast<std::size_t>(rows.rows)});
}

// Each step takes a batch of the data, and one of each condition's points. The epoch is as long as
// the largest of those sets, and the others start again when they run out.
template <class S>
FFWD_KERNEL std::optional<double> TrainingLoop<S>::take_shuffled_steps(
    const EpochData<S>& epoch_data, bool has_data, EpochReport& report) {
  check_finite_dense_weights(model_);
  const UnaveragedWeightsGuard<S> unaveraged_weights(model_.parameters, optimizer_state);
  Batch<S> data = epoch_data.samples;
  if (has_data) partition_.exchange_sizes(data.size(), ranks);
  const Index total_size = has_data ? partition_.total_size() : 0;
  Index length = total_size;
  for (const auto& condition : epoch_data.conditions)
    length = max_index(length, condition->partition.total_size());
  const Index global_batch_size = min_index(options.batch_size, length) * ranks.size();
  check_batch_size(*model_.graph, min_index(global_batch_size, total_size));
  const auto get_start = [&](Index size, Index processed_count) {
    return processed_count < size ? processed_count
                                  : processed_count % round_up(size, global_batch_size);
  };

  auto salt = static_cast<std::uint64_t>(ranks.rank());
  if (global_batch_size < total_size) shuffle(data.inputs, order_, salt);
  data.targets.order = data.inputs.order;
  for (const auto& condition : epoch_data.conditions) {
    if (global_batch_size < condition->partition.total_size())
      shuffle(condition->points, condition->order,
              salt += static_cast<std::uint64_t>(ranks.size()));
  }

  const auto take_step = [&](const BatchPart& part, Index processed_count,
                             const Progress& progress) {
    Batch<S> batch = data.slice(part.first, part.size,
                                min_index(part.size, data.size() - part.first - part.size));
    for (const auto& condition : epoch_data.conditions) {
      const Index point_count = condition->partition.total_size();
      const Index first = get_start(point_count, processed_count);
      const BatchPart points =
          condition->partition.get_part(first, min_index(first + global_batch_size, point_count));
      condition->batch.inputs = condition->points.slice_rows(points.first, points.size);
      condition->scale = 1 / static_cast<double>(max_index(1, points.total_size));
    }
    return take_planned_step(batch, part, progress, epoch_data.conditions);
  };

  const bool is_fused =
      epoch_data.conditions.empty() && stepper_->can_fuse(model_, data, global_batch_size);
  report.condition_costs.resize(epoch_data.conditions.size());
  double sum = 0;
  for (Index processed_count = 0; processed_count < length; processed_count += global_batch_size) {
    const Progress progress =
        get_progress(static_cast<double>(state.epochs) +
                     static_cast<double>(processed_count) / static_cast<double>(length));
    const Index begin = has_data ? get_start(total_size, processed_count) : 0;
    const BatchPart part =
        partition_.get_part(begin, min_index(begin + global_batch_size, total_size));
    if (part.total_size == 0 && has_data) continue;
    const double loss = is_fused ? take_fused_step(data, part, progress)
                                 : take_step(part, processed_count, progress);
    if (!is_finite(loss)) return std::nullopt;
    const auto sample_count = static_cast<double>(
        length == total_size ? part.total_size
                             : min_index(global_batch_size, length - processed_count));
    sum += loss * sample_count;
    for (std::size_t i = 0; i < epoch_data.conditions.size(); ++i)
      report.condition_costs[i] +=
          epoch_data.conditions[i]->last_loss * sample_count / static_cast<double>(length);
  }
  if (!epoch_data.conditions.empty()) ranks.sum(report.condition_costs);
  return sum / static_cast<double>(length);
}

template <class S>
double TrainingLoop<S>::take_streamed_steps(const BatchStream<S>& stream) {
  if (!options.sample_weights.empty())
    throw_error(
        {"sample_weights must be unset with a batch source; pass each batch's weights to "
         "step()"});
  if (jacobian_term_) throw_error({"target_jacobians must be unset with a batch source"});
  check_finite_weights(model_);
  double mean = 0;
  Index count = 0;
  Batch<S> batch;
  for (Index index = 0; stream(index, batch); ++index) {
    with_error_context(str_cat({"in batch ", index}), [&] {
      prepare_data(batch, {}, state.steps == 0 && batch.size() >= 4);
      check_finite(model_.isa, batch.inputs, "inputs");
    });
    // An epoch's length is known only from the one before.
    const Index length = max_index(1, state.epoch_steps);
    Progress progress = get_progress(static_cast<double>(state.epochs) +
                                     static_cast<double>(min_index(index, length - 1)) /
                                         static_cast<double>(length));
    progress.knows_epoch_length = state.epoch_steps > 0;
    const double loss =
        take_single_step(batch, progress, stepper_->can_fuse(model_, batch, batch.size()));
    count += partition_.total_size();
    mean +=
        (loss - mean) * (static_cast<double>(partition_.total_size()) / static_cast<double>(count));
  }
  if (count == 0)
    throw_error(
        {"the source returned false at index 0, so the epoch has no batch; it must restart at "
         "index 0"});
  return mean;
}

template <class S>
void TrainingLoop<S>::check_validation() const {
  options.validation.visit(output_size_, [&](Batch<S> data) {
    const bool needs_classes = options.early_stopping.monitor == Monitor::Accuracy;
    if (needs_classes) check_can_classify(model());
    with_error_context("in the validation data", [&] {
      if (!ranks.any(data.size() > 0)) throw_error({"the data has no samples"});
      options.validation_jacobians.attach(data, "validation_jacobians");
      if (data.size() + data.targets.rows == 0) return;
      check_data(model(), data, options.cost, needs_classes, false);
      check_finite(model_.isa, data.inputs, "inputs");
    });
  });
}

template <class S>
void TrainingLoop<S>::validate(const Batch<S>& data, EpochReport& report) {
  std::array<double, 3> sums{};
  const bool has_classes = !ranks.any(!can_classify(model()) || !options.cost.has_plain_targets() ||
                                      find_invalid_label(data.targets).has_value());
  if (data.size() > 0) {
    with_error_context("in the validation data", [&] { check_shapes(model_, data, options.cost); });
    const std::optional<Evaluation> local =
        ModelCalls<S>::evaluate(model_, data, options.cost, has_classes, stepper_->threads());
    if (!local) throw_step_failure(data);
    sums = {local->loss, local->correct_count, static_cast<double>(data.size())};
    if (validation_jacobian_term_) {  // Its loss includes that of the targets.
      const FlushDenormalsGuard<S> denormals_guard;
      Batch<S> batch = data;
      options.validation_jacobians.attach(batch, "validation_jacobians");
      validation_jacobian_term_->prepare(model_, {.rows = get_planned_rows(batch.size())}, 1);
      const std::optional<double> loss = validation_jacobian_term_->evaluate(
          {model_, {&options.cost}, batch, {}, 0, stepper_->threads()});
      if (!loss) throw_step_failure(data);
      sums[0] = *loss;
    }
  }
  ranks.sum(sums);
  const auto [loss, correct_count, count] = sums;
  report.validation_cost = loss / count;
  if (has_classes) report.validation_accuracy = correct_count / count;
}

}  // namespace ffwd::detail

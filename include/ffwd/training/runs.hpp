// The training loop's entry points epoch() and train(), which report each epoch and stop early.
#pragma once

#include "ffwd/training/epochs.hpp"

namespace ffwd::detail {

template <class S>
double TrainingLoop<S>::epoch(const EpochData<S>& data) {
  if (options.early_stopping.patience > 0)
    throw_error(
        {"early_stopping cannot end a loop of epoch() calls; call train(), or leave it unset"});
  options.schedule.check_not_finished(state.steps);
  check_validation();
  EpochReport report = take_epoch(data);
  report.epochs_left = max_index(0, state.first_epoch + options.epochs - state.epochs);
  if (ranks.any(options.on_epoch(report) == Control::Stop))
    throw_error(
        {"on_epoch cannot stop a loop of epoch() calls; call train(), or break out of the loop"});
  return report.cost;
}

template <class S>
void TrainingLoop<S>::restore_best_weights() {
  if (state.best_epoch >= 0 && model_.parameters.has_layout(state.best_weights.layout()))
    model_.parameters.copy_values(state.best_weights);
}

template <class S>
History TrainingLoop<S>::train(const EpochData<S>& data, const FunctionRef<void()>& after_epoch) {
  // Restores the best weights on every exit, including by Diverged or a callback's exception.
  struct RunGuard {
    TrainingLoop& loop;
    ~RunGuard() {
      loop.restore_best_weights();
      loop.state.epochs_left = 0;
    }
  } const guard{*this};

  if (state.epochs == state.first_epoch && state.epochs_left > 0)
    options.schedule.check_not_finished(state.steps);
  check_validation();
  while (state.epochs_left > 0) {
    EpochReport report = take_epoch(data);
    --state.epochs_left;
    if (options.early_stopping.patience > 0)
      state.record_validation(options.early_stopping, report, model_.parameters);
    report.epochs_left = state.epochs_left;
    state.reports.push_back(report);
    if (ranks.any(options.on_epoch(report) == Control::Stop)) state.stop();
    after_epoch();
  }
  if (state.best_epoch < 0) return {state.reports};
  return {state.reports, state.best_epoch};
}

}  // namespace ffwd::detail

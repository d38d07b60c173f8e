// What a run keeps from step to step, apart from the weights and the optimizer's state.
#pragma once

#include <utility>
#include <vector>

#include "ffwd/graph/parameter_store.hpp"
#include "ffwd/training/train_options.hpp"

namespace ffwd::detail {

// Tracks the minimum of a score, and how long it has not improved.
struct PlateauTracker {
  double best = Range::unbounded;
  Index bad_count = 0;  // scores since the last improvement

  void update(double score, double min_gain) {
    const bool has_improved = best == Range::unbounded || score < best - min_gain;
    if (has_improved) best = score;
    bad_count = has_improved ? 0 : bad_count + 1;
  }
};

struct Counters {
  std::uint64_t seed = 0;
  double rate = 0;  // before the schedule
  double last_rate = 0;
  Index steps = 0;
  Index epochs = 0;
  Index first_epoch = 0;  // of the latest train()
  bool stopped = false;   // whether that was ended before its last epoch, or would have been
  Index epochs_left = 0;  // of a train() that has not returned
  Index epoch_steps = 0;  // in the last epoch
  double plateau_factor = 1;
  PlateauTracker plateau;
  double window_cost = 0;  // summed over the last few calls of step()
  Index window_steps = 0;
  PlateauTracker stopping;
  double best_score = Range::unbounded;
  Index best_epoch = -1;

  void stop() {
    stopped = true;
    epochs_left = 0;
  }

  void set_rate(double new_rate) {
    check_not_negative(new_rate, "the rate");
    rate = new_rate;
  }

  void record_cost(const OnPlateau& rule, double cost) {
    plateau.update(cost, rule.threshold * std::abs(plateau.best));
    if (plateau.bad_count <= rule.patience) return;
    plateau_factor *= rule.factor;
    plateau.bad_count = 0;
  }

  void record_step_cost(const OnPlateau& rule, double cost) {
    window_cost += cost;
    if (++window_steps < rule.steps) return;
    record_cost(
        rule, std::exchange(window_cost, 0) / static_cast<double>(std::exchange(window_steps, 0)));
  }
};

template <class S>
struct RunState : Counters {
  ParameterStore<S> best_weights;
  std::vector<EpochReport> reports;  // of the current train()

  void begin(Index epoch_count) {
    first_epoch = epochs;
    stopped = false;
    epochs_left = epoch_count;
    stopping = {};
    best_score = Range::unbounded;
    best_epoch = -1;
    reports.clear();
  }

  void record_validation(const EarlyStopping& rule, const EpochReport& report,
                         const ParameterStore<S>& weights) {
    const double score = rule.monitor == Monitor::Cost ? report.validation_cost.value_or(0)
                                                       : -report.validation_accuracy.value_or(0);
    if (score < best_score) {
      best_weights = weights;
      best_score = score;
      best_epoch = report.epoch;
    }
    stopping.update(score, rule.min_gain);
    if (stopping.bad_count >= rule.patience) stop();
  }
};

}  // namespace ffwd::detail

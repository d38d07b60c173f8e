// Learning rate schedules. Each returns a factor for the optimizer's rate.
#pragma once

#include <cmath>
#include <concepts>
#include <functional>
#include <numbers>
#include <optional>
#include <utility>

#include "ffwd/core/count.hpp"
#include "ffwd/core/range.hpp"
#include "ffwd/kernels/policy.hpp"

namespace ffwd {

/// The position of a step in a training run.
struct Progress {
  Index step = 0;  ///< The number of steps taken so far.
  std::optional<double>
      epoch;              ///< Completed epochs, plus the fraction of this one. Empty under step().
  Index epochs = 0;       ///< TrainOptions::epochs.
  Index first_epoch = 0;  ///< The epoch at which this run began.
  bool knows_epoch_length = true;  ///< False in the first epoch of a batch source.

  /// The completed fraction, from 0 to 1, of `steps` steps or, if that is 0, of the run.
  double fraction(Index steps) const {
    if (steps > 0) return std::fmin(1, static_cast<double>(step) / static_cast<double>(steps));
    if (!knows_epoch_length)
      detail::throw_error(
          {"a batch source has no known length; give the schedule its length in .steps"});
    const auto length = static_cast<double>(epochs);
    const double elapsed_epochs = epochs_done() - static_cast<double>(first_epoch);
    return epochs == 0 ? 0 : std::fmod(elapsed_epochs, length) / length;
  }

  /// The value of `epoch`. Throws Error if it is empty.
  double epochs_done() const {
    if (!epoch)
      detail::throw_error({"step() has no epochs; give the schedule its length in .steps"});
    return *epoch;
  }
};

/// Multiplies the learning rate by `factor` at fixed intervals.
struct StepDecay {
  double factor = 0.1;  ///< The factor for each interval.
  Count epochs = 10;    ///< The interval in epochs.
  Count steps = 0;      ///< If above 0, the interval in steps instead.

  /// @privatesection
  auto parameters() { return std::tie(factor, epochs, steps); }
  void validate() const {
    detail::check_positive(factor, "StepDecay's factor");
    detail::check_count(1, epochs, "StepDecay's epochs");
    detail::check_count(0, steps, "StepDecay's steps");
  }
  double operator()(const Progress& progress) const {
    const Index periods =
        steps > 0 ? progress.step / steps : static_cast<Index>(progress.epochs_done()) / epochs;
    return std::pow(factor, static_cast<double>(periods));
  }
};

/// Cosine annealing, from the learning rate down to `floor` times it.
struct Cosine {
  double floor = 0;  ///< The final factor, in [0, 1).
  Count steps = 0;   ///< The length in steps. If 0, it spans each run.

  /// @privatesection
  auto parameters() { return std::tie(floor, steps); }
  void validate() const {
    detail::check_fraction(floor, "Cosine's floor");
    detail::check_count(0, steps, "Cosine's steps");
  }
  static double interpolate(double from, double to, double fraction) {
    return to + (from - to) * (1 + std::cos(std::numbers::pi * fraction)) / 2;
  }
  double operator()(const Progress& progress) const {
    return interpolate(1, floor, progress.fraction(steps));
  }
};

/// The one-cycle policy (Smith, 2018): the factor rises from 0.04 to 1, and then falls to 4e-6.
struct OneCycle {
  double warmup = 0.3;  ///< The fraction of the length in which it rises.
  Count steps = 0;      ///< The length in steps. If 0, it spans each run.

  /// @privatesection
  auto parameters() { return std::tie(warmup, steps); }
  void validate() const {
    detail::check_fraction(warmup, "OneCycle's warmup");
    detail::check_count(0, steps, "OneCycle's steps");
  }
  double operator()(const Progress& progress) const {
    const double t = progress.fraction(steps);
    return t < warmup ? Cosine::interpolate(0.04, 1, t / warmup)
                      : Cosine::interpolate(1, 4e-6, (t - warmup) / (1 - warmup));
  }
};

/// Reduces the learning rate when the validation cost, or else the training cost, stops improving.
struct OnPlateau {
  double factor = 0.1;      ///< The factor of each reduction, in (0, 1).
  Count patience = 10;      ///< The number of epochs without improvement that is tolerated.
  double threshold = 1e-4;  ///< The relative decrease that counts as an improvement.
  Count steps = 100;        ///< The number of steps that count as an epoch under step().

  /// @privatesection
  auto parameters() { return std::tie(factor, patience, threshold, steps); }
  void validate() const {
    detail::check_positive(factor, "OnPlateau's factor");
    detail::check_fraction(factor, "OnPlateau's factor");
    detail::check_count(0, patience, "OnPlateau's patience");
    detail::check_fraction(threshold, "OnPlateau's threshold");
    detail::check_count(1, steps, "OnPlateau's steps");
  }
};

/// A callable that takes a Progress or the step number, and returns a factor for the learning rate.
template <class F>
concept SchedulePolicy =
    std::is_invocable_r_v<double, F&, const Progress&> || std::is_invocable_r_v<double, F&, Index>;

/// Holds any learning rate schedule.
class Schedule {
 public:
  /// A constant learning rate.
  Schedule() = default;

  /// Copies `plateau`, and throws Error if its fields are out of range.
  Schedule(OnPlateau plateau)
      : plateau_(plateau), name_("OnPlateau"), parameters_(detail::get_policy_parameters(plateau)) {
    plateau.validate();
  }

  /// The same for any other schedule.
  template <class F>
    requires(!std::same_as<F, Schedule> && SchedulePolicy<F>)
  Schedule(F schedule) {
    detail::validate(schedule);
    parameters_ = detail::get_policy_parameters(schedule);
    spans_run_ = std::is_invocable_v<F&, const Progress&> && !std::same_as<F, StepDecay>;
    if constexpr (std::same_as<F, OneCycle>) last_step_ = schedule.steps;
    if constexpr (std::same_as<F, Cosine>)
      last_step_ = schedule.floor == 0 ? Index{schedule.steps} : 0;
    name_ = parameters_.empty() ? "a callable" : detail::get_policy_name<F>();
    if constexpr (std::is_invocable_v<F&, const Progress&>) {
      factor_ = std::move(schedule);
    } else {
      factor_ = [schedule](const Progress& progress) mutable { return schedule(progress.step); };
    }
  }

  /// @cond INTERNAL
  template <class F>
    requires(!SchedulePolicy<F> &&
             (std::invocable<F&, const Progress&> || std::invocable<F&, Index>))
  Schedule(F /*schedule*/) {
    static_assert(false,
                  "a schedule must end in a `return` statement that gives the factor of the rate");
  }
  /// @endcond

  /// The factor for the step at `progress`.
  double operator()(const Progress& progress) const {
    if (!factor_) return 1;
    const double factor = factor_(progress);
    detail::check_not_negative(factor, "the schedule's factor");
    return factor;
  }

  /// The schedule's type name, "a callable" or "none".
  std::string_view name() const { return name_; }
  /// The values of its `parameters()`.
  const std::vector<double>& parameters() const { return parameters_; }

  /// @cond INTERNAL
  // After the last step the factor is about 0, so further training would have no effect.
  void check_not_finished(Index steps) const {
    if (last_step_ == 0 || steps < last_step_) return;
    detail::throw_error(
        {"step (", steps, ") has reached ", name_, "::steps (", last_step_,
         "), so the learning rate is at its minimum; increase .steps, or make a new Trainer"});
  }

  // Whether the rates of the first epochs may depend on how many there are in all.
  bool spans_run() const { return spans_run_; }

  const std::optional<OnPlateau>& plateau() const { return plateau_; }
  /// @endcond

 private:
  std::function<double(const Progress&)> factor_;
  std::optional<OnPlateau> plateau_;
  std::string_view name_ = "none";
  std::vector<double> parameters_;
  Index last_step_ = 0;
  bool spans_run_ = false;
};

}  // namespace ffwd

// The reports of a training run, and the callback that receives them.
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "ffwd/core/count.hpp"

namespace ffwd {

/// The results of one epoch.
struct EpochReport {
  Index epoch = 0;     ///< Counted from 0, over the trainer's lifetime.
  double cost = 0;     ///< The mean training cost, each batch before its update, without penalties.
  double seconds = 0;  ///< The epoch's wall-clock time.
  double rate = 0;     ///< The learning rate of its last step.
  Index epochs_left = 0;                        ///< In this run. It is 0 if the run stops early.
  std::optional<double> validation_cost{};      ///< The mean cost of the validation data, if any.
  std::optional<double> validation_accuracy{};  ///< Set if the validation targets are classes.
  std::vector<double> condition_costs{};        ///< Each condition's part of `cost`.
};

/// The results of a training run.
struct History {
  std::vector<EpochReport> epochs{};  ///< One report for each epoch.
  std::optional<Index> best_epoch{};  ///< With early stopping, the epoch whose weights were kept.
};

/// What a callback may return.
enum class Control {
  Continue,  ///< Run the next epoch.
  Stop,      ///< End the run.
};

/// A callable that takes an EpochReport, and returns a Control or void.
template <class F>
concept EpochHandler = std::is_void_v<std::invoke_result_t<F&, const EpochReport&>> ||
                       std::same_as<std::invoke_result_t<F&, const EpochReport&>, Control>;

/// Holds any EpochHandler.
class EpochCallback {
 public:
  /// No callback.
  EpochCallback() = default;

  /// Stores `callback`.
  template <class F>
    requires(!std::same_as<F, EpochCallback> && EpochHandler<F>)
  EpochCallback(F callback)
      : call_([callback = std::move(callback)](const EpochReport& report) mutable {
          if constexpr (std::is_void_v<decltype(callback(report))>) {
            callback(report);
            return Control::Continue;
          } else {
            return callback(report);
          }
        }) {}

  /// Whether it holds a callback.
  explicit operator bool() const { return static_cast<bool>(call_); }
  /// Calls the callback. Returns Control::Continue if there is none, or if it returns void.
  Control operator()(const EpochReport& report) const {
    return call_ ? call_(report) : Control::Continue;
  }

 private:
  std::function<Control(const EpochReport&)> call_;
};

}  // namespace ffwd

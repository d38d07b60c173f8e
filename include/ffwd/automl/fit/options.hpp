// The options of fit().
#pragma once

#include <functional>

#include "ffwd/core/range.hpp"
#include "ffwd/training/report.hpp"
#include "ffwd/training/terms/target_jacobians.hpp"

namespace ffwd {

/// Options for fit(). The defaults need no tuning.
struct FitOptions {
  /// Multiplies the compute budget. In (0, 1e6].
  double effort = 1;
  /// Seeds the data split, the initial weights and the shuffles.
  Seed seed = 0;
  /// Maximum thread count. 0 selects it from the available cores and the work per step.
  Count threads = 0;
  /// Called after each epoch of each run of the search. Control::Stop ends the search.
  EpochCallback on_epoch{};
  /// Target derivatives of the outputs with respect to the inputs, as in TrainOptions.
  TargetJacobians<double> target_jacobians{};
  /// The weight of the `target_jacobians` term in the cost.
  double jacobian_weight = 1;
  /// Replaces the search with an ensemble for table columns, which is robust to outliers,
  /// discontinuities and rare categories.
  bool tabular = false;
  /// Called with the estimated fraction of the fit that is complete, from 0 to 1.
  std::function<void(double)> on_progress{};

  /// Throws Error if an option is out of range.
  void validate() const {
    detail::check_positive(effort, "effort");
    detail::check_jacobian_weight(jacobian_weight, static_cast<bool>(target_jacobians));
    if (effort > 1e6) detail::throw_error({"effort is ", effort, "; expected at most 1000000"});
  }
};

}  // namespace ffwd

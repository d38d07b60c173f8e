// The options of the full-batch solvers.
#pragma once

#include <vector>

#include "ffwd/losses/cost.hpp"
#include "ffwd/training/report.hpp"
#include "ffwd/training/terms/target_jacobians.hpp"

namespace ffwd {

/// The options of levenberg_marquardt() and lbfgs().
template <std::floating_point S>
struct SolverOptions {
  Count iterations = 200;    ///< The maximum. A solver also stops when it cannot lower the cost.
  Cost<S> cost{};            ///< Levenberg–Marquardt takes only `Quadratic` or `Masked<Quadratic>`.
  double l2 = 0;             ///< Adds l2 / 2 times the sum of the squared weights to the cost.
  double tolerance = 0;      ///< Stops once no element of the gradient is larger in magnitude.
  Count threads = 0;         ///< The maximum thread count. 0 selects it from the available cores.
  EpochCallback on_epoch{};  ///< Is called after each iteration.
  TargetJacobians<S> target_jacobians{};  ///< The derivatives that the network should have.
  double jacobian_weight = 1;             ///< A factor for their cost.
  std::vector<double> sample_weights{};   ///< A factor for each sample's cost.
};

}  // namespace ffwd

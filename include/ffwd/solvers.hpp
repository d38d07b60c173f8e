// Full-batch solvers for small regressions and surrogates. ffwd.hpp leaves them out, so that only
// their users compile them.
#pragma once

#include "ffwd/solvers/lbfgs.hpp"
#include "ffwd/solvers/levenberg_marquardt.hpp"

namespace ffwd {

/// Minimizes the mean cost of all the samples by L-BFGS. The result has a report for each
/// iteration.
template <std::floating_point S>
History lbfgs(Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
              const detail::NonDeduced<Targets<S>>& targets,
              const detail::NonDeduced<SolverOptions<S>>& options = {}) {
  return detail::run_lbfgs<S>(net, detail::make_batch(inputs, targets, net.output_size()), {},
                              options);
}

/// The same, for a Dataset.
template <std::floating_point S, std::floating_point T = S, class... DataKinds>
History lbfgs(Network<S>& net, const Dataset<T, DataKinds...>& data,
              const detail::NonDeduced<SolverOptions<S>>& options = {}) {
  return lbfgs(net, data.inputs, data.targets, options);
}

/// Minimizes the mean quadratic cost of all the samples by Levenberg–Marquardt with geodesic
/// acceleration. Throws Error if both the parameters and the residuals exceed
/// levenberg_marquardt_limit.
template <std::floating_point S>
History levenberg_marquardt(Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                            const detail::NonDeduced<Targets<S>>& targets,
                            const detail::NonDeduced<SolverOptions<S>>& options = {}) {
  return detail::run_levenberg_marquardt<S>(
      net, detail::make_batch(inputs, targets, net.output_size()), {}, options);
}

/// The same, for a Dataset.
template <std::floating_point S, std::floating_point T = S, class... DataKinds>
History levenberg_marquardt(Network<S>& net, const Dataset<T, DataKinds...>& data,
                            const detail::NonDeduced<SolverOptions<S>>& options = {}) {
  return levenberg_marquardt(net, data.inputs, data.targets, options);
}

}  // namespace ffwd

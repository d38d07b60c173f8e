// Training on differential equations, and on other conditions: alone, or beside data.
#pragma once

#include "ffwd/ffwd.hpp"
#include "ffwd/solvers.hpp"
#include "ffwd/training/terms/condition.hpp"

namespace ffwd {

/// Makes a Trainer, and runs it on the sum of the costs of `conditions`.
template <std::floating_point S>
History train(Network<S>& net, const detail::NonDeduced<Conditions<S>>& conditions,
              const detail::NonDeduced<TrainOptions<S>>& options = {}) {
  return Trainer<S>(net, options).train(conditions);
}

/// The same, with the cost of `data` added.
template <std::floating_point S, std::floating_point T, class... DataKinds>
History train(Network<S>& net, const Dataset<T, DataKinds...>& data,
              const detail::NonDeduced<Conditions<S>>& conditions,
              const detail::NonDeduced<TrainOptions<S>>& options = {}) {
  return Trainer<S>(net, options).train(data.inputs, data.targets, conditions);
}

/// Minimizes the sum of the costs of `conditions` by L-BFGS.
template <std::floating_point S>
History lbfgs(Network<S>& net, const detail::NonDeduced<Conditions<S>>& conditions,
              const detail::NonDeduced<SolverOptions<S>>& options = {}) {
  return detail::run_lbfgs<S>(net, {}, conditions.terms, options);
}

/// The same, with the cost of `data` added.
template <std::floating_point S, std::floating_point T, class... DataKinds>
History lbfgs(Network<S>& net, const Dataset<T, DataKinds...>& data,
              const detail::NonDeduced<Conditions<S>>& conditions,
              const detail::NonDeduced<SolverOptions<S>>& options = {}) {
  return detail::run_lbfgs<S>(net,
                              detail::make_batch<S>(data.inputs, data.targets, net.output_size()),
                              conditions.terms, options);
}

/// Minimizes the sum of the costs of `conditions` by Levenberg–Marquardt.
template <std::floating_point S>
History levenberg_marquardt(Network<S>& net, const detail::NonDeduced<Conditions<S>>& conditions,
                            const detail::NonDeduced<SolverOptions<S>>& options = {}) {
  return detail::run_levenberg_marquardt<S>(net, {}, conditions.terms, options);
}

/// The same, with the quadratic cost of `data` added.
template <std::floating_point S, std::floating_point T, class... DataKinds>
History levenberg_marquardt(Network<S>& net, const Dataset<T, DataKinds...>& data,
                            const detail::NonDeduced<Conditions<S>>& conditions,
                            const detail::NonDeduced<SolverOptions<S>>& options = {}) {
  return detail::run_levenberg_marquardt<S>(
      net, detail::make_batch<S>(data.inputs, data.targets, net.output_size()), conditions.terms,
      options);
}

}  // namespace ffwd

// Gradient clipping across networks.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <span>
#include <vector>

#include "ffwd/network/network.hpp"

namespace ffwd {
namespace detail {

template <class S>
double clip_joint_norm(std::span<Gradient<S>* const> gradients, double max_norm) {
  check_positive(max_norm, "clip_gradient_norm: max_norm");
  const FpTrapGuard<S> fp_trap_guard;
  double norm = 0;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i] == nullptr || std::ranges::count(gradients.first(i), gradients[i]) > 0)
      throw_error({"clip_gradient_norm: gradients[", i,
                   "] is null or repeated; expected pointers to distinct gradients"});
    norm = std::hypot(norm, gradients[i]->norm());
    if (!is_finite(norm))
      throw_error({"clip_gradient_norm: the norm of gradients[", i, "] is ", gradients[i]->norm(),
                   "; expected a finite value"});
  }
  const double factor = max_norm / (norm + 1e-6);  // as in PyTorch
  if (factor < 1) {
    for (Gradient<S>* gradient : gradients) scale_parameters(Access::values(*gradient), factor);
  }
  return norm;
}

}  // namespace detail

/// Scales the parameter gradients by one factor, so that their joint Euclidean norm is at most
/// `max_norm`. Returns that norm before scaling. `cost()` and `inputs()` are unchanged.
template <std::floating_point S>
double clip_gradient_norm(std::initializer_list<Gradient<S>*> gradients, double max_norm) {
  return detail::clip_joint_norm<S>(gradients, max_norm);
}

/// The same for a number of gradients that is known only at run time.
template <std::floating_point S>
double clip_gradient_norm(const std::vector<Gradient<S>*>& gradients, double max_norm) {
  return detail::clip_joint_norm<S>(gradients, max_norm);
}

}  // namespace ffwd

// The parameter through which a run takes its conditions.
#pragma once

#include <vector>

#include "ffwd/training/terms/residual_term.hpp"

namespace ffwd {

class Condition;  // in <ffwd/conditions.hpp>

/// One condition, a braced list of them, or a std::vector of them.
template <std::floating_point S>
struct Conditions {
  /// @cond INTERNAL
  detail::PointTerms<S> terms;
  /// @endcond

  /// From one or more conditions.
  template <std::same_as<Condition> First, std::same_as<Condition>... Rest>
  Conditions(const First& first, const Rest&... rest) {
    for (const First* condition : {&first, &rest...})
      terms.push_back(condition->template make_term<S>(terms.count()));
  }

  /// From a vector of conditions.
  template <std::same_as<Condition> C>
  Conditions(const std::vector<C>& conditions) {
    for (const C& condition : conditions)
      terms.push_back(condition.template make_term<S>(terms.count()));
  }
};

}  // namespace ffwd

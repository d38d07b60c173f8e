// Intervals of real numbers, and the checks of real-valued options.
#pragma once

#include <limits>
#include <string_view>

#include "ffwd/core/error.hpp"
#include "ffwd/core/scalar.hpp"

namespace ffwd {

/// A closed interval, such as the set of values that an activation can output.
struct Range {
  /// The magnitude that stands for a missing bound.
  static constexpr double unbounded = (std::numeric_limits<double>::max)();
  double low = -unbounded;  ///< The lower bound.
  double high = unbounded;  ///< The upper bound.

  /// Whether it has at least one bound.
  constexpr bool is_bounded() const { return low > -unbounded || high < unbounded; }
  /// Whether it has both bounds.
  constexpr bool is_finite() const { return low > -unbounded && high < unbounded; }
};

namespace detail {

inline void check_finite_value(double value, std::string_view name) {
  if (!is_finite(value)) throw_error({name, " is ", value, " but must be finite"});
}

inline void check_positive(double value, std::string_view name) {
  if (!is_finite(value) || value <= 0) throw_error({name, " is ", value, " but must be above 0"});
}

inline void check_not_negative(double value, std::string_view name) {
  if (!is_finite(value) || value < 0) throw_error({name, " is ", value, " but must be 0 or more"});
}

inline void check_fraction(double value, std::string_view name) {
  if (!is_finite(value) || value < 0 || value >= 1) {
    throw_error({name, " is ", value, " but must be at least 0 and below 1"});
  }
}

// Calls `policy.validate()`, if there is one.
template <class Policy>
void validate(const Policy& policy) {
  if constexpr (requires { policy.validate(); }) policy.validate();
}

}  // namespace detail
}  // namespace ffwd

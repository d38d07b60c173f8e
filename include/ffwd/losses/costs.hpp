// The built-in costs. A sample's cost is value(a, y) summed over its outputs.
#pragma once

#include <string_view>
#include <tuple>

#include "ffwd/core/range.hpp"
#include "ffwd/simd/math.hpp"

namespace ffwd {

/// ½ (a − y)², for output a and target y.
struct Quadratic {
  /// @privatesection
  static constexpr std::string_view name = "quadratic";
  template <Value T>
  T value(T a, T y) const {
    return (a - y) * (a - y) / 2;
  }
  template <Value T>
  T derivative(T a, T y) const {
    return a - y;
  }
};

/// Categorical cross-entropy after Softmax or LogSoftmax, and a sum of binary terms after Sigmoid.
struct CrossEntropy {
  double label_smoothing = 0;  ///< The fraction, in [0, 1), of each target that is made uniform.

  /// @privatesection
  auto parameters() { return std::tie(label_smoothing); }
  void validate() const { detail::check_fraction(label_smoothing, "label_smoothing"); }
  static constexpr std::string_view name = "cross-entropy";
};

/// |a − y|.
struct AbsoluteError {
  /// @privatesection
  static constexpr std::string_view name = "absolute-error";
  template <Value T>
  T value(T a, T y) const {
    return ffwd::abs(a - y);
  }
  template <Value T>
  T derivative(T a, T y) const {
    return select(a > y, T(1), select(a < y, T(-1), T(0)));
  }
};

/// Quadratic for errors up to `delta`, and linear beyond.
struct Huber {
  double delta = 1;  ///< The error at which it becomes linear.

  /// @privatesection
  static constexpr std::string_view name = "huber";
  auto parameters() { return std::tie(delta); }
  void validate() const { detail::check_positive(delta, "Huber's delta"); }
  template <Value T>
  T value(T a, T y) const {
    return derivative(a, y) * (a - y - derivative(a, y) / 2);
  }
  template <Value T>
  T derivative(T a, T y) const {
    return maximum(minimum(a - y, delta), -delta);
  }
};

/// The pinball loss, which is minimal when a fraction `level` of the targets is below the output.
struct Quantile {
  double level = 0.5;  ///< The quantile, in (0, 1).

  /// @privatesection
  static constexpr std::string_view name = "quantile";
  auto parameters() { return std::tie(level); }
  void validate() const {
    detail::check_positive(level, "Quantile's level");
    detail::check_fraction(level, "Quantile's level");
  }
  template <Value T>
  T value(T a, T y) const {
    return (a - y) * derivative(a, y);
  }
  template <Value T>
  T derivative(T a, T y) const {
    return select(a > y, T(1 - level), T(-level));
  }
};

/// For counts: half the Poisson deviance, a − y + y log(y / a). The output is the expected count.
struct Poisson {
  /// @privatesection
  static constexpr std::string_view name = "poisson";
  static constexpr bool needs_positive_outputs = true;
  static constexpr double epsilon = 1e-15;  // an output may round to 0
  template <Value T>
  T value(T a, T y) const {
    return a - y + y * ffwd::log((y + epsilon) / (a + epsilon));
  }
  template <Value T>
  T derivative(T a, T y) const {
    return 1 - y / (a + epsilon);
  }
};

namespace detail {

using BuiltInCosts = std::tuple<Quadratic, CrossEntropy, AbsoluteError, Huber, Quantile, Poisson>;

// A function of the logit z, so it never takes log 0. Its derivative is with respect to z.
struct BinaryCrossEntropy {
  template <Value T>
  T value(T z, T y) const {
    return maximum(z, 0) - z * y + ffwd::log1p(ffwd::exp(-ffwd::abs(z)));
  }
  template <Value T>
  T derivative(T z, T y) const {
    return compute_sigmoid(z) - y;
  }
};

}  // namespace detail
}  // namespace ffwd

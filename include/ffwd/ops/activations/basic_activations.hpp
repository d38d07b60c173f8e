// The identity, the sigmoids and the rectifiers. activations.hpp explains the members.
#pragma once

#include <string_view>
#include <tuple>

#include "ffwd/core/range.hpp"
#include "ffwd/graph/init.hpp"
#include "ffwd/simd/math.hpp"

namespace ffwd {

/// z: a linear layer.
struct Identity {
  /// @privatesection
  static constexpr std::string_view name = "identity";
  template <Value T>
  T value(T z) const {
    return z;
  }
  template <Value T>
  T derivative(T /*z*/, T /*a*/) const {
    return 1;
  }
  template <class T>
  T graph(const T& z) const {
    return z;
  }
};

/// The logistic function, 1 / (1 + e⁻ᶻ).
struct Sigmoid {
  /// @privatesection
  static constexpr std::string_view name = "sigmoid";
  static Range range() { return {0, 1}; }
  template <Value T>
  T value(T z) const {
    return detail::compute_sigmoid(z);
  }
  template <Value T>
  T derivative(T /*z*/, T a) const {
    return a * (1 - a);
  }
  template <class T>
  T graph(const T& z) const {
    return sigmoid(z);
  }
};

/// The hyperbolic tangent.
struct Tanh {
  /// @privatesection
  static constexpr std::string_view name = "tanh";
  static Range range() { return {-1, 1}; }
  template <Value T>
  T value(T z) const {
    return ffwd::tanh(z);
  }
  template <Value T>
  T derivative(T /*z*/, T a) const {
    return 1 - a * a;
  }
  template <class T>
  T graph(const T& z) const {
    return tanh(z);
  }
};

/// ReLU: max(z, 0).
struct Relu {
  /// @privatesection
  static constexpr std::string_view name = "relu";
  static constexpr Init init = Init::He;
  static Range range() { return {.low = 0}; }
  template <Value T>
  T value(T z) const {
    return maximum(z, 0);
  }
  template <Value T>
  T derivative(T z, T /*a*/) const {
    return select(z > 0, T(1), T(0));
  }
  template <class T>
  T graph(const T& z) const {
    return relu(z);
  }
};

/// z if z ≥ 0, and otherwise slope z.
struct LeakyRelu {
  double slope = 0.01;  ///< The slope for negative z.

  /// @privatesection
  static constexpr std::string_view name = "leaky-relu";
  static constexpr Init init = Init::He;
  auto parameters() { return std::tie(slope); }
  void validate() const { detail::check_finite_value(slope, "LeakyRelu's slope"); }
  template <Value T>
  T value(T z) const {
    return select(z < 0, slope * z, z);
  }
  template <Value T>
  T derivative(T z, T /*a*/) const {
    return select(z > 0, T(1), T(slope));
  }
  template <class T>
  T graph(const T& z) const {
    return leaky_relu(z, slope);
  }
};

/// ELU: z if z ≥ 0, and otherwise alpha (eᶻ − 1).
struct Elu {
  double alpha = 1;  ///< The negated lower limit, which must be positive.

  /// @privatesection
  static constexpr std::string_view name = "elu";
  static constexpr Init init = Init::He;
  auto parameters() { return std::tie(alpha); }
  void validate() const { detail::check_positive(alpha, "Elu's alpha"); }
  Range range() const { return {.low = -alpha}; }
  template <Value T>
  T value(T z) const {
    return select(z < 0, alpha * ffwd::expm1(z), z);
  }
  template <Value T>
  T derivative(T z, T a) const {
    return select(z > 0, T(1), a + alpha);
  }
  template <class T>
  T graph(const T& z) const {
    return elu(z, alpha);
  }
};

/// SELU: `scale` times ELU. The defaults keep the activations of a deep network at mean 0 and
/// variance 1 (Klambauer et al., 2017).
struct Selu {
  double alpha = 1.6732632423543772;  ///< As in Elu.
  double scale = 1.0507009873554805;  ///< The output's factor, which must be positive.

  /// @privatesection
  static constexpr std::string_view name = "selu";
  static constexpr Init init = Init::LeCun;
  auto parameters() { return std::tie(alpha, scale); }
  void validate() const {
    detail::check_positive(alpha, "Selu's alpha");
    detail::check_positive(scale, "Selu's scale");
  }
  Range range() const { return {.low = -alpha * scale}; }
  template <Value T>
  T value(T z) const {
    return scale * Elu{alpha}.value(z);
  }
  template <Value T>
  T derivative(T z, T a) const {
    return select(z > 0, T(scale), a + alpha * scale);
  }
  template <class T>
  T graph(const T& z) const {
    return selu(z, alpha, scale);
  }
};

}  // namespace ffwd

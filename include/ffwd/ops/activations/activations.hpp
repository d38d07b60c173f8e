// The built-in activations. To add one, define its struct here and add it to BuiltInActivations.
//
// a = value(z), and derivative(z, a) is da/dz. The exported C is traced from value(). graph(z) is
// the same function in ONNX operators, which the exporter writes and the importer matches.
#pragma once

#include <numbers>
#include <string_view>
#include <tuple>

#include "ffwd/ops/activations/basic_activations.hpp"

namespace ffwd {

namespace detail {

// z × gate. The gate is 0 for z below −1000, where z is clamped because −∞ × 0 is NaN.
template <Value T>
FFWD_INLINE T multiply_by_gate(const T& z, const T& gate) {
  return maximum(z, -1000) * gate;
}

// Clamps z to ±1000, so that the terms of a derivative do not overflow. Every gate is constant
// beyond that.
template <Value T>
FFWD_INLINE T clamp_input(const T& z) {
  return minimum(maximum(z, -1000), 1000);
}

}  // namespace detail

/// GELU: z Φ(z), where Φ is the standard normal distribution function.
struct Gelu {
  /// @privatesection
  static constexpr std::string_view name = "gelu";
  static constexpr Init init = Init::He;
  static Range range() { return {.low = -0.171}; }
  template <Value T>
  FFWD_INLINE static T gate(T z) {
    return ffwd::erfc(z * (-std::numbers::sqrt2 / 2)) * 0.5;
  }
  template <Value T>
  T value(T z) const {
    return detail::multiply_by_gate(z, gate(z));
  }
  template <Value T>
  T derivative(T z, T /*a*/) const {
    const T x = detail::clamp_input(z);
    return gate(z) + x * ffwd::exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  }
  template <class T>
  T graph(const T& z) const {
    return z * (0.5 * (1 + erf(std::numbers::sqrt2 / 2 * z)));
  }
};

/// GELU with Φ(z) ≈ ½ (1 + tanh u) = sigmoid(2 u), where u = √(2/π) (z + 0.044715 z³).
struct GeluTanh {
  /// @privatesection
  static constexpr std::string_view name = "gelu-tanh";
  static constexpr Init init = Init::He;
  static constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double cubic = 0.044715 * linear;
  static Range range() { return {.low = -0.171}; }
  template <Value T>
  FFWD_INLINE static T gate(T z) {
    return Sigmoid{}.value(z * (linear + cubic * z * z));
  }
  template <Value T>
  T value(T z) const {
    return detail::multiply_by_gate(z, gate(z));
  }
  template <Value T>
  T derivative(T z, T /*a*/) const {
    const T x = detail::clamp_input(z);
    return gate(z) * (1 + x * (1 - gate(z)) * (linear + 3 * cubic * x * x));
  }
  template <class T>
  T graph(const T& z) const {
    return times_sigmoid(z, z * (linear + cubic * (z * z)));
  }
};

/// SiLU, or swish: z sigmoid(z).
struct Silu {
  /// @privatesection
  static constexpr std::string_view name = "silu";
  static constexpr Init init = Init::He;
  static Range range() { return {.low = -0.279}; }
  template <Value T>
  T value(T z) const {
    return detail::multiply_by_gate(z, Sigmoid{}.value(z));
  }
  template <Value T>
  T derivative(T z, T /*a*/) const {
    const T gate = Sigmoid{}.value(z);
    return gate * (1 + detail::clamp_input(z) * (1 - gate));
  }
  template <class T>
  T graph(const T& z) const {
    return times_sigmoid(z, z);
  }
};

/// log(1 + eᶻ).
struct Softplus {
  /// @privatesection
  static constexpr std::string_view name = "softplus";
  static Range range() { return {.low = 0}; }
  template <Value T>
  T value(T z) const {
    return maximum(z, 0) + ffwd::log1p(ffwd::exp(-ffwd::abs(z)));
  }
  template <Value T>
  T derivative(T z, T /*a*/) const {
    return Sigmoid{}.value(z);
  }
  template <class T>
  T graph(const T& z) const {
    return softplus(z);
  }
};

/// eᶻ, for a positive output.
struct Exponential {
  /// @privatesection
  static constexpr std::string_view name = "exponential";
  static Range range() { return {.low = 0}; }
  template <Value T>
  T value(T z) const {
    return ffwd::exp(z);
  }
  template <Value T>
  T derivative(T /*z*/, T a) const {
    return a;
  }
  template <class T>
  T graph(const T& z) const {
    return exp(z);
  }
};

/// sin(frequency z), as in SIREN (Sitzmann et al., 2020).
struct Sine {
  double frequency = 1;  ///< The angular frequency.

  /// @privatesection
  static constexpr std::string_view name = "sine";
  static constexpr Init init = Init::Siren;
  auto parameters() { return std::tie(frequency); }
  void validate() const { detail::check_finite_value(frequency, "Sine's frequency"); }
  static Range range() { return {-1, 1}; }
  template <Value T>
  T value(T z) const {
    return ffwd::sin(frequency * z);
  }
  template <Value T>
  T derivative(T z, T /*a*/) const {
    return frequency * ffwd::cos(frequency * z);
  }
  template <class T>
  T graph(const T& z) const {
    return sin(frequency * z);
  }
};

/// z clamped to [low, high]. `Clip{0, 6}` is ReLU6, and the default is the hard tanh.
struct Clip {
  double low = -1;  ///< The lower bound.
  double high = 1;  ///< The upper bound, which must be above `low`.

  /// @privatesection
  static constexpr std::string_view name = "clip";
  auto parameters() { return std::tie(low, high); }
  void validate() const {
    detail::check_finite_value(low, "Clip's low");
    detail::check_finite_value(high, "Clip's high");
    if (low >= high)
      detail::throw_error({"Clip's low is ", low, " but must be below its high, ", high});
  }
  Range range() const { return {low, high}; }
  template <Value T>
  T value(T z) const {
    return minimum(maximum(z, low), high);
  }
  template <Value T>
  T derivative(T z, T /*a*/) const {
    return select(z > low && z < high, T(1), T(0));
  }
  template <class T>
  T graph(const T& z) const {
    return clip(z, low, high);
  }
};

/// z tanh(softplus z) (Misra, 2019).
struct Mish {
  /// @privatesection
  static constexpr std::string_view name = "mish";
  static constexpr Init init = Init::He;
  static Range range() { return {.low = -0.309}; }

  // With n = eᶻ (eᶻ + 2), the tanh is n / (n + 2). That rounds to 1 long before z = 30.
  template <Value T>
  FFWD_INLINE static T gate(T z) {
    const T e = ffwd::exp(minimum(z, 30));
    return e * (e + 2) / (e * (e + 2) + 2);
  }
  template <Value T>
  T value(T z) const {
    return detail::multiply_by_gate(z, gate(z));
  }
  template <Value T>
  T derivative(T z, T /*a*/) const {
    const T t = gate(z);
    return t + detail::clamp_input(z) * (1 - t * t) * Sigmoid{}.value(z);
  }
  template <class T>
  T graph(const T& z) const {
    return z * tanh(softplus(z));
  }
};

/// z / (1 + |z|).
struct Softsign {
  /// @privatesection
  static constexpr std::string_view name = "softsign";
  static Range range() { return {-1, 1}; }
  template <Value T>
  T value(T z) const {
    const T clamped = minimum(maximum(z, -1e30), 1e30);  // ∞ / ∞ would be a NaN.
    return clamped / (1 + ffwd::abs(clamped));
  }
  template <Value T>
  T derivative(T z, T /*a*/) const {
    return 1 / ((1 + ffwd::abs(z)) * (1 + ffwd::abs(z)));
  }
  template <class T>
  T graph(const T& z) const {
    return z / (1 + abs(z));
  }
};

/// z ReLU6(z + 3) / 6 (Howard et al., 2019).
struct HardSwish {
  /// @privatesection
  static constexpr std::string_view name = "hard-swish";
  static constexpr Init init = Init::He;
  static Range range() { return {.low = -0.376}; }
  template <Value T>
  T value(T z) const {
    return detail::multiply_by_gate(z, Clip{0, 1}.value(z * (1.0 / 6) + 0.5));
  }
  template <Value T>
  T derivative(T z, T /*a*/) const {
    return select(z <= -3, T(0), select(z >= 3, T(1), z * (1.0 / 3) + 0.5));
  }
  template <class T>
  T graph(const T& z) const {
    return z * clip(z / 6 + 0.5, 0, 1);
  }
};

/// eᶻ / Σ eᶻ, over the two or more units of a layer.
struct Softmax {
  /// @privatesection
  static constexpr std::string_view name = "softmax";
  static Range range() { return {0, 1}; }
};

/// The logarithm of Softmax. As with Softmax, the targets of CrossEntropy are probabilities.
struct LogSoftmax {
  /// @privatesection
  static constexpr std::string_view name = "log-softmax";
  static Range range() { return {0, 1}; }  // of its targets
};

namespace detail {

using BuiltInActivations =
    std::tuple<Identity, Sigmoid, Tanh, Relu, LeakyRelu, Elu, Selu, Gelu, GeluTanh, Silu, Softplus,
               Exponential, Sine, Clip, Mish, Softsign, HardSwish, Softmax, LogSoftmax>;

}  // namespace detail
}  // namespace ffwd

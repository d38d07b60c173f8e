// The elementwise functions that a policy may call. Each takes a SIMD pack of any width or a
// scalar. docs/policies.md states their error bounds.
#pragma once

#include <cmath>
#include <concepts>
#include <type_traits>

#include "ffwd/simd/special.hpp"

namespace ffwd {

/// A SIMD pack or an arithmetic scalar.
template <class T>
concept Value = detail::Packed<T> || detail::Arithmetic<T>;

namespace detail {

// A pack that holds more than one scalar. The others get the standard library's functions.
template <class T>
concept MultiLane = Packed<T> && (T::lanes > 1);

template <Value T>
FFWD_INLINE auto get_scalar(const T& x) {
  if constexpr (Packed<T>) {
    return x.raw;
  } else {
    return x;
  }
}

// What a function of x returns: x's own type, or double for an integer.
template <Value T>
using Real = std::conditional_t<std::is_integral_v<T>, double, T>;

}  // namespace detail

/// `condition ? if_true : if_false` for each lane. Both operands are evaluated.
template <class Condition, Value A, Value B>
FFWD_INLINE auto select(const Condition& condition, const A& if_true, const B& if_false) {
  if constexpr (std::is_same_v<Condition, bool>) {
    using T = decltype(if_true + if_false);
    return condition ? static_cast<T>(if_true) : static_cast<T>(if_false);
  } else {
    return Condition::Values::blend(condition, if_true, if_false);
  }
}

/// The larger of `a` and `b` for each lane. A NaN in either operand propagates.
template <Value A, Value B>
FFWD_INLINE auto maximum(const A& a, const B& b) {
  using T = decltype(a + b);
  if constexpr (!detail::Packed<B> && detail::Packed<A>) {
    return lane_max(a, A(b));
  } else {
    return select(T(a) < T(b) || T(b) != T(b), T(b), T(a));
  }
}

/// The smaller of `a` and `b` for each lane. A NaN in either operand propagates.
template <Value A, Value B>
FFWD_INLINE auto minimum(const A& a, const B& b) {
  using T = decltype(a + b);
  if constexpr (!detail::Packed<B> && detail::Packed<A>) {
    return lane_min(a, A(b));
  } else {
    return select(T(b) < T(a) || T(b) != T(b), T(b), T(a));
  }
}

// A type with `call` is symbolic: it records the operation instead of computing it.
#define FFWD_FUNCTION(name, vector_function)                    \
  template <Value T>                                            \
  FFWD_INLINE detail::Real<T> name(const T& x) {                \
    if constexpr (requires { x.call(#name); }) {                \
      return x.call(#name);                                     \
    } else if constexpr (detail::MultiLane<T>) {                \
      return vector_function(x);                                \
    } else {                                                    \
      return detail::Real<T>(std::name(detail::get_scalar(x))); \
    }                                                           \
  }
/// The absolute value of each lane.
FFWD_FUNCTION(abs, detail::abs_lanes)
/// The square root of each lane.
FFWD_FUNCTION(sqrt, square_root)
/// eˣ for each lane.
FFWD_FUNCTION(exp, detail::vector_exp)
/// eˣ − 1 for each lane, accurate near 0.
FFWD_FUNCTION(expm1, detail::vector_expm1)
/// The natural logarithm of each lane.
FFWD_FUNCTION(log, detail::vector_log)
/// log(1 + x) for each lane, accurate near 0.
FFWD_FUNCTION(log1p, detail::vector_log1p)
/// The hyperbolic tangent of each lane.
FFWD_FUNCTION(tanh, detail::vector_tanh)
/// The complementary error function of each lane.
FFWD_FUNCTION(erfc, detail::vector_erfc)
/// The sine of each lane.
FFWD_FUNCTION(sin, detail::vector_sin)
/// The cosine of each lane.
FFWD_FUNCTION(cos, detail::vector_cos)
#undef FFWD_FUNCTION

// For plain numbers. A function of ffwd's own would be ambiguous with it under `using namespace`.
using std::pow;

namespace detail {

// 1 / (1 + e⁻ˣ). A formula records it as those operations.
template <Value T>
FFWD_INLINE T compute_sigmoid(const T& x) {
  if constexpr (MultiLane<T>)
    return vector_sigmoid(x);
  else
    return 1 / (1 + ffwd::exp(-x));
}

// By repeated squaring. `exponent` is an integer.
template <Packed T>
FFWD_INLINE T raise_to_integer(T base, double exponent) {
  T power = 1;
  for (auto bits = static_cast<long long>(std::abs(exponent)); bits > 0; bits /= 2) {
    if (bits % 2 == 1) power = power * base;
    if (bits > 1) base = base * base;
  }
  return exponent < 0 ? T(1) / power : power;
}

}  // namespace detail

/// `base` to the power `exponent`, for each lane. If `exponent` is a constant with an integer
/// value, `base` may be negative. Otherwise a negative `base` gives NaN.
template <Value A, Value B>
  requires detail::Packed<A> || detail::Packed<B>
FFWD_INLINE auto pow(const A& base, const B& exponent) {
  using T = decltype(base + exponent);
  const T x = base;
  const T y = exponent;
  double constant = 0.5;  // unless `exponent` is a constant
  if constexpr (!detail::Packed<B>) {
    constant = static_cast<double>(exponent);
  } else if constexpr (requires { y.is_constant(); }) {
    if (y.is_constant()) constant = y.value();
  }
  if (std::abs(constant) < 0x1p62 && constant == std::trunc(constant))
    return detail::raise_to_integer(x, constant);
  return ffwd::exp(y * ffwd::log(select(x == 0 && y == 0, T(1), x)));  // 0⁰ is 1.
}

}  // namespace ffwd

// erfc, sin and cos on packs of float or double.
#pragma once

#include <cmath>
#include <numbers>

#include "ffwd/simd/elementary.hpp"

namespace ffwd::detail {

// Chebyshev interpolants, as powers of t = (x − 4) / (x + 4), of (x + 4) e^(x²) erfc x. They
// cover x from 0 to where erfc underflows, with errors of at most 6.2e-8 and 3e-17.
constexpr double get_erfc_float_coefficient(int n) {
  constexpr double coefficients[] = {1.0959957,     -0.976549352, 0.773203769, -0.540833632,
                                     0.330954283,   -0.174132152, 0.075632402, -0.0265796767,
                                     0.00781804814, 0.00169895804};
  return coefficients[n];
}
constexpr double get_erfc_double_coefficient(int n) {
  constexpr double coefficients[] = {
      1.0959956610004911,      -0.97654872908088196,    0.77320870226524475,
      -0.54085383131323582,    0.33085158787759568,     -0.1740109372400729,
      0.076381514918143205,    -0.02637005333504429,    0.0061120555603100948,
      -0.00028095894235236436, -0.00045505209422397328, 0.00017681340298725464,
      -3.6373673231797127e-6,  -1.8863471119694954e-5,  4.6993474385261995e-6,
      1.4310763508529521e-6,   -8.5248443324575125e-7,  -8.6405698317014342e-8,
      1.2770365612890532e-7,   1.0257167711219558e-8,   -1.5053200120204316e-8,
      -3.2744015103629461e-9};
  return coefficients[n];
}

template <Packed T>
FFWD_INLINE T vector_erfc(const T& x) {
  const T size = lane_min(abs_lanes(x), T(28));
  const T inverse = 1 / (size + 4);
  const T t = (size - 4) * inverse;
  const T fitted =
      evaluate_polynomial<is_float32<T> ? get_erfc_float_coefficient : get_erfc_double_coefficient,
                          0, 1, (is_float32<T> ? 10 : 22)>(t);
  const T upper = fitted * inverse * vector_exp(-size * size);
  return T::blend(x < 0, 2 - upper, upper);
}

// sin(x + Quarters π/2). With x = (n − Quarters/2) π + r, that is (−1)ⁿ sin r.
template <int Quarters, Packed T>
FFWD_INLINE T compute_shifted_sine(const T& x) {
  using S = ScalarOf<T>;
  if (mask_to_bits(exceeds(x, S{30'000})) != 0)
      [[unlikely]] {  // too large for an exact range reduction
    S values[T::lanes];
    x.store(values);
    for (S& value : values) value = Quarters == 0 ? std::sin(value) : std::cos(value);
    return T::load(values);
  }
  const T rounded = optimization_barrier(
      optimization_barrier(multiply_add(x, T(std::numbers::inv_pi), T(Quarters / 2.0))) +
      rounding_constant<T>);
  const T turns = optimization_barrier(rounded - rounding_constant<T>) - Quarters / 2.0;
  T r = optimization_barrier(multiply_add(turns, T(-0x1.92p1), x));  // the Cody–Waite split of π
  r = optimization_barrier(multiply_add(turns, T(-0x1.fbp-11), r));
  r = optimization_barrier(multiply_add(turns, T(-0x1.51p-21), r));
  r = optimization_barrier(multiply_add(turns, T(-1.2154201013012385e-10), r));
  const T square = -r * r;
  const T sine = multiply_add(
      r * square,
      evaluate_polynomial<get_factorial_reciprocal, 3, 2, (is_float32<T> ? 6 : 10)>(square), r);
  const T bounded = lane_max(lane_min(sine, T(1)), T(-1));
  return T::from_raw((bounded.bits() ^ (rounded.bits() << (8 * sizeof(S) - 1))).raw);
}

template <Packed T>
FFWD_INLINE T vector_sin(const T& x) {
  return compute_shifted_sine<0>(x);
}

template <Packed T>
FFWD_INLINE T vector_cos(const T& x) {
  return compute_shifted_sine<1>(x);
}

}  // namespace ffwd::detail

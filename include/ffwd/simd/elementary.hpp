// exp, expm1, log, log1p, tanh and the sigmoid on packs of float or double. Most reduce their
// argument to a short interval and evaluate a Taylor series there, so the coefficients need no
// table.
#pragma once

#include <limits>
#include <numbers>

#include "ffwd/simd/pack.hpp"

namespace ffwd::detail {

template <Packed T>
using ScalarOf = T::Scalar;

template <Packed T>
inline constexpr bool is_float32 = sizeof(ScalarOf<T>) == 4;

template <Packed T>
FFWD_INLINE T abs_lanes(const T& x) {
  return T::from_raw((x.bits() & ~Encoding<ScalarOf<T>>::sign).raw);
}

// `size`, which is not negative, with the sign of x.
template <Packed T>
FFWD_INLINE T copy_sign(const T& x, const T& size) {
  return T::from_raw((size.bits() | (x.bits() & Encoding<ScalarOf<T>>::sign)).raw);
}

constexpr double get_factorial_reciprocal(int n) {
  return n == 0 ? 1 : get_factorial_reciprocal(n - 1) / n;
}
constexpr double get_odd_reciprocal(int n) { return 1.0 / (2 * n + 1); }

// The sum of Coefficient(First + k Step) xᵏ for k below Count, by Horner's rule.
template <double (*Coefficient)(int), int First, int Step, int Count, Packed T>
FFWD_INLINE T evaluate_polynomial(const T& x) {
  constexpr double constant = Coefficient(First);
  if constexpr (Count == 1) {
    return constant;
  } else {
    return multiply_add(evaluate_polynomial<Coefficient, First + Step, Step, Count - 1>(x), x,
                        T(constant));
  }
}

// The Cody–Waite split of ln 2. The high part has few enough bits that n × ln2_high is exact.
inline constexpr double ln2_high = 355.0 / 512;
inline constexpr double ln2_low = -2.12194440054690582767878541823e-4;

// Adding this rounds a small number to an integer, and leaves that integer in the low bits.
template <Packed T>
inline constexpr double rounding_constant = 1.5 / std::numeric_limits<ScalarOf<T>>::epsilon();

// The same, but leaves the biased exponent of 2ⁿ there.
template <Packed T>
inline constexpr double exponent_offset = rounding_constant<T> + Encoding<ScalarOf<T>>::bias;

// 2ⁿ, from n + exponent_offset.
template <Packed T>
FFWD_INLINE T make_power_of_two(const T& rounded) {
  return T::from_raw((rounded.bits() << Encoding<ScalarOf<T>>::fraction_bits).raw);
}

// With x = n ln 2 + r and |r| ≤ ½ ln 2: returns r, and sets `rounded` to n + exponent_offset.
template <Packed T>
FFWD_INLINE T reduce_exponent(const T& x, T& rounded) {
  rounded = optimization_barrier(multiply_add(x, T(std::numbers::log2e), T(exponent_offset<T>)));
  const T n = optimization_barrier(rounded - exponent_offset<T>);
  return multiply_add(n, T(-ln2_low), optimization_barrier(multiply_add(n, T(-ln2_high), x)));
}

// The same, but returns eʳ − 1.
template <Packed T>
FFWD_INLINE T compute_reduced_expm1(const T& x, T& rounded) {
  const T r = reduce_exponent(x, rounded);
  // Even and odd powers are evaluated separately, which halves the dependency chain.
  constexpr int terms = is_float32<T> ? 3 : 6;
  const T square = r * r;
  const T even = evaluate_polynomial<get_factorial_reciprocal, 2, 2, terms>(square);
  const T odd = evaluate_polynomial<get_factorial_reciprocal, 3, 2, terms>(square);
  return multiply_add(multiply_add(odd, r, even), square, r);
}

template <Packed T>
FFWD_INLINE T vector_exp(const T& x) {
  constexpr int limit = is_float32<T> ? 105 : 750;  // past both overflow and underflow
  T rounded;
  const T reduced = compute_reduced_expm1(lane_max(lane_min(x, T(limit)), T(-limit)), rounded);
  if constexpr (requires { scale_by_power_of_two(x, x); })
    return scale_by_power_of_two(optimization_barrier(reduced + 1),
                                 optimization_barrier(rounded - exponent_offset<T>));
  // 2ⁿ is applied as two factors, since it may overflow or underflow where the result does not.
  const T half = optimization_barrier(multiply_add(
      optimization_barrier(rounded - exponent_offset<T>), T(0.5), T(exponent_offset<T>)));
  const T first = make_power_of_two(half);
  const T second = make_power_of_two(optimization_barrier(rounded - half) + exponent_offset<T>);
  return optimization_barrier(multiply_add(reduced, first, first)) * second;
}

// eˣ for x ≤ 0, in fewer instructions. A result that would be denormal may be 0.
template <Packed T>
FFWD_INLINE T compute_non_positive_exp(const T& x) {
  T rounded;
  const T reduced = compute_reduced_expm1(lane_max(x, T(is_float32<T> ? -88 : -709)), rounded);
  const T scale = make_power_of_two(rounded);  // At that limit its exponent field is 0.
  return multiply_add(reduced, scale, scale);
}

// eˣ − 1 for |x| ≤ 80.
template <Packed T>
FFWD_INLINE T compute_bounded_expm1(const T& x) {
  T rounded;
  const T reduced = compute_reduced_expm1(x, rounded);
  const T scale = make_power_of_two(rounded);
  return multiply_add(reduced, scale, optimization_barrier(scale - 1));
}

template <Packed T>
FFWD_INLINE T vector_expm1(const T& x) {
  return T::blend(x > 80, vector_exp(x), compute_bounded_expm1(lane_max(x, T(-80))));
}

// Under -ffast-math a division may become an approximate reciprocal and a Newton step, which gives
// NaN for an infinite operand.
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
inline constexpr bool can_divide_infinity = false;
#else
inline constexpr bool can_divide_infinity = true;
#endif

// Coefficient k of the numerator N(r) of the Padé approximant eʳ ≈ N(r) / N(−r).
template <int Degree>
constexpr double get_pade_coefficient(int k) {
  return k == 0
             ? 1
             : get_pade_coefficient<Degree>(k - 1) * (Degree - k + 1) / (k * (2 * Degree - k + 1));
}

template <class S>
inline constexpr int pade_degree = sizeof(S) == 4 ? 3 : 6;

// N(r) = even + r odd, for |r| ≤ ½ ln 2.
template <Packed T>
struct PadeParts {
  static constexpr int degree = pade_degree<ScalarOf<T>>;

  T even, odd;

  FFWD_INLINE explicit PadeParts(const T& r)
      : even(evaluate_polynomial<get_pade_coefficient<degree>, 0, 2, degree / 2 + 1>(r * r)),
        odd(evaluate_polynomial<get_pade_coefficient<degree>, 1, 2, (degree + 1) / 2>(r * r)) {}
};

// 1 / (1 + 2ⁿ eʳ) = N(−r) / (N(−r) + 2ⁿ N(r)), so the approximant needs no division of its own.
template <Packed T>
FFWD_INLINE T vector_sigmoid(const T& x) {
  // 2ⁿ is 0 at −limit, and infinite at limit + ½.
  constexpr double limit = is_float32<T> ? 88.25 : 709.25;
  constexpr double high = can_divide_infinity ? limit + 0.5 : limit - 2;
  T rounded;
  const T r =
      reduce_exponent(lane_max(lane_min(optimization_barrier(-x), T(high)), T(-limit)), rounded);
  const auto [even, odd] = PadeParts<T>(r);
  const T numerator = multiply_add(-r, odd, even);
  return numerator /
         multiply_add(make_power_of_two(rounded), multiply_add(r, odd, even), numerator);
}

// tanh x ≈ x P(x²) / Q(x²), fitted for the least relative error on [0, 9], which is 2.2e-8. Q is
// monic, which saves a multiplication.
constexpr double get_tanh_coefficient(int n) {
  constexpr double coefficients[] = {1, 0.133839804, 0.00349899624, 2.06612653e-5, 1.34198259e-8,
                                     1, 0.467173019, 0.025890207,   3.29103864e-4, 7.80473098e-7};
  return coefficients[n] / coefficients[9];
}

// P or Q by Estrin's scheme, whose dependency chain is shorter than that of Horner's rule.
template <int First, Packed T>
FFWD_INLINE T evaluate_tanh_quartic(const T& x) {
  const T square = optimization_barrier(x * x);
  constexpr double leading = get_tanh_coefficient(First + 4);
  const T middle = evaluate_polynomial<get_tanh_coefficient, First + 2, 1, 2>(x);
  const T high = leading == 1 ? square + middle : multiply_add(T(leading), square, middle);
  return multiply_add(high, square, evaluate_polynomial<get_tanh_coefficient, First, 1, 2>(x));
}

template <Packed T>
FFWD_INLINE T vector_tanh(const T& x) {
  if constexpr (is_float32<T>) {
    const T square = lane_min(x * x, T(100));  // The result exceeds 1 before x = 10.
    const T p = evaluate_tanh_quartic<0>(square);
    const T q = evaluate_tanh_quartic<5>(square);
    // x P may overflow, but is ready sooner.
    const T ratio =
        can_divide_infinity ? optimization_barrier(x * p) / q : x * optimization_barrier(p / q);
    return lane_max(lane_min(ratio, T(1)), T(-1));
  } else {
    // With e²ˣ = 2ⁿ N(r) / N(−r) and m = (2ⁿ − 1) / 2, (e²ˣ − 1) / (e²ˣ + 1) is
    // (m N(r) + r odd) / (m N(r) + even). It rounds to 1 before x = 20.
    const T size = lane_min(abs_lanes(x), T(20));
    T rounded;
    const T r = reduce_exponent(size + size, rounded);
    const auto [even, odd] = PadeParts<T>(r);
    const T m = optimization_barrier(multiply_add(make_power_of_two(rounded), T(0.5), T(-0.5)));
    const T odd_part = optimization_barrier(r * odd);
    const T n_of_r = even + odd_part;
    return copy_sign(x, multiply_add(m, n_of_r, odd_part) / multiply_add(m, n_of_r, even));
  }
}

// With x = 2ⁿ m and √½ ≤ m < √2: ln x = n ln 2 + 2 atanh s, where s = (m − 1) / (m + 1).
template <Packed T>
FFWD_INLINE T vector_log(const T& x) {
  using S = ScalarOf<T>;
  using Format = Encoding<S>;
  using Limits = std::numeric_limits<S>;
  const auto denormal = x < (Limits::min)();
  const T normal = T::blend(denormal, x / Limits::epsilon(), x);

  constexpr auto root_half = std::bit_cast<Bits<S>>(std::numbers::sqrt2_v<S> / 2);
  const auto shifted = normal.bits() + (std::bit_cast<Bits<S>>(S{1}) - root_half);
  const T m = T::from_raw(((shifted & Format::fraction) + root_half).raw);
  const T exponent =
      T::from_raw(((shifted >> Format::fraction_bits) + T(rounding_constant<T>).bits()).raw);
  const T n = optimization_barrier(exponent - rounding_constant<T>) -
              T::blend(denormal, Format::bias + Format::fraction_bits, Format::bias);

  const T f = optimization_barrier(m - 1);
  const T s = f / (f + 2);
  const T tail =
      s * s * evaluate_polynomial<get_odd_reciprocal, 1, 1, (is_float32<T> ? 4 : 10)>(s * s);
  const T log_m = multiply_add(s, tail + tail - f, f);  // as 2 s = f − s f
  const T result =
      multiply_add(n, T(ln2_high), optimization_barrier(multiply_add(n, T(ln2_low), log_m)));

  const T at_zero = T::from_raw(typename T::Integers(Format::sign | Format::exponent).raw);
  const T below_zero = T::from_raw(typename T::Integers(~Format::sign).raw);
  return T::blend(x < 0, below_zero,
                  T::blend(x == 0, at_zero, T::blend(is_non_finite(x), x, result)));
}

// The second term compensates for the rounding error of 1 + x.
template <Packed T>
FFWD_INLINE T vector_log1p(const T& x) {
  const T sum = optimization_barrier(x + 1);
  const T correction = optimization_barrier(x - optimization_barrier(sum - 1)) / sum;
  return vector_log(sum) + T::blend(is_non_finite(correction), 0, correction);
}

}  // namespace ffwd::detail

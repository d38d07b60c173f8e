// The helper functions of an exported C file. c_syntax.hpp explains @, $ and ~.
//
// Each has two definitions, which <name>_VECTORIZE selects. One has no branches or calls, so that a
// compiler vectorizes the loop around it without -ffast-math. The other is the smallest, and calls
// the C library. The elementary functions use the approximations of simd/elementary.hpp.
#pragma once

#include <limits>
#include <numbers>
#include <string>

#include "ffwd/core/list.hpp"
#include "ffwd/io/c/c_syntax.hpp"
#include "ffwd/simd/special.hpp"

namespace ffwd::detail {

struct CKernel {
  std::string name;
  std::string vectorized;
  std::string compact{};  // empty if only other vectorized definitions call it
};

// y = W x + b, with W input-major and n x m. `b` may be null. The inner loop runs over the outputs,
// so vectorizing it reorders no sum. Eight inputs per pass amortize the load and the store of y.
inline CKernel make_multiply_kernel() {
  return {
      "multiply",
      R"(@_INLINE void @_multiply(const $ *w, const $ *b, const $ *x, $ *__restrict y, long n, long m) {
  for (long i = 0; i < m; ++i) y[i] = b ? b[i] : 0;
  for (long j = 0; j < n - n % 8; j += 8) {
    const $ *const v = w + j * m;
    const $ x0 = x[j], x1 = x[j + 1], x2 = x[j + 2], x3 = x[j + 3];
    const $ x4 = x[j + 4], x5 = x[j + 5], x6 = x[j + 6], x7 = x[j + 7];
    for (long i = 0; i < m; ++i) {
      y[i] = (y[i] + v[i] * x0 + v[m + i] * x1 + v[2 * m + i] * x2 + v[3 * m + i] * x3) +
             (v[4 * m + i] * x4 + v[5 * m + i] * x5 + v[6 * m + i] * x6 + v[7 * m + i] * x7);
    }
  }
  for (long j = n - n % 8; j < n; ++j) {
    const $ x0 = x[j];
    for (long i = 0; i < m; ++i) y[i] += w[j * m + i] * x0;
  }
}
)",
      R"(static inline void @_multiply(const $ *w, const $ *b, const $ *x, $ *y, long n, long m) {
  $ *const end = y + m;
  $ *p = y;
  do *p = b ? *b++ : 0; while (++p != end);
  do {
    const $ x0 = *x++;
    p = y;
    do *p += *w++ * x0; while (++p != end);
  } while (--n != 0);
}
)"};
}

// The sum of get_coefficient(first + k step) x^k for k below `count`, by Horner's rule.
template <class S>
std::string format_polynomial(double (*get_coefficient)(int), int first, int step, int count,
                              std::string_view x) {
  std::string constant = format_c_number<S>(get_coefficient(first));
  if (count == 1) return constant;
  return str_cat({"(", constant, " + ", x, count % 3 == 0 ? " *\n      " : " * ",
                  format_polynomial<S>(get_coefficient, first + step, step, count - 1, x), ")"});
}

// Each kernel calls only earlier ones.
template <class S>
List<CKernel> make_c_kernels() {
  using Limits = std::numeric_limits<S>;
  constexpr bool is_float = sizeof(S) == 4;
  constexpr int fraction_bits = Limits::digits - 1;
  constexpr int bias = Limits::max_exponent - 1;
  const char* const bits = is_float ? "uint32_t" : "uint64_t";
  const auto number = format_c_number<S>;
  const std::string rounding_constant = number(1.5 / double{Limits::epsilon()});
  const std::string root_half = number(std::numbers::sqrt2 / 2);
  const int exp_limit = is_float ? 105 : 750;  // past both overflow and underflow
  const int exp_term_count = is_float ? 3 : 6;
  constexpr int degree = pade_degree<S>;
  const auto make_function = [](const std::string& name, const std::string& statements) {
    return CKernel{name, str_cat({"@_INLINE $ @_", name, "($ x) {\n", indent(statements), "}\n"}),
                   str_cat({"#define @_", name, "(x) ", name, "~(x)\n"})};
  };
  // clang-format off
  return {
      make_multiply_kernel(),
      {"to_bits", str_cat({"@_INLINE ", bits, " @_to_bits($ x) {\n  ", bits, " bits;\n"
                           "  memcpy(&bits, &x, sizeof x);\n  return bits;\n}\n"})},
      {"from_bits", str_cat({"@_INLINE $ @_from_bits(", bits, " bits) {\n  $ x;\n"
                             "  memcpy(&x, &bits, sizeof x);\n  return x;\n}\n"})},
      // With ?:, GCC moves arithmetic into the branches, and -ftrapping-math then keeps it there.
      {"select", str_cat({"@_INLINE $ @_select(int condition, $ a, $ b) {\n"
                          "  const ", bits, " mask = 0 - (", bits, ")condition;\n"
                          "  return @_from_bits((@_to_bits(a) & mask) | (@_to_bits(b) & (mask ^ (", bits, ")-1)));\n}\n"}),
       "#define @_select(condition, a, b) ((condition) ? (a) : (b))\n"},
      {"clamp", "@_INLINE $ @_clamp($ x, $ limit) {\n"
                "  return @_select(fabs~(x) > limit, copysign~(limit, x), x);\n}\n"},
      {"power_of_two", str_cat({"@_INLINE $ @_power_of_two(int32_t n) {\n"
                                "  return @_from_bits(((", bits, ")n + ", bias, ") << ", fraction_bits, ");\n}\n"})},
      // Reading n from the bits of the rounded sum is defined for NaN, and survives -ffast-math.
      {"reduce_exponent", str_cat({
           "/* With x = n ln 2 + r, returns r. */\n"
           "@_INLINE $ @_reduce_exponent($ x, int32_t *n) {\n"
           "  *n = (int32_t)(@_to_bits(x * ", number(std::numbers::log2e), " + ", rounding_constant, ") - @_to_bits(", rounding_constant, "));\n"
           "  return (x - ($)*n * ", number(ln2_high), ") - ($)*n * ", number(ln2_low), ";\n}\n"})},
      {"reduced_expm1", str_cat({
           "/* With x = n ln 2 + r, returns exp(r) - 1. */\n"
           "@_INLINE $ @_reduced_expm1($ x, int32_t *n) {\n"
           "  const $ r = @_reduce_exponent(x, n);\n"
           "  const $ s = r * r;\n"
           "  return r + s * (", format_polynomial<S>(get_factorial_reciprocal, 2, 2, exp_term_count, "s"),
           " + r * ", format_polynomial<S>(get_factorial_reciprocal, 3, 2, exp_term_count, "s"), ");\n}\n"})},
      // 2^n is applied in two factors, since it may overflow where the result does not.
      make_function("exp", str_cat({
           "int32_t n;\n"
           "const $ p = @_reduced_expm1(@_clamp(x, ", exp_limit, "), &n);\n"
           "const $ first = @_power_of_two(n >> 1);\n"
           "return (p * first + first) * @_power_of_two(n - (n >> 1));\n"})),
      make_function("expm1", str_cat({
           "int32_t n;\n"
           "const $ p = @_reduced_expm1(@_clamp(x, ", exp_limit, "), &n);\n"
           "const $ first = @_power_of_two(n >> 1);\n"
           "return (p * first + (first - @_power_of_two((n >> 1) - n))) * @_power_of_two(n - (n >> 1));\n"})),
      {"sigmoid", str_cat({
           "@_INLINE $ @_sigmoid($ x) {\n"
           "  int32_t n;\n"
           "  const $ r = @_reduce_exponent(-x, &n), s = r * r;\n"
           "  const $ even = ", format_polynomial<S>(get_pade_coefficient<degree>, 0, 2, degree / 2 + 1, "s"), ";\n"
           "  const $ odd = r * ", format_polynomial<S>(get_pade_coefficient<degree>, 1, 2, (degree + 1) / 2, "s"), ";\n"
           "  const $ y = (even - odd) / ((even - odd) + @_power_of_two(n) * (even + odd));\n"
           "  return @_select(fabs~(x) > ", is_float ? 87 : 708, ", @_select(x > 0, 1, 0), y);\n}\n"}),
       "#define @_sigmoid(x) (1 / (1 + exp~(-(x))))\n"},
      // Up to this limit the ratio stays below 1, and beyond it tanh is within 3 ε of 1.
      make_function("tanh", is_float ? str_cat({
           "const $ s = x * x;\n"
           "return @_select(s > 62, copysign~(1, x), x * ", format_polynomial<S>(get_tanh_coefficient, 0, 1, 5, "s"), " /\n    ",
           format_polynomial<S>(get_tanh_coefficient, 5, 1, 5, "s"), ");\n"}) :
           "const $ e = @_expm1(2 * @_clamp(x, 20));\n"
           "return e / (e + 2);\n"),
      make_function("erfc", str_cat({
           "const $ y = @_clamp(fabs~(x), 28), inverse = 1 / (y + 4), t = (y - 4) * inverse;\n"
           "const $ tail = inverse * @_exp(-y * y) * ",
           format_polynomial<S>(is_float ? get_erfc_float_coefficient : get_erfc_double_coefficient, 0, 1, is_float ? 10 : 22, "t"), ";\n"
           "return @_select(x < 0, 2 - tail, tail);\n"})),
      {"compute_log", str_cat({
           "/* With x = 2^n (1 + f), ln x = n ln 2 + 2 atanh(f / (f + 2)). If n is 0, f is `excess`. */\n"
           "@_INLINE $ @_compute_log($ x, $ excess) {\n"
           "  const int is_subnormal = x < ", number((Limits::min)()), ";\n"
           "  const ", bits, " bits = @_to_bits(x * @_select(is_subnormal, ", number(1 / Limits::epsilon()), ", 1)) +\n"
           "      (@_to_bits(1) - @_to_bits(", root_half, "));\n"
           "  const $ n = ($)(int32_t)(bits >> ", fraction_bits, ") - @_select(is_subnormal, ", bias + fraction_bits, ", ", bias, ");\n"
           "  const $ m = @_from_bits((bits & (((", bits, ")1 << ", fraction_bits, ") - 1)) + @_to_bits(", root_half, "));\n"
           "  const $ f = @_select(n == 0, excess, m - 1), s = f / (f + 2), t = s * s;\n"
           "  const $ tail = t * ", format_polynomial<S>(get_odd_reciprocal, 1, 1, is_float ? 4 : 10, "t"), ";\n"
           "  const $ y = n * ", number(ln2_high), " + (n * ", number(ln2_low), " + (f + s * (2 * tail - f)));\n"
           "  const $ minus_infinity = -@_power_of_two(", bias + 1, ");\n"
           "  const $ invalid = @_select(x == 0, minus_infinity, @_from_bits((", bits, ")-1));\n"
           "  return @_select(x > 0, @_select(x > ", number((Limits::max)()), ", x, y), invalid);\n}\n"})},
      make_function("log", "return @_compute_log(x, x - 1);\n"),
      make_function("log1p", "return @_compute_log(1 + x, x);\n")};
  // clang-format on
}

// Defines the kernels that `functions` calls.
template <class S>
std::string format_c_kernels(std::string_view functions) {
  const List<CKernel> kernels = make_c_kernels<S>();
  std::string vectorized;
  std::string compact;
  for (Index i = kernels.count(); i-- > 0;) {
    const std::string call = str_cat({"@_", kernels[i].name, "("});
    if (functions.contains(call)) compact.insert(0, kernels[i].compact);
    if (functions.contains(call) || vectorized.contains(call))
      vectorized.insert(0, kernels[i].vectorized + "\n");
  }
  if (vectorized.empty()) return "";
  return str_cat({R"(/* 1 selects code that a compiler can vectorize, and 0 the smallest code. */
#ifndef @_VECTORIZE
#if !defined(__OPTIMIZE_SIZE__) && \
    (defined(__SSE2__) || defined(_M_X64) || defined(__ARM_NEON) || defined(_M_ARM64) || \
     defined(__VSX__) || defined(__riscv_vector) || defined(__wasm_simd128__))
#define @_VECTORIZE 1
#else
#define @_VECTORIZE 0
#endif
#endif

#if @_VECTORIZE
#include <stdint.h>
#include <string.h>

#ifdef __GNUC__
#define @_INLINE static inline __attribute__((always_inline))
#else
#define @_INLINE static inline
#endif

)",
                  vectorized, "#else\n", compact, "#endif\n\n"});
}

}  // namespace ffwd::detail

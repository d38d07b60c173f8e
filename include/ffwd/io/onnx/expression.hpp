// The operand type with which an elementwise operator is recorded as the formula of a layer, or is
// evaluated on constants.
#pragma once

#include <cmath>
#include <limits>
#include <numbers>
#include <optional>

#include "ffwd/autodiff/formula.hpp"
#include "ffwd/io/onnx/piecewise_function.hpp"
#include "ffwd/ops/activations/activations.hpp"

namespace ffwd::detail::onnx::symbolic {

// Wraps a Symbol in the interface of PiecewiseFunction.
struct Expression {
  Symbol symbol;

  Expression(double value) : symbol(value) {}
  Expression(const Symbol& value) : symbol(value) {}

  static Expression unknown() { return make_nan(); }

  std::optional<double> get_constant() const {
    return symbol.is_constant() ? std::optional(symbol.value()) : std::nullopt;
  }
};

inline Expression operator+(const Expression& a, const Expression& b) {
  return a.symbol + b.symbol;
}
inline Expression operator-(const Expression& a, const Expression& b) {
  return a.symbol - b.symbol;
}
inline Expression operator*(const Expression& a, const Expression& b) {
  return a.symbol * b.symbol;
}
inline Expression operator/(const Expression& a, const Expression& b) {
  return a.symbol / b.symbol;
}
inline Expression operator-(const Expression& a) { return -a.symbol; }

inline Expression greater(const Expression& a, const Expression& b,
                          TiePolicy /*ties*/ = TiePolicy::exact) {
  return a.symbol > b.symbol;
}
inline Expression where(const Expression& condition, const Expression& a, const Expression& b) {
  return Symbol::blend(condition.symbol, a.symbol, b.symbol);
}
inline Expression maximum(const Expression& a, const Expression& b) {
  return ffwd::maximum(a.symbol, b.symbol);
}
inline Expression minimum(const Expression& a, const Expression& b) {
  return ffwd::minimum(a.symbol, b.symbol);
}

inline Expression cos(const Expression& a) { return ffwd::cos(a.symbol); }
inline Expression exp(const Expression& a) { return ffwd::exp(a.symbol); }
inline Expression log(const Expression& a) { return ffwd::log(a.symbol); }
inline Expression sigmoid(const Expression& a) { return Sigmoid{}.value(a.symbol); }
inline Expression sin(const Expression& a) { return ffwd::sin(a.symbol); }
inline Expression softplus(const Expression& a) { return Softplus{}.value(a.symbol); }
inline Expression sqrt(const Expression& a) { return ffwd::sqrt(a.symbol); }
inline Expression tanh(const Expression& a) { return ffwd::tanh(a.symbol); }

// 1 − erfc x cancels near 0. Below 1/8, eight terms of the Taylor series are exact in double.
inline Expression erf(const Expression& a) {
  const Symbol& x = a.symbol;
  const Symbol negated_square = -(x * x);
  Symbol series = 0;
  for (int n = 7; n >= 0; --n)
    series = series * negated_square +
             2 * std::numbers::inv_sqrtpi * get_factorial_reciprocal(n) * get_odd_reciprocal(n);
  return Symbol::blend(ffwd::abs(x) < 0.125, x * series, 1 - ffwd::erfc(x));
}

// Unknown unless the exponent is a constant, or the base is a positive constant.
inline Expression pow(const Expression& a, const Expression& b) {
  const std::optional<double> base = a.get_constant();
  const std::optional<double> exponent = b.get_constant();
  if (base && exponent) return std::pow(*base, *exponent);
  if (exponent == 0.5) return sqrt(a);
  if (exponent == -0.5) return 1 / sqrt(a);
  return exponent || base > 0 ? ffwd::pow(a.symbol, b.symbol) : Expression::unknown();
}

}  // namespace ffwd::detail::onnx::symbolic

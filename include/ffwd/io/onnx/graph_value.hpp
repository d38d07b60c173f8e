// A value in an exported graph, with the functions that an activation's graph() calls. ONNX Runtime
// implements several operators only for float, so for double they are decomposed.
#pragma once

#include <numbers>

#include "ffwd/autodiff/operation.hpp"
#include "ffwd/io/onnx/graph_writer.hpp"

namespace ffwd::detail::onnx {

template <class S>
struct GraphValue {
  using Attributes = GraphWriter<S>::Attributes;
  static constexpr bool is_float = sizeof(S) == 4;

  GraphWriter<S>* graph = nullptr;
  std::string name;

  GraphValue apply_unary(const char* op, const Attributes& attributes = {}) const {
    return {graph, graph->add_node(op, {name}, attributes)};
  }
  GraphValue apply_binary(const char* op, const GraphValue& other) const {
    return {graph, graph->add_node(op, {name, other.name})};
  }
  GraphValue apply_binary(const char* op, double number) const {
    return apply_binary(op, {graph, graph->add_scalar(number)});
  }

  friend GraphValue operator+(const GraphValue& a, const GraphValue& b) {
    return a.apply_binary("Add", b);
  }
  friend GraphValue operator+(const GraphValue& a, double b) { return a.apply_binary("Add", b); }
  friend GraphValue operator+(double a, const GraphValue& b) { return b + a; }
  friend GraphValue operator*(const GraphValue& a, const GraphValue& b) {
    return a.apply_binary("Mul", b);
  }
  friend GraphValue operator*(double a, const GraphValue& b) { return b.apply_binary("Mul", a); }
  friend GraphValue operator/(const GraphValue& a, const GraphValue& b) {
    return a.apply_binary("Div", b);
  }
  friend GraphValue operator/(const GraphValue& a, double b) { return a.apply_binary("Div", b); }

  friend GraphValue abs(const GraphValue& x) { return x.apply_unary("Abs"); }
  friend GraphValue exp(const GraphValue& x) { return x.apply_unary("Exp"); }
  friend GraphValue relu(const GraphValue& x) { return x.apply_unary("Relu"); }
  friend GraphValue sigmoid(const GraphValue& x) { return x.apply_unary("Sigmoid"); }
  friend GraphValue sin(const GraphValue& x) { return x.apply_unary("Sin"); }
  friend GraphValue tanh(const GraphValue& x) { return x.apply_unary("Tanh"); }
  friend GraphValue clip(const GraphValue& x, double low, double high) {
    const auto apply_bound = [](const GraphValue& y, const char* op, double bound) {
      return std::abs(bound) == (std::numeric_limits<float>::max)() ? y : y.apply_binary(op, bound);
    };
    return apply_bound(apply_bound(x, "Max", low), "Min", high);
  }

  friend GraphValue erf(const GraphValue& x) {
    return is_float ? x.apply_unary("Erf")
                    : x.apply_unary("Cast", {{"to", Index{1}}})
                          .apply_unary("Erf")
                          .apply_unary("Cast", {{"to", GraphWriter<S>::element_type}});
  }
  friend GraphValue leaky_relu(const GraphValue& x, double slope) {
    return is_float ? x.apply_unary("LeakyRelu", {{"alpha", slope}})
                    : x.add_to_relu(slope * x.apply_binary("Min", 0));
  }
  friend GraphValue elu(const GraphValue& x, double alpha) {
    return is_float ? x.apply_unary("Elu", {{"alpha", alpha}})
                    : x.add_to_relu(alpha * (exp(x.apply_binary("Min", 0)) + -1));
  }
  friend GraphValue selu(const GraphValue& x, double alpha, double gain) {
    return is_float ? x.apply_unary("Selu", {{"alpha", alpha}, {"gamma", gain}})
                    : gain * elu(x, alpha);
  }
  friend GraphValue softplus(const GraphValue& x) {
    return is_float ? x.apply_unary("Softplus")
                    : x.add_to_relu((1 + exp(-1 * abs(x))).apply_unary("Log"));
  }
  friend GraphValue times_sigmoid(const GraphValue& x, const GraphValue& y) {
    return is_float ? x * sigmoid(y) : x / (1 + exp(-1 * y));
  }

  // `b` and `c` are ignored if the operation has fewer arguments.
  static GraphValue apply(detail::Operation operation, const GraphValue& a, const GraphValue& b,
                          const GraphValue& c) {
    using Op = detail::Operation;
    const auto compare = [&](const char* op) {
      return a.apply_binary(op, b).apply_unary("Cast", {{"to", GraphWriter<S>::element_type}});
    };
    switch (operation) {
      case Op::abs: return abs(a);
      case Op::sqrt: return a.apply_unary("Sqrt");
      case Op::exp: return exp(a);
      case Op::expm1: return a.apply_expm1();
      case Op::log: return a.apply_unary("Log");
      case Op::log1p: return a.apply_log1p();
      case Op::tanh: return tanh(a);
      case Op::erfc: return 1 + -1 * erf(a);
      case Op::sin: return sin(a);
      case Op::cos: return is_float ? a.apply_unary("Cos") : sin(a + std::numbers::pi / 2);
      case Op::add: return a + b;
      case Op::subtract: return a.apply_binary("Sub", b);
      case Op::multiply: return a * b;
      case Op::multiply_no_nan: return a.multiply_no_nan(b);
      case Op::divide: return a / b;
      case Op::less: return compare("Less");
      case Op::less_equal: return compare("LessOrEqual");
      case Op::equal: return compare("Equal");
      case Op::select: return a.apply_binary("Greater", 0).apply_where(b, c);
      default: return a;
    }
  }

 private:
  GraphValue apply_where(const GraphValue& if_true, const GraphValue& if_false) const {
    return {graph, graph->add_node("Where", {name, if_true.name, if_false.name})};
  }

  // eˣ − 1 = (eˣ + 1) tanh(x / 2), which has no cancellation near 0.
  GraphValue apply_expm1() const {
    const GraphValue factor = exp(*this) + 1;
    return factor * tanh(0.5 * *this);
  }

  // Near 0, adds the first-order correction for the rounding error of 1 + x.
  GraphValue apply_log1p() const {
    const GraphValue sum = *this + 1;
    const GraphValue logarithm = sum.apply_unary("Log");
    const GraphValue corrected = logarithm + apply_binary("Sub", sum + -1) / sum;
    return abs(*this).apply_binary("Less", 0.5).apply_where(corrected, logarithm);
  }

  GraphValue multiply_no_nan(const GraphValue& other) const {
    const GraphValue zero{graph, graph->add_scalar(0)};
    const GraphValue product = *this * other;
    const GraphValue masked = apply_binary("Equal", zero).apply_where(zero, product);
    return other.apply_binary("Equal", zero).apply_where(zero, masked);
  }

  // Taking `addend` as a parameter evaluates it before relu(). C++ does not order an operator's
  // operands, and the node order must not depend on the compiler.
  GraphValue add_to_relu(const GraphValue& addend) const { return relu(*this) + addend; }
};

}  // namespace ffwd::detail::onnx

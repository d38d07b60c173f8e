// ONNX's elementwise operators, on piecewise functions and on expressions. The equations are those
// of ONNX's Operators.md.
#pragma once

#include <functional>
#include <map>
#include <numbers>
#include <numeric>

#include "ffwd/io/onnx/expression.hpp"
#include "ffwd/io/onnx/signatures.hpp"
#include "ffwd/ops/activations/activations.hpp"

namespace ffwd::detail::onnx::symbolic {

template <class T>
T relu(const T& x) {
  return maximum(x, T(0));
}
template <class T>
T abs(const T& x) {
  return maximum(x, -x);
}
template <class T>
T clip(const T& x, double low, double high) {
  return minimum(maximum(x, T(low)), T(high));
}
template <class T>
T leaky_relu(const T& x, const std::type_identity_t<T>& slope) {
  return where(greater(x, 0, TiePolicy::ignored), x, slope * x);
}
template <class T>
T elu(const T& x, double alpha) {
  return alpha == 0 ? relu(x) : where(greater(x, 0, TiePolicy::ignored), x, alpha * (exp(x) - 1));
}
template <class T>
T selu(const T& x, double alpha, double gain) {
  return gain * elu(x, alpha);
}
template <class T>
T times_sigmoid(const T& x, const T& y) {
  return x * sigmoid(y);
}

// GeluTanh in terms of tanh. GeluTanh::graph uses the sigmoid.
template <class T>
T gelu_tanh(const T& x) {
  return x * (1 + tanh(x * (GeluTanh::linear + GeluTanh::cubic * x * x) / 2)) / 2;
}

// Exporters write the largest float for an absent bound.
inline constexpr double unbounded = (std::numeric_limits<float>::max)();

// The bounds are attributes before opset 11, and inputs from then on.
template <class T>
T evaluate_clip(const Node& node, const List<T>& x) {
  const auto get_bound = [&](Index i, std::string_view name, double default_bound) -> T {
    if (!node.has_input(i)) return node.get_number(name, default_bound);
    if (node.attributes.contains(name))
      throw_unsupported(node, str_cat({"has '", name, "' both as an attribute and as an input"}));
    return x[i];
  };
  const T low = get_bound(1, "min", -max_double);
  const T high = get_bound(2, "max", max_double);

  const T lower_clamped = low.get_constant().value_or(0) <= -unbounded ? x[0] : maximum(x[0], low);
  return high.get_constant().value_or(0) >= unbounded ? lower_clamped
                                                      : minimum(lower_clamped, high);
}

template <class T>
T evaluate_gelu(const Node& node, const List<T>& x) {
  const std::string_view approximation = node.get_text("approximate", "none");
  if (approximation != "none" && approximation != "tanh")
    throw_unsupported(node, str_cat({"has approximate = '", to_printable(approximation),
                                     "'; expected 'none' or 'tanh'"}));
  return approximation == "tanh" ? gelu_tanh(x[0]) : Gelu{}.graph(x[0]);
}

// An omitted optional input is T::unknown().
struct ElementwiseOperator {
  Signature signature;
  PiecewiseFunction (*evaluate_function)(const Node&, const List<PiecewiseFunction>&);
  Expression (*evaluate_expression)(const Node&, const List<Expression>&);

  template <class Evaluate>
  ElementwiseOperator(const Signature& operator_signature, Evaluate evaluate)
      : signature(operator_signature), evaluate_function(evaluate), evaluate_expression(evaluate) {}
};

template <class T, class Combine>
T combine_all(const List<T>& operands, const Combine& combine) {
  return std::accumulate(operands.begin() + 1, operands.end(), operands[0], combine);
}

// Returns null unless `op` is a supported elementwise operator.
inline const ElementwiseOperator* find_elementwise(std::string_view op) {
#define FFWD_EVALUATE(...) \
  []<class T>([[maybe_unused]] const Node& node, const List<T>& x) -> T { return __VA_ARGS__; }
  static const std::map<std::string_view, ElementwiseOperator> operators{
      {"Add", {{2, 2, "broadcast"}, FFWD_EVALUATE(x[0] + x[1])}},
      {"Sub", {{2, 2, "broadcast"}, FFWD_EVALUATE(x[0] - x[1])}},
      {"Mul", {{2, 2, "broadcast"}, FFWD_EVALUATE(x[0] * x[1])}},
      {"Div", {{2, 2, "broadcast"}, FFWD_EVALUATE(x[0] / x[1])}},
      {"Pow", {{2, 2, "broadcast"}, FFWD_EVALUATE(pow(x[0], x[1]))}},
      {"Greater", {{2, 2, "broadcast"}, FFWD_EVALUATE(greater(x[0], x[1]))}},
      {"Less", {{2, 2, "broadcast"}, FFWD_EVALUATE(greater(x[1], x[0]))}},
      {"GreaterOrEqual", {{2, 2}, FFWD_EVALUATE(1 - greater(x[1], x[0]))}},
      {"LessOrEqual", {{2, 2}, FFWD_EVALUATE(1 - greater(x[0], x[1]))}},
      {"Equal", {{2, 2}, FFWD_EVALUATE(1 - greater(x[0], x[1]) - greater(x[1], x[0]))}},
      {"Where", {{3, 3}, FFWD_EVALUATE(where(x[0], x[1], x[2]))}},
      {"Sum", {{1, 64}, FFWD_EVALUATE(combine_all(x, std::plus{}))}},
      {"Mean",
       {{1, 64}, FFWD_EVALUATE(combine_all(x, std::plus{}) / static_cast<double>(x.count()))}},
      {"Max",
       {{1, 8},
        FFWD_EVALUATE(combine_all(x, [](const T& a, const T& b) { return maximum(a, b); }))}},
      {"Min",
       {{1, 8},
        FFWD_EVALUATE(combine_all(x, [](const T& a, const T& b) { return minimum(a, b); }))}},
      {"Clip", {{1, 3, "min max"}, FFWD_EVALUATE(evaluate_clip(node, x))}},
      {"Abs", {{}, FFWD_EVALUATE(abs(x[0]))}},
      {"Neg", {{}, FFWD_EVALUATE(-x[0])}},
      {"Reciprocal", {{}, FFWD_EVALUATE(1 / x[0])}},
      {"Sqrt", {{}, FFWD_EVALUATE(sqrt(x[0]))}},
      {"Erf", {{}, FFWD_EVALUATE(erf(x[0]))}},
      {"Exp", {{}, FFWD_EVALUATE(exp(x[0]))}},
      {"Log", {{}, FFWD_EVALUATE(log(x[0]))}},
      {"Sin", {{}, FFWD_EVALUATE(sin(x[0]))}},
      {"Cos", {{}, FFWD_EVALUATE(cos(x[0]))}},
      {"Tanh", {{}, FFWD_EVALUATE(tanh(x[0]))}},
      {"Sigmoid", {{}, FFWD_EVALUATE(sigmoid(x[0]))}},
      {"Softplus", {{}, FFWD_EVALUATE(softplus(x[0]))}},
      {"Softsign", {{}, FFWD_EVALUATE(Softsign{}.graph(x[0]))}},
      {"Mish", {{}, FFWD_EVALUATE(Mish{}.graph(x[0]))}},
      {"Relu", {{}, FFWD_EVALUATE(relu(x[0]))}},
      {"PRelu", {{2, 2}, FFWD_EVALUATE(leaky_relu(x[0], x[1]))}},
      {"LeakyRelu",
       {{1, 1, "alpha"}, FFWD_EVALUATE(leaky_relu(x[0], node.get_number("alpha", 0.01)))}},
      {"Elu", {{1, 1, "alpha"}, FFWD_EVALUATE(elu(x[0], node.get_number("alpha", 1)))}},
      {"Selu",
       {{1, 1, "alpha gamma"},
        FFWD_EVALUATE(node.get_number("gamma", Selu{}.scale) *
                      elu(x[0], node.get_number("alpha", Selu{}.alpha)))}},
      {"Gelu", {{1, 1, "approximate"}, FFWD_EVALUATE(evaluate_gelu(node, x))}},
      {"Swish",
       {{1, 1, "alpha"}, FFWD_EVALUATE(x[0] * sigmoid(node.get_number("alpha", 1) * x[0]))}},
      {"HardSwish", {{}, FFWD_EVALUATE(HardSwish{}.graph(x[0]))}},
      {"HardSigmoid",
       {{1, 1, "alpha beta"},
        FFWD_EVALUATE(
            clip(node.get_number("alpha", 0.2) * x[0] + node.get_number("beta", 0.5), 0, 1))}}};
#undef FFWD_EVALUATE
  return operators.contains(op) ? &operators.at(op) : nullptr;
}

}  // namespace ffwd::detail::onnx::symbolic

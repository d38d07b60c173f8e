// Lowers the piecewise function of a traced value to IR nodes: a single activation if it matches
// one, and otherwise several nodes.
#pragma once

#include "ffwd/io/onnx/tracer.hpp"

namespace ffwd::detail::onnx {

inline TracedValue Tracer::materialize(const TracedValue& traced) {
  if (traced.origin == nullptr)
    return {traced.ir_index, traced.layout, traced.width, traced.data_type};
  if (!materialized_.contains(traced.origin)) {
    const std::optional<TracedValue> single_activation =
        append_match(traced, find_match(traced.function));
    materialized_[traced.origin] =
        (single_activation ? *single_activation : decompose(traced)).ir_index;
  }
  return {materialized_.at(traced.origin), traced.layout, traced.width, traced.data_type};
}

inline std::optional<symbolic::ActivationMatch> Tracer::find_match(
    const PiecewiseFunction& function) {
  if (function.is_linear())
    return symbolic::ActivationMatch{
        {}, Identity::name, {}, get_linear_part(function.segments()[0].formula)};
  if (++activation_count_ > max_activation_count)
    throw_error({"it has more than the limit of ", max_activation_count, " activations"});
  return match_activation(function);
}

// Appends the IR nodes of `activation_match` to `traced`.
inline std::optional<TracedValue> Tracer::append_match(
    TracedValue traced, const std::optional<symbolic::ActivationMatch>& activation_match) {
  if (!activation_match) return std::nullopt;
  if (activation_match->name == Identity::name)
    return append_unary(traced, activation_match->outer);
  NamedActivation activation{activation_match->name, activation_match->parameters};
  if (activation_match->name == Sine::name && activation_match->inner == symbolic::LinearFunction{})
    activation.parameters = {extract_factor(traced)};  // The preceding factor is its frequency.
  return append_unary(
      append_unary(append_unary(traced, activation_match->inner), std::move(activation)),
      activation_match->outer);
}

// If the IR node of `traced` multiplies all units by one factor, moves `traced` to that node's
// input and returns the factor. Otherwise returns 1.
inline double Tracer::extract_factor(TracedValue& traced) const {
  const auto* affine = ir_nodes_[traced.ir_index].get_if<Affine>();
  if (affine == nullptr || affine->units[0].shift() != 0 ||
      std::ranges::count(affine->units, affine->units[0]) != traced.width) {
    return 1;
  }
  traced.ir_index = ir_nodes_[traced.ir_index].inputs[0];
  return affine->units[0].scale();
}

// The nodes that built the function of `traced`, with their results. The nodes are in one
// vector, so the map iterates in topological order.
inline std::map<const Node*, const TracedValue*> Tracer::collect_operators(
    const TracedValue& traced) const {
  std::map<const Node*, const TracedValue*> operators{{traced.origin, &traced}};
  for (std::vector<const Node*> worklist{traced.origin}; !worklist.empty();) {
    const Node& node = *worklist.back();
    worklist.pop_back();
    for (Index i = 0; i < node.inputs.count(); ++i) {
      const TracedValue* const input = find_operand<TracedValue>(node, i);
      if (input != nullptr && input->origin != nullptr &&
          operators.emplace(input->origin, input).second)
        worklist.push_back(input->origin);
    }
  }
  return operators;
}

// A function that matches no activation may be an activation of an intermediate value, as in
// tanh(relu(z)), or else its last operator becomes a layer.
inline TracedValue Tracer::decompose(const TracedValue& traced) {
  const std::map<const Node*, const TracedValue*> operators = collect_operators(traced);
  for (auto inner = operators.begin(); inner->first != traced.origin; ++inner) {
    std::map<const Node*, PiecewiseFunction> node_functions{
        {inner->first, PiecewiseFunction::variable()}};
    for (auto successor = std::next(inner); successor != operators.end(); ++successor) {
      const Node& node = *successor->first;
      List<PiecewiseFunction> operands;
      for (Index i = 0; i < node.inputs.count(); ++i) {
        const TracedValue* const input = find_operand<TracedValue>(node, i);
        operands.push_back(input == nullptr ? get_function(node, i)
                           : node_functions.contains(input->origin)
                               ? node_functions.at(input->origin)
                               : PiecewiseFunction::unknown());
      }
      node_functions.emplace(
          &node, symbolic::find_elementwise(node.op)->evaluate_function(node, operands));
    }
    if (!node_functions.at(traced.origin).is_known()) continue;
    if (const auto activation_match = find_match(node_functions.at(traced.origin)))
      return append_match(materialize(*inner->second), activation_match).value();
  }
  return lower_elementwise(*traced.origin);
}

}  // namespace ffwd::detail::onnx

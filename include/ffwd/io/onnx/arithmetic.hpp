// Traces elementwise operators: each adds an affine node or a formula, extends a piecewise
// function, or folds constants.
#pragma once

#include "ffwd/io/onnx/folding.hpp"

namespace ffwd::detail::onnx {

inline Tracer::Value Tracer::trace_elementwise(const Node& node,
                                               const symbolic::ElementwiseOperator& op) {
  Index traced_count = 0;
  Index operator_count = 1;
  bool has_vector_constant = false;
  for (Index i = 0; i < node.inputs.count(); ++i) {
    if (const TracedValue* const traced = find_operand<TracedValue>(node, i)) {
      ++traced_count;
      operator_count += traced->operator_count;
    } else if (!is_omitted_bound(node, i)) {
      has_vector_constant |= get_constant_operand(node, i).count() != 1;
    }
  }
  if (traced_count == 0) return fold_elementwise(node, op);

  const Index traced_index = find_operand<TracedValue>(node, 0) != nullptr ? 0 : 1;
  if (traced_count == 1 && node.inputs.count() == 2 &&
      (is_in_word_list(node.op, "Add Sub Mul Sum") || (node.op == "Div" && traced_index == 0))) {
    // A scalar constant may be part of an activation, if one has begun or the value has other uses.
    const TracedValue& traced = get_operand<TracedValue>(node, traced_index);
    if (has_vector_constant ? traced.width > 1 : traced.is_identity() && !traced.has_other_uses)
      return rescale(node, traced_index);
  }

  const std::optional<TracedValue> common = find_common_source(node);
  if (!common || has_vector_constant || operator_count > max_operator_count) {
    const std::optional<TracedValue> normalized =
        traced_count == 2 ? match_decomposed_norm(node) : std::nullopt;
    return normalized ? *normalized : lower_elementwise(node);
  }
  TracedValue traced = *common;
  if (node.op == "Log" && traced.is_identity()) {
    if (const auto* activation = ir_nodes_[traced.ir_index].get_if<NamedActivation>();
        activation != nullptr && activation->name == Softmax::name) {
      traced.ir_index = ir_nodes_[traced.ir_index].inputs[0];
      return append_unary(traced, NamedActivation{LogSoftmax::name});
    }
  }
  List<PiecewiseFunction> operands;
  for (Index i = 0; i < node.inputs.count(); ++i) operands.push_back(get_function(node, i));
  traced.function = op.evaluate_function(node, operands);
  traced.operator_count = operator_count;
  if (is_comparison(node)) traced.data_type = DataType::boolean;
  traced.origin = &node;
  return traced;
}

// Add, Sum, Sub, Mul or Div with a constant.
inline TracedValue Tracer::rescale(const Node& node, Index traced_index) {
  TracedValue traced = materialize(get_float_operand(node, traced_index));
  const Constant& constant = get_constant_operand(node, 1 - traced_index);
  const List<double> values = broadcast(node, constant, traced.layout.shape, traced.width);
  traced.layout = traced.layout.with_rank(constant.shape.count());
  const bool negates = node.op == "Sub" && traced_index == 1;
  Affine affine(traced.width, {.factor = negates ? -1.0 : 1.0});
  affine.is_multiplicative = node.op == "Mul" || node.op == "Div";
  affine.has_offset = !affine.is_multiplicative;
  const auto field = node.op == "Mul"              ? &Rescaling::factor
                     : node.op == "Div"            ? &Rescaling::divisor
                     : node.op != "Sub" || negates ? &Rescaling::offset
                                                   : &Rescaling::center;
  for (Index i = 0; i < traced.width; ++i) affine.units[i].*field = values[i];
  return append_unary(traced, std::move(affine));
}

// If the traced operands of `node` share an IR node, returns its result without the function.
inline std::optional<TracedValue> Tracer::find_common_source(const Node& node) const {
  Index rank = 0;
  std::vector<const TracedValue*> traced_values;
  DataType type = DataType::boolean;
  for (Index i = 0; i < node.inputs.count(); ++i) {
    // The condition of Where and the exponent of Pow have types of their own.
    const bool allows_any_type = (node.op == "Where" && i == 0) || (node.op == "Pow" && i == 1);
    if (const TracedValue* const traced = find_operand<TracedValue>(node, i)) {
      traced_values.push_back(traced);
      rank = max_index(rank, traced->layout.rank());
      if (!allows_any_type) type = get_float_operand(node, i).data_type;
    } else if (const Constant* const constant = find_operand<Constant>(node, i)) {
      rank = max_index(rank, constant->shape.count());
      if (!allows_any_type) type = constant->data_type;
      if (!allows_any_type && !is_floating_point(type))
        throw_unsupported(node, "computes with values that are not floating-point");
    }
  }
  TracedValue result = *traced_values[0];
  result.layout = result.layout.with_rank(rank);
  result.data_type = type;
  for (const TracedValue* traced : traced_values) {
    if (traced->ir_index != result.ir_index || traced->layout.with_rank(rank) != result.layout)
      return std::nullopt;
    result.has_other_uses |= traced->has_other_uses;
  }
  return result;
}

// A constant operand must have one value.
inline PiecewiseFunction Tracer::get_function(const Node& node, Index i) const {
  if (const TracedValue* const traced = find_operand<TracedValue>(node, i)) return traced->function;
  if (is_omitted_bound(node, i)) return PiecewiseFunction::unknown();
  return read_values(node, get_constant_operand(node, i))[0];
}

}  // namespace ffwd::detail::onnx

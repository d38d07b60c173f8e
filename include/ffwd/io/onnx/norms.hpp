// Traces layer and RMS norms, as a single operator or decomposed into means.
#pragma once

#include "ffwd/io/onnx/constants.hpp"

namespace ffwd::detail::onnx {

inline Tracer::Value Tracer::trace_norm(const Node& node) {
  const TracedValue x = materialize(get_float_operand(node, 0));
  const Index requested_axis = node.get_integer("axis", -1);
  const Index axis = normalize_axis(node, requested_axis, x.layout.rank());
  if (requested_axis >= 0) check_fixed_rank(node, x.layout);
  if (axis <= x.layout.batch_axis || x.layout.count_values(axis, x.layout.rank()) != x.width)
    throw_unsupported(node, str_cat({"has axis ", requested_axis,
                                     "; expected it to normalize exactly one sample"}));
  if (!is_in_word_list(str_cat({node.get_integer("stash_type", 1)}), "1 11"))
    throw_unsupported(node, str_cat({"has stash_type ", node.get_integer("stash_type", 1),
                                     "; expected float (1) or double (11)"}));
  Affine affine(x.width);
  affine.is_multiplicative = true;
  for (const Index i : {1, 2}) {
    if (!node.has_input(i)) continue;
    const List<double> values =
        broadcast(node, get_constant_operand(node, i), x.layout.shape, x.width);
    for (Index unit = 0; unit < x.width; ++unit)
      (i == 1 ? affine.units[unit].factor : affine.units[unit].offset) = values[unit];
  }
  return append_unary(
      append_unary(x, Norm{node.op == "LayerNormalization", node.get_number("epsilon", 1e-5)}),
      std::move(affine));
}

// The constant that the innermost call of a formula adds to z.
inline double get_innermost_offset(const symbolic::Formula& formula) {
  const symbolic::Term* const term = find_single_call(formula);
  return term == nullptr ? get_coefficient(formula, 0)
                         : get_innermost_offset(term->calls[0].argument);
}

// Matches x / √(mean(x²) + ε), or x times the reciprocal of that root. It is a layer norm if x is
// centered.
inline std::optional<TracedValue> Tracer::match_decomposed_norm(const Node& node) {
  if (!is_in_word_list(node.op, "Mul Div")) return std::nullopt;
  for (Index factor_index = node.op == "Div" ? 1 : 0; factor_index < 2; ++factor_index) {
    const TracedValue& factor = get_operand<TracedValue>(node, factor_index);
    if (!mean_square_of_.contains(factor.ir_index) || factor.function.segments().size() != 1)
      continue;
    const double epsilon = get_innermost_offset(factor.function.segments()[0].formula);
    const PiecewiseFunction root = sqrt(PiecewiseFunction::variable() + epsilon);
    TracedValue x = materialize(get_float_operand(node, 1 - factor_index));
    if (compute_difference(factor.function, node.op == "Div" ? root : 1 / root) != 0 ||
        x.ir_index != mean_square_of_.at(factor.ir_index))
      continue;
    broadcast_branch(node, factor, x);  // checks the shapes
    const bool is_centered = centered_of_.contains(x.ir_index);
    if (is_centered) x.ir_index = centered_of_.at(x.ir_index);
    return append_unary(x, Norm{is_centered, epsilon});
  }
  return std::nullopt;
}

}  // namespace ffwd::detail::onnx

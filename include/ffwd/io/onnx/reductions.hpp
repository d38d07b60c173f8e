// Traces the reductions of one sample to one value.
#pragma once

#include "ffwd/io/onnx/folding.hpp"

namespace ffwd::detail::onnx {

// The normalized axes of a reduction, in ascending order. An empty list selects all axes.
inline List<Index> Tracer::get_reduced_axes(const Node& node, Index rank) const {
  const IntegerList axes = get_integers(node, 1, "axes");
  if (rank > 8) throw_unsupported(node, "has a rank above the limit of 8");
  if (axes.batch_size_index >= 0) throw_unsupported(node, "uses the batch size as an axis");
  if (axes.values.empty() && node.get_integer("noop_with_empty_axes", 0) != 0)
    throw_unsupported(node, "has noop_with_empty_axes and no axes; expected at least one axis");
  List<Index> reduced_axes;
  for (Index axis = 0; axis < rank; ++axis) {
    if (axes.values.empty() || contains_axis(node, axes.values, axis, rank))
      reduced_axes.push_back(axis);
  }
  return reduced_axes;
}

inline Tracer::Value Tracer::trace_reduction(const Node& node) {
  if (const Constant* const constant = find_operand<Constant>(node, 0))
    return fold_reduction(node, get_reduced_axes(node, constant->shape.count()));
  const TracedValue& x = get_float_operand(node, 0);
  check_fixed_rank(node, x.layout);
  const List<Index> axes = get_reduced_axes(node, x.layout.rank());
  const Index first_axis = axes.empty() ? 0 : axes[0];
  Index term_count = 1;
  for (const Index axis : axes) term_count *= x.layout.shape[axis];
  if (first_axis <= x.layout.batch_axis || term_count != x.width ||
      x.layout.count_values(first_axis, x.layout.rank()) != x.width)
    throw_unsupported(node, str_cat({"reduces from axis ", first_axis,
                                     "; expected axes that span exactly one sample"}));

  TracedValue result = node.op == "ReduceMean" ? reduce_mean(x)
                       : is_in_word_list(node.op, "ReduceMin ReduceMax")
                           ? reduce_extremum(node, materialize(x))
                           : reduce_sum(materialize(x), node.op != "ReduceSum");
  if (node.op == "ReduceL2")
    result = append_formula(node, {result}, [](const auto& sum) { return sqrt(sum[0]); });
  result.layout.shape = infer_reduced_shape(node, x.layout.shape, axes);
  return result;
}

// `x` must be materialized.
inline TracedValue Tracer::reduce_sum(TracedValue x, bool sums_squares) {
  if (sums_squares) x = append_node(x, {MergeOp::product, {x.ir_index, x.ir_index}, x.width});
  return append_node(x, {ReduceSum{}, {x.ir_index}, 1});
}

// Records the operand in mean_of_ or mean_square_of_, for match_decomposed_norm(). If that matches,
// the IR nodes that are appended here remain unused.
inline TracedValue Tracer::reduce_mean(const TracedValue& x) {
  const Node* const origin = x.origin;
  const bool is_square =
      origin != nullptr && find_operand<TracedValue>(*origin, 0) != nullptr &&
      (origin->op == "Mul" ? origin->inputs[0] == origin->inputs[1]
                           : origin->op == "Pow" && get_function(*origin, 1).get_constant() == 2);
  TracedValue source = materialize(is_square ? get_operand<TracedValue>(*origin, 0) : x);
  source.layout = x.layout;
  TracedValue mean = append_unary(reduce_sum(source, is_square),
                                  symbolic::LinearFunction{1 / static_cast<double>(x.width), 0});
  (is_square ? mean_square_of_ : mean_of_)[mean.ir_index] = source.ir_index;
  mean.has_other_uses = true;  // so that ε and the square root extend its function
  return mean;
}

// Halves the width until it is 1. The halves of an odd width overlap.
inline TracedValue Tracer::reduce_extremum(const Node& node, TracedValue x) {
  while (x.width > 1) {
    const Index half = divide_up(x.width, 2);
    x = append_formula(
        node,
        {select_units(x, make_range(0, half)), select_units(x, make_range(x.width - half, half))},
        [&](const auto& parts) {
          return node.op == "ReduceMin" ? minimum(parts[0], parts[1]) : maximum(parts[0], parts[1]);
        });
  }
  return x;
}

}  // namespace ffwd::detail::onnx

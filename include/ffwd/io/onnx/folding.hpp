// Evaluates operators whose operands are all constants, such as those of weight normalization.
#pragma once

#include "ffwd/io/onnx/constants.hpp"

namespace ffwd::detail::onnx {

// The values of `constant`, in row-major order.
inline List<double> read_values(const Node& node, const Constant& constant) {
  if (constant.type == Dtype::other)
    throw_unsupported(node, str_cat({"has a constant of the unsupported data type ",
                                     std::to_underlying(constant.data_type)}));
  List<double> values(static_cast<std::size_t>(constant.count()));
  if (constant.transposed) {
    const Index cols = constant.shape[1];
    constant.read(Block<double>{values.data(), constant.shape[0], cols, cols}, true);
  } else {
    constant.read(0, values.count(), values.data());
  }
  for (const double value : values) {
    if (is_integer(constant.data_type) && std::abs(value) > 0x1p53)
      throw_unsupported(node, str_cat({"has the integer constant ", value, "; the limit is 2^53"}));
  }
  return values;
}

// The index, in a tensor of `shape`, of the element that is broadcast to element `index` of a
// tensor of `result_shape`.
inline Index get_broadcast_source(const Shape& shape, const Shape& result_shape, Index index) {
  Index source = 0;
  for (Index i = 1, stride = 1; i <= shape.count(); stride *= shape[shape.count() - i++]) {
    const Index size = result_shape[result_shape.count() - i];
    if (shape[shape.count() - i] != 1) source += index % size * stride;
    index /= size;
  }
  return source;
}

inline Shape broadcast_shapes(const Node& node, Shape a, Shape b) {
  if (a.count() < b.count()) std::swap(a, b);
  if (a.count() > 8) throw_unsupported(node, "has a rank above the limit of 8");
  for (Index i = 0; i < b.count(); ++i) {
    Index& size = a[a.count() - b.count() + i];
    if (size != 1 && b[i] != 1 && size != b[i])
      throw_unsupported(node,
                        str_cat({"cannot broadcast ", format_shape(b), " and ", format_shape(a)}));
    if (size == 1) size = b[i];
  }
  return a;
}

// Limits the time and memory of constant folding, in proportion to the file size.
inline void Tracer::count_folded_values(Index count) {
  if ((folded_value_count_ += count) > (1 << 20) + 2 * file_.size())
    throw_error({"it computes with ", folded_value_count_,
                 " constant values; the limit is 2^20 plus 2 per byte of the file"});
}

inline Constant Tracer::fold_elementwise(const Node& node,
                                         const symbolic::ElementwiseOperator& op) {
  List<List<double>> values(node.inputs.size());
  Shape shape;
  for (Index i = 0; i < node.inputs.count(); ++i) {
    if (is_omitted_bound(node, i)) continue;
    shape = broadcast_shapes(node, shape, get_constant_operand(node, i).shape);
    count_folded_values(max_index(count_elements(shape), get_constant_operand(node, i).count()));
    values[i] = read_values(node, get_constant_operand(node, i));
  }
  List<const Constant*> constants;
  for (Index i = 0; i < values.count(); ++i) constants.push_back(find_operand<Constant>(node, i));
  List<double> results(static_cast<std::size_t>(count_elements(shape)));
  List<symbolic::Expression> operands(values.size(), symbolic::Expression::unknown());
  for (Index index = 0; index < results.count(); ++index) {
    for (Index i = 0; i < values.count(); ++i) {
      if (constants[i] != nullptr)
        operands[i] = values[i][get_broadcast_source(constants[i]->shape, shape, index)];
    }
    results[index] = op.evaluate_expression(node, operands).symbol.value();
  }
  return convert_constant(
      node, results, shape,
      is_comparison(node) ? DataType::boolean : constants[node.op == "Where" ? 1 : 0]->data_type);
}

inline Constant Tracer::fold_expand(const Node& node, const Shape& requested_shape) {
  const Constant& constant = get_constant_operand(node, 0);
  const Shape shape = broadcast_shapes(node, constant.shape, requested_shape);
  count_folded_values(max_index(count_elements(shape), constant.count()));
  const List<double> values = read_values(node, constant);
  List<double> results(static_cast<std::size_t>(count_elements(shape)));
  for (Index i = 0; i < results.count(); ++i)
    results[i] = values[get_broadcast_source(constant.shape, shape, i)];
  return convert_constant(node, results, shape, constant.data_type);
}

// `axes` are normalized and distinct.
inline Constant Tracer::fold_reduction(const Node& node, const List<Index>& axes) {
  const Constant& constant = get_constant_operand(node, 0);
  if (constant.count() == 0) throw_unsupported(node, "reduces an empty constant");
  count_folded_values(constant.count());
  Shape kept_shape = constant.shape;
  for (const Index axis : axes) kept_shape[axis] = 1;
  const List<double> values = read_values(node, constant);
  const double sign = node.op == "ReduceMin" ? -1 : 1;
  const bool is_extremum = is_in_word_list(node.op, "ReduceMin ReduceMax");
  const bool sums_squares = is_in_word_list(node.op, "ReduceL2 ReduceSumSquare");
  List<double> results(static_cast<std::size_t>(count_elements(kept_shape)),
                       is_extremum ? -sign * std::numeric_limits<double>::infinity() : 0);
  for (Index i = 0; i < values.count(); ++i) {
    double& result = results[get_broadcast_source(kept_shape, constant.shape, i)];
    result = is_extremum ? sign * ffwd::maximum(sign * result, sign * values[i])
                         : result + values[i] * (sums_squares ? values[i] : 1);
  }
  const Index term_count = values.count() / results.count();
  for (double& result : results) {
    if (node.op == "ReduceL2") result = std::sqrt(result);
    if (node.op == "ReduceMean") result /= static_cast<double>(term_count);
  }
  return convert_constant(node, results, infer_reduced_shape(node, constant.shape, axes),
                          constant.data_type);
}

}  // namespace ffwd::detail::onnx

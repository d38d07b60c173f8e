// Operators that produce constants, mostly to compute a shape for Reshape.
#pragma once

#include <cstdint>
#include <limits>

#include "ffwd/io/onnx/tracer.hpp"

namespace ffwd::detail::onnx {

inline constexpr Index max_integer_count = 64;

// Reads a list of integers from input `i`, or from `attribute`, where earlier opsets store it.
inline IntegerList Tracer::get_integers(const Node& node, Index i,
                                        std::string_view attribute) const {
  if (!node.has_input(i)) return {node.get_attribute(attribute).integers};
  if (node.attributes.contains(attribute))
    throw_unsupported(node,
                      str_cat({"has '", attribute, "' both as an attribute and as an input"}));
  const Constant& constant = get_operand<Constant>(node, i);
  if (!is_integer(constant.data_type) || constant.count() > max_integer_count ||
      constant.shape.count() > 1) {
    throw_unsupported(node,
                      str_cat({"requires a list of at most ", max_integer_count, " integers"}));
  }
  List<Index> values(static_cast<std::size_t>(constant.count()));
  constant.read(0, values.count(), values.data());
  return {values, constant.batch_size_index};
}

inline Constant Tracer::make_shape_constant(const IntegerList& integers, Shape shape) {
  Constant constant = make_constant(integers.values, std::move(shape), DataType::i64);
  constant.batch_size_index = integers.batch_size_index;
  return constant;
}

// Converts `values` to `type`: rounds them to float, or truncates them to integers.
inline Constant Tracer::convert_constant(const Node& node, const List<double>& values, Shape shape,
                                         DataType type) {
  if (!is_integer(type)) {
    List<double> rounded = values;
    for (double& value : rounded) value = type == DataType::f64 ? value : static_cast<float>(value);
    return make_constant(rounded, std::move(shape), type);
  }
  List<Index> truncated;
  for (const double value : values) {
    if (!is_finite(value) || std::abs(value) > (std::numeric_limits<std::int32_t>::max)())
      throw_unsupported(
          node, str_cat({"produces the integer ", value, ", which is outside the range of int32"}));
    truncated.push_back(static_cast<Index>(value));
  }
  return make_constant(truncated, std::move(shape), type);
}

inline Constant Tracer::cast_constant(const Node& node, DataType type) {
  Constant constant =
      is_integer(type) ? get_operand<Constant>(node, 0) : get_constant_operand(node, 0);
  const bool is_to_float = type == DataType::f32 || type == DataType::f64;
  const bool is_small = constant.count() <= max_integer_count;
  if (constant.type == Dtype::other || !(is_to_float || (is_integer(type) && is_small)))
    throw_unsupported(
        node, str_cat({"casts a constant from data type ", std::to_underlying(constant.data_type),
                       " to ", std::to_underlying(type), ", which is not supported"}));
  if (is_small) {  // Larger tensors are not copied. They are rounded when the network is built.
    List<double> values(static_cast<std::size_t>(constant.count()));
    constant.read(0, values.count(), values.data());
    static_cast<Tensor&>(constant) = convert_constant(node, values, constant.shape, type);
  }
  constant.data_type = type;
  return constant;
}

inline Constant Tracer::concatenate_constants(const Node& node) {
  if (node.inputs.count() > 8)
    throw_unsupported(
        node, str_cat({"concatenates ", node.inputs.count(), " constants; the limit is 8"}));
  normalize_axis(node, node.get_integer("axis", 0), 1);
  IntegerList list;
  for (Index i = 0; i < node.inputs.count(); ++i) {
    const IntegerList part = get_integers(node, i);
    if (part.batch_size_index >= 0 && list.batch_size_index >= 0)
      throw_unsupported(node, "uses the batch size twice");
    if (part.batch_size_index >= 0)
      list.batch_size_index = list.values.count() + part.batch_size_index;
    list.values.append_range(part.values);
  }
  return make_shape_constant(list, {list.values.count()});
}

inline Tracer::Value Tracer::trace_constant(const Node& node) {
  if (node.attributes.size() != 1)
    throw_unsupported(node,
                      str_cat({"has ", node.attributes.size(), " value attributes; expected 1"}));
  const Attribute& value = node.attributes.begin()->second;
  switch (value.type) {
    case AttributeType::real: return make_constant(value.numbers, {}, DataType::f32);
    case AttributeType::integer: return make_constant(value.integers, {}, DataType::i64);
    case AttributeType::reals:
      return make_constant(value.numbers, {value.numbers.count()}, DataType::f32);
    case AttributeType::integers:
      return make_constant(value.integers, {value.integers.count()}, DataType::i64);
    default: return value.tensor;
  }
}

inline Tracer::Value Tracer::trace_shape(const Node& node) {
  const TensorLayout& layout = get_operand<TracedValue>(node, 0).layout;
  check_fixed_rank(node, layout);
  const auto clamp_axis = [rank = layout.rank()](Index axis) {
    return max_index(0, min_index(rank, axis < 0 ? axis + rank : axis));
  };
  const Index first = clamp_axis(node.get_integer("start", 0));
  const Index end = max_index(first, clamp_axis(node.get_integer("end", layout.rank())));
  IntegerList part{{layout.shape.begin() + first, layout.shape.begin() + end}};
  if (layout.batch_axis >= first && layout.batch_axis < end)
    part.batch_size_index = layout.batch_axis - first;
  return make_shape_constant(part, {end - first});
}

inline Constant Tracer::gather_integers(const Node& node, const List<Index>& indices,
                                        const Shape& shape) {
  const IntegerList list = get_integers(node, 0);
  if (indices.count() > max_integer_count)
    throw_unsupported(node,
                      str_cat({"requires a list of at most ", max_integer_count, " integers"}));
  IntegerList gathered;
  for (const Index index : indices) {
    const Index source_index = normalize_axis(node, index, list.values.count());
    if (source_index == list.batch_size_index && gathered.batch_size_index >= 0)
      throw_unsupported(node, "uses the batch size twice");
    if (source_index == list.batch_size_index) gathered.batch_size_index = gathered.values.count();
    gathered.values.push_back(list.values[source_index]);
  }
  return make_shape_constant(gathered, shape);
}

inline Tracer::Value Tracer::trace_transpose(const Node& node) {
  const List<Index>& order = node.get_attribute("perm").integers;
  if (find_operand<TracedValue>(node, 0) != nullptr) {
    TracedValue traced = get_operand<TracedValue>(node, 0);
    traced.layout = infer_transpose(node, traced.layout, order);
    return traced;
  }
  Constant matrix = get_constant_operand(node, 0);
  if (matrix.shape.count() != 2 || !(order.empty() || order == List<Index>{1, 0}))
    throw_unsupported(node, "permutes a constant; only the transpose of a matrix is supported");
  std::swap(matrix.shape[0], matrix.shape[1]);
  matrix.transposed = !matrix.transposed;
  return matrix;
}

}  // namespace ffwd::detail::onnx

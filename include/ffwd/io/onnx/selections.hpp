// Operators that select features of a sample: Gather, Slice and Split.
#pragma once

#include <algorithm>

#include "ffwd/io/onnx/constants.hpp"

namespace ffwd::detail::onnx {

// `traced` must be materialized. The caller sets the layout of the result.
inline TracedValue Tracer::select_units(const TracedValue& traced, List<Index> units) {
  const Index width = units.count();
  if (width == ir_nodes_[traced.ir_index].width && units == make_range(0, width))
    return {traced.ir_index, traced.layout, width, traced.data_type};
  return append_node(traced, {Select{std::move(units)}, {traced.ir_index}, width});
}

// Gathers `indices` along `axis` of the first input of `node`. `shape` replaces that axis.
inline TracedValue Tracer::gather_along_axis(const Node& node, Index axis,
                                             const List<Index>& indices, const Shape& shape) {
  const TracedValue traced = materialize(get_operand<TracedValue>(node, 0));
  const TensorLayout& input_layout = traced.layout;
  check_fixed_rank(node, input_layout);
  const Index span = input_layout.count_values(axis, input_layout.rank());
  if (axis <= input_layout.batch_axis || traced.width % span != 0)
    throw_unsupported(node, "indexes the batch axis");
  const Index inner = span / input_layout.shape[axis];
  if (indices.empty() || traced.width / input_layout.shape[axis] * indices.count() > max_width ||
      input_layout.rank() + shape.count() > 9)
    throw_unsupported(
        node, str_cat({"has ", indices.count(), " indices; expected a result of 1 to ", max_width,
                       " values and a rank of at most 8"}));
  List<Index> units;
  for (Index start = 0; start < traced.width; start += span) {
    for (const Index index : indices) {
      const List<Index> unit_range =
          make_range(start + normalize_axis(node, index, input_layout.shape[axis]) * inner, inner);
      units.append_range(unit_range);
    }
  }
  TracedValue result = select_units(traced, std::move(units));
  Shape& sizes = result.layout.shape;
  sizes.insert(sizes.erase(sizes.begin() + axis), shape.begin(), shape.end());
  return result;
}

inline Tracer::Value Tracer::trace_gather(const Node& node) {
  if (node.op == "Gather" && find_operand<TracedValue>(node, 1) != nullptr)
    return trace_embedding(node);
  const Constant& argument = get_constant_operand(node, 1);
  if (!is_integer(argument.data_type) || argument.transposed || argument.count() > max_width)
    throw_unsupported(node, str_cat({"requires at most ", max_width, " integer indices"}));
  List<Index> indices(static_cast<std::size_t>(argument.count()));
  argument.read(0, indices.count(), indices.data());
  const TracedValue* const traced = find_operand<TracedValue>(node, 0);
  const Index axis = normalize_axis(node, node.op == "Gather" ? node.get_integer("axis", 0) : -1,
                                    traced == nullptr ? 1 : traced->layout.rank());
  if (traced == nullptr) return gather_integers(node, indices, argument.shape);
  if (node.op == "Gather") return gather_along_axis(node, axis, indices, argument.shape);
  // ArrayFeatureExtractor outputs a matrix, even for a vector.
  TracedValue columns = gather_along_axis(node, axis, indices, {indices.count()});
  columns.layout = columns.layout.with_rank(2);
  return columns;
}

// The indices of the Python slice start:end:step.
inline List<Index> get_slice_indices(const Node& node, Index start, Index end, Index step,
                                     Index size) {
  if (step == 0) throw_unsupported(node, "has a step of 0");
  const auto clamp_index = [&](Index index, Index lowest) {
    return max_index(lowest,
                     min_index(index < 0 ? index + size : index, step > 0 ? size : size - 1));
  };
  end = clamp_index(end, step > 0 ? 0 : -1);
  List<Index> indices;
  for (Index index = clamp_index(start, 0); size > 0 && (step > 0 ? index < end : index > end);
       index += max_index(-size, min_index(step, size)))
    indices.push_back(index);
  return indices;
}

inline Tracer::Value Tracer::trace_slice(const Node& node) {
  const auto get_list = [&](Index i, std::string_view attribute) {
    const IntegerList argument = get_integers(node, i, attribute);
    if (argument.batch_size_index >= 0) throw_unsupported(node, "uses the batch size as a value");
    return argument.values;
  };
  const List<Index> starts = get_list(1, "starts");
  const List<Index> ends = get_list(2, "ends");
  List<Index> axes = get_list(3, "axes");
  List<Index> steps = get_list(4, "");
  if (axes.empty()) axes = make_range(0, starts.count());
  if (steps.empty()) steps.assign(starts.size(), 1);
  if (starts.empty() || ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size())
    throw_unsupported(node, "does not have a start and an end for each axis");

  const TracedValue* const traced = find_operand<TracedValue>(node, 0);
  const TensorLayout layout =
      traced != nullptr ? traced->layout : TensorLayout{{get_integers(node, 0).values.count()}};
  std::optional<Value> result;
  for (Index i = 0; i < axes.count(); ++i) {
    const Index axis = normalize_axis(node, axes[i], layout.rank());
    // A slice covers a dynamic batch only if its end is at least INT32_MAX.
    const Index size =
        axis == layout.batch_axis ? (std::numeric_limits<std::int32_t>::max)() : layout.shape[axis];
    if (starts[i] == 0 && ends[i] >= size && steps[i] == 1) continue;
    if (result || layout.shape[axis] > max_width)
      throw_unsupported(node,
                        str_cat({"slices more than one axis, or an axis longer than ", max_width}));
    const List<Index> indices =
        get_slice_indices(node, starts[i], ends[i], steps[i], layout.shape[axis]);
    result = traced != nullptr ? Value(gather_along_axis(node, axis, indices, {indices.count()}))
                               : gather_integers(node, indices, {indices.count()});
  }
  return result ? *result : trace_identity(node);
}

// Defines all the outputs but the first, which it returns.
inline Tracer::Value Tracer::trace_split(const Node& node) {
  const TensorLayout& layout = get_operand<TracedValue>(node, 0).layout;
  const Index axis = normalize_axis(node, node.get_integer("axis", 0), layout.rank());
  const Index size = layout.shape[axis];
  const IntegerList argument = get_integers(node, 1, "split");
  List<Index> sizes = argument.values;
  const Index equal_size = divide_up(size, node.outputs.count());
  for (Index remaining = size; argument.values.empty() && remaining > 0; remaining -= equal_size)
    sizes.push_back(min_index(equal_size, remaining));
  const auto is_valid_size = [&](Index part) {
    return part > 0 && part <= min_index(size, max_width);
  };
  if (sizes.count() != node.outputs.count() || argument.batch_size_index >= 0 ||
      !std::ranges::all_of(sizes, is_valid_size) ||
      std::ranges::fold_left(sizes, Index{0}, std::plus{}) != size ||
      node.get_integer("num_outputs", sizes.count()) != sizes.count()) {
    throw_unsupported(node, str_cat({"does not partition an axis of size ", size, " into its ",
                                     node.outputs.count(), " outputs"}));
  }
  for (Index i = 1, first = sizes[0]; i < sizes.count(); first += sizes[i++]) {
    if (values_.contains(node.outputs[i])) throw_unsupported(node, "redefines an existing tensor");
    define_tensor(node.outputs[i],
                  gather_along_axis(node, axis, make_range(first, sizes[i]), {sizes[i]}));
  }
  return gather_along_axis(node, axis, make_range(0, sizes[0]), {sizes[0]});
}

}  // namespace ffwd::detail::onnx

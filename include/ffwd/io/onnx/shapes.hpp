// Shape inference for the operators that only rearrange a tensor, and broadcasting.
#pragma once

#include "ffwd/io/onnx/graph.hpp"

namespace ffwd::detail::onnx {

// The shape of a tensor whose samples are contiguous in row-major order.
struct TensorLayout {
  Shape shape;               // a dynamic batch dimension is 1
  Index batch_axis = -1;     // the dynamic batch axis, or -1
  bool is_squeezed = false;  // whether that axis disappears for a batch of 1

  bool operator==(const TensorLayout&) const = default;
  Index rank() const { return shape.count(); }

  // The product of the dimensions in [first, end).
  Index count_values(Index first, Index end) const {
    return count_elements({shape.begin() + first, shape.begin() + end});
  }

  // Prepends axes of size 1 up to rank `min_rank`, as broadcasting does.
  TensorLayout with_rank(Index min_rank) const {
    const Index added = max_index(0, min_rank - rank());
    TensorLayout expanded{shape, batch_axis < 0 ? -1 : batch_axis + added, is_squeezed};
    expanded.shape.insert(expanded.shape.begin(), static_cast<std::size_t>(added), 1);
    return expanded;
  }
};

// A short list of integers, such as a shape or a list of axes.
struct IntegerList {
  List<Index> values;
  Index batch_size_index = -1;  // index of the value that is a multiple of the batch size, or -1
};

inline Index normalize_axis(const Node& node, Index axis, Index rank) {
  if (axis < -rank || axis >= rank)
    throw_unsupported(node, str_cat({"has the axis or index ", axis, "; expected a value in [",
                                     -rank, ", ", rank, ")"}));
  return axis < 0 ? axis + rank : axis;
}

inline void check_fixed_rank(const Node& node, const TensorLayout& layout) {
  if (layout.is_squeezed)
    throw_unsupported(node, "follows a Squeeze without axes, whose rank depends on the batch size");
}

inline TensorLayout infer_flatten(const Node& node, const TensorLayout& input) {
  const Index argument = node.get_integer("axis", 1);
  const Index axis =
      argument == input.rank() ? argument : normalize_axis(node, argument, input.rank());
  TensorLayout layout{{input.count_values(0, axis), input.count_values(axis, input.rank())}};
  if (input.batch_axis >= 0) layout.batch_axis = input.batch_axis < axis ? 0 : 1;
  return layout;
}

// A `target` without a batch dimension is valid only for one sample, so the result has no batch
// axis.
inline TensorLayout infer_reshape(const Node& node, const TensorLayout& input,
                                  const IntegerList& target) {
  TensorLayout layout{target.values, target.batch_size_index};
  Index inferred_axis = -1;
  for (Index i = 0; i < layout.rank(); ++i) {
    if (layout.shape[i] == 0 && i < input.rank() && node.get_integer("allowzero", 0) == 0) {
      layout.shape[i] = input.shape[i];
      if (i == input.batch_axis) layout.batch_axis = i;
    } else if (layout.shape[i] == -1 && inferred_axis < 0) {
      layout.shape[inferred_axis = i] = 1;
    } else if (layout.shape[i] < 0) {
      throw_unsupported(node, str_cat({"has the invalid dimension ", layout.shape[i]}));
    }
  }
  if (inferred_axis >= 0)
    layout.shape[inferred_axis] =
        count_elements(input.shape) / max_index(1, count_elements(layout.shape));
  if (input.batch_axis >= 0 && layout.batch_axis < 0) layout.batch_axis = inferred_axis;
  return layout;
}

inline bool contains_axis(const Node& node, const List<Index>& axes, Index axis, Index rank) {
  return std::ranges::contains(
      axes, axis, [&](Index listed_axis) { return normalize_axis(node, listed_axis, rank); });
}

inline TensorLayout infer_squeeze(const Node& node, const TensorLayout& input,
                                  const List<Index>& axes) {
  TensorLayout layout;
  for (Index i = 0; i < input.rank(); ++i) {
    const bool is_batch = i == input.batch_axis;
    if (axes.empty() ? input.shape[i] == 1 && !is_batch
                     : contains_axis(node, axes, i, input.rank()))
      continue;
    if (is_batch) layout.batch_axis = layout.rank();
    if (is_batch) layout.is_squeezed = axes.empty() && input.shape[i] == 1;
    layout.shape.push_back(input.shape[i]);
  }
  return layout;
}

inline TensorLayout infer_unsqueeze(const Node& node, const TensorLayout& input,
                                    const List<Index>& axes) {
  TensorLayout layout;
  const Index rank = input.rank() + axes.count();
  for (Index i = 0, next = 0; i < rank; ++i) {
    const bool added = contains_axis(node, axes, i, rank);
    if (!added && next == input.rank()) throw_unsupported(node, "names an axis twice");
    if (!added && next == input.batch_axis) layout.batch_axis = i;
    layout.shape.push_back(added ? 1 : input.shape[next++]);
  }
  return layout;
}

// `argument` is Reshape's shape, or the axes of Squeeze or Unsqueeze.
inline TensorLayout infer_layout(const Node& node, const TensorLayout& input,
                                 const IntegerList& argument) {
  if (input.rank() > 8 || argument.values.count() > 8)
    throw_unsupported(node, "has a rank above the limit of 8");
  if (argument.batch_size_index >= 0 && node.op != "Reshape")
    throw_unsupported(node, "uses the batch size as an axis");
  check_fixed_rank(node, input);
  TensorLayout layout = node.op == "Flatten"   ? infer_flatten(node, input)
                        : node.op == "Reshape" ? infer_reshape(node, input, argument)
                        : node.op == "Squeeze" ? infer_squeeze(node, input, argument.values)
                                               : infer_unsqueeze(node, input, argument.values);
  if (count_elements(layout.shape) != count_elements(input.shape))
    throw_unsupported(
        node, str_cat({"changes the number of values from ", count_elements(input.shape), " to ",
                       count_elements(layout.shape)}));
  if (layout.batch_axis > 0 && layout.count_values(0, layout.batch_axis) != 1)
    throw_unsupported(node, "mixes the samples of a batch");
  return layout;
}

// `axes` are normalized and in ascending order.
inline Shape infer_reduced_shape(const Node& node, Shape shape, const List<Index>& axes) {
  for (Index i = axes.count(); i-- > 0;) {
    shape[axes[i]] = 1;
    if (node.get_integer("keepdims", 1) == 0) shape.erase(shape.begin() + axes[i]);
  }
  return shape;
}

// A transpose that moves only axes of size 1 preserves the order of the values.
inline TensorLayout infer_transpose(const Node& node, const TensorLayout& input,
                                    List<Index> order) {
  check_fixed_rank(node, input);
  List<Index> reversed;
  for (Index axis = input.rank(); axis-- > 0;) reversed.push_back(axis);
  if (order.empty()) order = reversed;
  if (!std::ranges::is_permutation(order, reversed))
    throw_unsupported(node, "has a perm that is not a permutation of the axes");
  TensorLayout layout;
  Index last = -1;
  for (const Index axis : order) {
    if (axis == input.batch_axis) layout.batch_axis = layout.rank();
    layout.shape.push_back(input.shape[axis]);
    if ((input.shape[axis] != 1 || axis == input.batch_axis) && std::exchange(last, axis) > axis)
      throw_unsupported(node, "changes the order of the values");
  }
  return layout;
}

// Broadcasts `constant` to the `width` values of one sample in a tensor of shape `shape`.
inline List<double> broadcast(const Node& node, const Constant& constant, const Shape& shape,
                              Index width) {
  List<double> values(static_cast<std::size_t>(width));
  if (!is_floating_point(constant.data_type))
    throw_unsupported(node, "takes a constant that is not floating-point");
  if (constant.transposed && constant.count() > max_index(constant.shape[0], constant.shape[1]))
    throw_unsupported(node, "takes a transposed matrix");
  for (Index i = 0; i < width; ++i) {
    Index offset = 0;
    Index remainder = i;
    Index stride = 1;
    Index period = 1;
    for (Index axis_from_end = 1; axis_from_end <= constant.shape.count(); ++axis_from_end) {
      const Index dimension = constant.shape[constant.shape.count() - axis_from_end];
      const Index size = axis_from_end <= shape.count() ? shape[shape.count() - axis_from_end] : 1;
      period *= size;
      // The constant must be the same for every sample.
      if (dimension != 1 && (dimension != size || width % period != 0))
        throw_unsupported(node, str_cat({"has a constant with a dimension of ", dimension,
                                         ", which does not broadcast to one sample"}));
      if (dimension != 1) offset += remainder % size * stride;
      stride *= dimension;
      remainder /= size;
    }
    constant.read(offset, 1, &values[i]);
  }
  return values;
}

}  // namespace ffwd::detail::onnx

// Operators that merge branches of a graph: elementwise operators, Expand and Concat.
#pragma once

#include "ffwd/io/onnx/folding.hpp"

namespace ffwd::detail::onnx {

// Makes an elementwise node a layer of its own, which reads each operand that is not a scalar
// constant.
inline TracedValue Tracer::lower_elementwise(const Node& node) {
  std::map<Index, TracedValue> branches;  // by operand index
  Index rank = 0;
  Index constant_width = 1;
  for (Index i = 0; i < node.inputs.count(); ++i) {
    if (const TracedValue* const traced = find_operand<TracedValue>(node, i)) {
      branches.emplace(i, materialize(*traced));
      rank = max_index(rank, traced->layout.rank());
    } else if (!is_omitted_bound(node, i)) {
      const Shape& shape = get_constant_operand(node, i).shape;
      rank = max_index(rank, shape.count());
      if (!shape.empty()) constant_width = max_index(constant_width, shape.back());
    }
  }
  TracedValue target = branches.begin()->second;
  for (const auto& [i, branch] : branches) target = branch.width > target.width ? branch : target;
  target.layout = target.layout.with_rank(rank);
  if (target.width == 1 && constant_width > 1)
    target.layout.shape.back() = target.width = min_index(constant_width, max_width);
  // Before opset 7, the slopes ran along axis 1 whatever the rank.
  if (node.op == "PRelu" && file_.opset < 7 && rank > 2 &&
      get_constant_operand(node, 1).count() > 1)
    throw_unsupported(
        node, str_cat({"has an input of rank ", rank, "; before opset 7, at most 2 is supported"}));

  for (auto& [i, branch] : branches) branch = broadcast_branch(node, branch, target);
  List<TracedValue> inputs;
  List<Index> input_indices;
  for (Index i = 0; i < node.inputs.count(); ++i) {
    if (!branches.contains(i) && !is_omitted_bound(node, i) &&
        get_constant_operand(node, i).count() != 1)
      branches.emplace(i, append_fixed_vector(node, i, branches.begin()->second));
    if (!branches.contains(i)) continue;
    inputs.push_back(branches.at(i));
    input_indices.push_back(branches.at(i).ir_index);
  }
  const auto evaluate = [&](const List<symbolic::Expression>& variables) {
    List<symbolic::Expression> operands;
    for (Index i = 0, next = 0; i < node.inputs.count(); ++i)
      operands.push_back(branches.contains(i) ? variables[next++]
                         : is_omitted_bound(node, i)
                             ? symbolic::Expression::unknown()
                             : read_values(node, get_constant_operand(node, i))[0]);
    return symbolic::find_elementwise(node.op)->evaluate_expression(node, operands);
  };
  const bool is_merge = is_in_word_list(node.op, "Add Sum Mul") &&
                        inputs.count() == node.inputs.count() && inputs.count() > 1;
  TracedValue result =
      is_merge ? append_node(target, {node.op == "Mul" ? MergeOp::product : MergeOp::sum,
                                      input_indices, target.width})
               : append_formula(node, inputs, evaluate);
  if (node.op == "Sub" && inputs.count() == 2 && find_operand<TracedValue>(node, 1) != nullptr) {
    const auto mean = mean_of_.find(materialize(get_operand<TracedValue>(node, 1)).ir_index);
    if (mean != mean_of_.end() && mean->second == input_indices[0])
      centered_of_[result.ir_index] = input_indices[0];
  }
  const Index typed_index = node.op == "Where" ? 1 : 0;
  const Constant* const typed_constant = find_operand<Constant>(node, typed_index);
  result.data_type = is_comparison(node) ? DataType::boolean
                     : typed_constant != nullptr
                         ? typed_constant->data_type
                         : get_operand<TracedValue>(node, typed_index).data_type;
  return result;
}

// Constant operand `i` in the shape of `target`, as values that are not trained.
inline TracedValue Tracer::append_fixed_vector(const Node& node, Index i,
                                               const TracedValue& target) {
  const List<double> values =
      broadcast(node, get_constant_operand(node, i), target.layout.shape, target.width);
  Affine affine(target.width);
  for (Index unit = 0; unit < target.width; ++unit) affine.units[unit].offset = values[unit];
  return append_unary(append_formula(node, {target}, [](const auto& /*x*/) { return 0.0; }),
                      std::move(affine));
}

// Constant operand `i` in the shape of `layout`, as a trained vector.
inline TracedValue Tracer::append_parameter(const Node& node, Index i, TensorLayout layout,
                                            Index width) {
  if (width < 1 || width > max_width)
    throw_unsupported(node, str_cat({"has a constant of ", width,
                                     " values per sample; expected 1 to ", max_width}));
  const Constant& constant = get_constant_operand(node, i);
  FreeParameter parameter{broadcast(node, constant, layout.shape, width)};
  return append_node({0, std::move(layout), width, constant.data_type},
                     {std::move(parameter), {}, width});
}

// Broadcasts `traced`, if it has one value per sample, to the shape of `target`.
inline TracedValue Tracer::broadcast_branch(const Node& node, TracedValue traced,
                                            const TracedValue& target) {
  traced.layout = traced.layout.with_rank(target.layout.rank());
  if (traced.width == 1 && target.width > 1 && traced.layout.shape.back() == 1 &&
      traced.layout.batch_axis != traced.layout.rank() - 1) {
    traced = select_units(traced, List<Index>(static_cast<std::size_t>(target.width), 0));
    traced.layout.shape.back() = target.width;
  }
  if (traced.layout != target.layout || traced.width != target.width)
    throw_unsupported(node, str_cat({"merges branches of different shapes, with ", traced.width,
                                     " and ", target.width, " values per sample"}));
  return traced;
}

// A constant that is expanded along the batch axis is a free parameter.
inline Tracer::Value Tracer::trace_expand(const Node& node) {
  const IntegerList requested = get_integers(node, 1);
  const TracedValue* const traced = find_operand<TracedValue>(node, 0);
  TensorLayout layout =
      traced != nullptr ? traced->layout : TensorLayout{get_constant_operand(node, 0).shape};
  check_fixed_rank(node, layout);
  const TensorLayout target =
      TensorLayout{requested.values, requested.batch_size_index}.with_rank(layout.rank());
  layout = layout.with_rank(target.rank());
  const TensorLayout input_layout = layout;
  layout.shape = broadcast_shapes(node, layout.shape, target.shape);
  const Index count = count_elements(layout.shape);
  if (traced == nullptr) {
    const bool is_batch =
        target.batch_axis >= 0 || (layout.rank() > 1 && layout.shape[0] == fixed_batch_size_);
    if (!is_batch) return fold_expand(node, target.shape);
    if (target.batch_axis > 0 || layout.shape[0] != fixed_batch_size_)
      throw_unsupported(node, "has a shape whose first dimension is not the batch size");
    layout.batch_axis = target.batch_axis;
    return append_parameter(node, 0, layout, count / fixed_batch_size_);
  }
  if (target.batch_axis >= 0 && target.batch_axis != layout.batch_axis)
    throw_unsupported(node, "uses the batch size for another axis");
  if (layout == input_layout) {
    TracedValue result = *traced;
    result.layout = layout;
    return result;
  }
  const Index width = count / count_elements(input_layout.shape) * traced->width;
  if (width < 1 || width > max_width)
    throw_unsupported(node,
                      str_cat({"has ", width, " values per sample; expected 1 to ", max_width}));
  return broadcast_branch(node, materialize(*traced), {0, layout, width});
}

inline Tracer::Value Tracer::trace_concat(const Node& node) {
  Index first_traced = 0;
  while (node.op == "Concat" && find_operand<Constant>(node, first_traced) != nullptr)
    ++first_traced;
  if (first_traced == node.inputs.count()) return concatenate_constants(node);
  TensorLayout layout = get_operand<TracedValue>(node, first_traced).layout;
  const Index axis = normalize_axis(node, node.get_integer("axis", 1), layout.rank());
  List<TracedValue> parts;
  List<Index> widths;
  Index size = 0;
  for (Index i = 0; i < node.inputs.count(); ++i) {
    const Constant* const constant = find_operand<Constant>(node, i);
    const TracedValue& part = parts.emplace_back(
        constant == nullptr
            ? get_operand<TracedValue>(node, i)
            : append_parameter(node, i, {constant->shape, layout.batch_axis}, constant->count()));
    check_fixed_rank(node, part.layout);
    if (part.layout.rank() == layout.rank()) layout.shape[axis] = part.layout.shape[axis];
    if (part.layout != layout || axis <= layout.batch_axis ||
        layout.count_values(axis, layout.rank()) != part.width)
      throw_unsupported(node, "does not concatenate along the feature axis");
    size += layout.shape[axis];
    widths.push_back(part.width);
  }
  if (node.op == "FeatureVectorizer" &&
      (node.get_attribute("inputdimensions").integers != widths || layout.rank() != 2))
    throw_unsupported(node, "pads or truncates its inputs");
  std::optional<TracedValue> combined = match_binary_softmax(parts);
  if (!combined) combined = concatenate_values(std::move(parts));
  if (node.op == "FeatureVectorizer") combined->data_type = DataType::f32;
  combined->layout.shape[axis] = size;
  return *combined;
}

// The probabilities of two classes, 1 − p and p, from one sigmoid unit.
inline std::optional<TracedValue> Tracer::match_binary_softmax(const List<TracedValue>& parts) {
  if (parts.count() != 2) return std::nullopt;
  const TracedValue& first = parts[0];
  const TracedValue& second = parts[1];
  const PiecewiseFunction z = PiecewiseFunction::variable();
  const bool complementary = compute_difference(second.function, sigmoid(z)) == 0 &&
                             (compute_difference(first.function, 1 - sigmoid(z)) == 0 ||
                              compute_difference(first.function, sigmoid(-z)) == 0);
  if (!complementary || first.ir_index != second.ir_index || second.width != 1) return std::nullopt;
  return append_node(second, {BinarySoftmax{}, {second.ir_index}, 2});
}

inline TracedValue Tracer::concatenate_values(List<TracedValue> parts) {
  if (parts.count() == 1) return materialize(parts[0]);
  IrNode combined{MergeOp::concatenate, {}, 0};
  for (TracedValue& part : parts) {
    part = materialize(part);
    combined.inputs.push_back(part.ir_index);
    if ((combined.width += part.width) > max_width)
      throw_error({"it has a layer of width ", combined.width, "; the limit is ", max_width});
  }
  const std::optional<TracedValue> input_selection = match_input_selection(parts);
  return input_selection ? *input_selection : append_node(parts[0], std::move(combined));
}

inline std::optional<InputSelection> Tracer::find_input_selection(const TracedValue& traced) const {
  InputSelection selection{make_range(0, traced.width), Affine(traced.width)};
  auto& [units, scaling] = selection;
  for (Index source_index = traced.ir_index, step_count = 0; source_index != 0;
       source_index = ir_nodes_[source_index].inputs[0]) {
    const auto* select = ir_nodes_[source_index].get_if<Select>();
    const auto* affine = ir_nodes_[source_index].get_if<Affine>();
    if ((select == nullptr && affine == nullptr) || ++step_count > 16) return std::nullopt;
    for (Index i = 0; i < traced.width; ++i) {
      if (select != nullptr) units[i] = select->units[units[i]];
      if (affine != nullptr) scaling.units[i] = affine->units[units[i]].compose(scaling.units[i]);
    }
  }
  return selection;
}

// If `parts` are scaled selections of the inputs, reduces their concatenation to one selection and
// one affine node. The selection is omitted if it is the identity.
inline std::optional<TracedValue> Tracer::match_input_selection(const List<TracedValue>& parts) {
  List<Index> units;
  Affine combined(0);
  combined.is_multiplicative = true;
  for (const TracedValue& part : parts) {
    const std::optional<InputSelection> selection = find_input_selection(part);
    if (!selection) return std::nullopt;
    units.append_range(selection->units);
    combined.units.append_range(selection->scaling.units);
  }
  return append_unary(select_units({0, parts[0].layout, 0, parts[0].data_type}, std::move(units)),
                      std::move(combined));
}

}  // namespace ffwd::detail::onnx

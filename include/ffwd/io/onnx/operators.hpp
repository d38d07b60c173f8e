// The tracing rule of each ONNX operator. The semantics are those of ONNX's Operators.md.
#pragma once

#include "ffwd/io/onnx/arithmetic.hpp"
#include "ffwd/io/onnx/branches.hpp"
#include "ffwd/io/onnx/embeddings.hpp"
#include "ffwd/io/onnx/materialization.hpp"
#include "ffwd/io/onnx/norms.hpp"
#include "ffwd/io/onnx/reductions.hpp"
#include "ffwd/io/onnx/selections.hpp"

namespace ffwd::detail::onnx {

inline Tracer::Value Tracer::trace(const Node& node) {
  struct Operator {
    Value (Tracer::*trace)(const Node&);
    Signature signature;
  };
  static constexpr Signature reduction{1, 2, "axes keepdims noop_with_empty_axes"};
  // An attribute is listed if its operator's function reads it, or if it cannot change the values.
  static const std::map<std::string_view, Operator> operators{
      {"Gemm", {&Tracer::trace_gemm, {2, 3, "alpha beta broadcast transA transB"}}},
      {"MatMul", {&Tracer::trace_gemm, {2, 2}}},
      {"BatchNormalization",
       {&Tracer::trace_batch_norm, {5, 5, "epsilon is_test momentum spatial training_mode", 5}}},
      {"Softmax", {&Tracer::trace_softmax, {1, 1, "axis"}}},
      {"LogSoftmax", {&Tracer::trace_softmax, {1, 1, "axis"}}},
      {"Identity", {&Tracer::trace_identity, {}}},
      {"Dropout", {&Tracer::trace_dropout, {1, 3, "is_test ratio seed", 2}}},
      {"Cast", {&Tracer::trace_cast, {1, 1, "round_mode saturate to"}}},
      {"CastLike", {&Tracer::trace_cast, {2, 2, "round_mode saturate"}}},
      {"Flatten", {&Tracer::trace_reshape, {1, 1, "axis"}}},
      {"Reshape", {&Tracer::trace_reshape, {1, 2, "allowzero shape"}}},
      {"Squeeze", {&Tracer::trace_reshape, {1, 2, "axes"}}},
      {"Unsqueeze", {&Tracer::trace_reshape, {1, 2, "axes"}}},
      {"Concat", {&Tracer::trace_concat, {1, max_field_count, "axis"}}},
      {"Constant",
       {&Tracer::trace_constant, {0, 0, "value value_float value_floats value_int value_ints"}}},
      {"Shape", {&Tracer::trace_shape, {1, 1, "end start"}}},
      {"Gather", {&Tracer::trace_gather, {2, 2, "axis"}}},
      {"Slice", {&Tracer::trace_slice, {1, 5, "axes ends starts"}}},
      {"Split", {&Tracer::trace_split, {1, 2, "axis num_outputs split", max_field_count}}},
      {"LayerNormalization", {&Tracer::trace_norm, {2, 3, "axis epsilon stash_type", 3}}},
      {"RMSNormalization", {&Tracer::trace_norm, {2, 2, "axis epsilon stash_type"}}},
      {"ReduceL2", {&Tracer::trace_reduction, reduction}},
      {"ReduceMax", {&Tracer::trace_reduction, reduction}},
      {"ReduceMean", {&Tracer::trace_reduction, reduction}},
      {"ReduceMin", {&Tracer::trace_reduction, reduction}},
      {"ReduceSum", {&Tracer::trace_reduction, reduction}},
      {"ReduceSumSquare", {&Tracer::trace_reduction, reduction}},
      {"Expand", {&Tracer::trace_expand, {2, 2}}},
      {"Transpose", {&Tracer::trace_transpose, {1, 1, "perm"}}},
      {"ArgMax", {&Tracer::trace_label, {1, 1, "axis keepdims select_last_index"}}},
      {"ArrayFeatureExtractor", {&Tracer::trace_feature_extractor, {2, 2, "", 1, ml_domain}}},
      {"Binarizer", {&Tracer::trace_label, {1, 1, "threshold", 1, ml_domain}}},
      {"FeatureVectorizer",
       {&Tracer::trace_concat, {1, max_field_count, "inputdimensions", 1, ml_domain}}},
      {"Scaler", {&Tracer::trace_scaler, {1, 1, "offset scale", 1, ml_domain}}},
      {"ZipMap",
       {&Tracer::trace_identity, {1, 1, "classlabels_int64s classlabels_strings", 1, ml_domain}}}};

  if (const symbolic::ElementwiseOperator* const op = symbolic::find_elementwise(node.op)) {
    check_signature(node, op->signature);
    return trace_elementwise(node, *op);
  }
  if (!operators.contains(node.op))
    throw_unsupported(node, "is not supported in a fully connected network");
  check_signature(node, operators.at(node.op).signature);
  return (this->*operators.at(node.op).trace)(node);
}

inline Tracer::Value Tracer::trace_identity(const Node& node) {
  if (find_operand<ClassLabel>(node, 0) != nullptr) return ClassLabel{};
  if (const Constant* const constant = find_operand<Constant>(node, 0)) return *constant;
  return get_operand<TracedValue>(node, 0);
}

// Before opset 7, Dropout and BatchNormalization are in training mode unless `is_test` is set.
inline bool is_legacy_training_mode(const Node& node, Index opset) {
  return node.get_integer("is_test", opset < 7 ? 0 : 1) == 0;
}

inline Tracer::Value Tracer::trace_dropout(const Node& node) {
  const std::string_view mode = node.has_input(2) ? get_constant_operand(node, 2).bytes : "";
  if (is_legacy_training_mode(node, file_.opset) || mode.find_first_not_of('\0') != mode.npos)
    throw_unsupported(node, "is in training mode");
  return trace_identity(node);
}

inline Tracer::Value Tracer::trace_cast(const Node& node) {
  if (find_operand<ClassLabel>(node, 0) != nullptr) return ClassLabel{};
  const auto get_data_type = [&](Index i) {
    const Constant* const constant = find_operand<Constant>(node, i);
    return constant != nullptr ? constant->data_type : get_operand<TracedValue>(node, i).data_type;
  };
  const DataType type = node.op == "Cast" ? DataType{node.get_integer("to", 0)} : get_data_type(1);
  if (type == get_data_type(0)) return trace_identity(node);
  if (find_operand<Constant>(node, 0) != nullptr) return cast_constant(node, type);
  const bool is_index = is_integer(type) && !non_index_tensors_.contains(node.outputs[0]);
  if (type != DataType::f32 && type != DataType::f64 && !is_index)
    throw_unsupported(node, str_cat({"converts to data type ", std::to_underlying(type),
                                     "; expected float (1), double (11), or indices for Gather"}));
  TracedValue traced = get_operand<TracedValue>(node, 0);
  traced.data_type = type;
  return traced;
}

inline Tracer::Value Tracer::trace_reshape(const Node& node) {
  if (find_operand<ClassLabel>(node, 0) != nullptr) return ClassLabel{};
  const IntegerList requested = get_integers(node, 1, node.op == "Reshape" ? "shape" : "axes");
  if (find_operand<Constant>(node, 0) != nullptr) {
    Constant constant = get_operand<Constant>(node, 0);
    if (constant.transposed || requested.batch_size_index >= 0)
      throw_unsupported(node,
                        "reshapes a transposed constant, or reshapes a constant by the batch size");
    constant.shape = infer_layout(node, {constant.shape}, requested).shape;
    return constant;
  }
  TracedValue traced = get_operand<TracedValue>(node, 0);
  traced.layout = infer_layout(node, traced.layout, requested);
  return traced;
}

inline Tracer::Value Tracer::trace_gemm(const Node& node) {
  TracedValue traced = materialize(get_float_operand(node, 0));
  const Constant& weights = get_constant_operand(node, 1);
  const bool is_transposed = node.get_integer("transB", 0) != 0;
  check_axis(node, traced, -1);
  const bool is_vector = node.op == "MatMul" && weights.shape.count() == 1;
  if (node.get_integer("transA", 0) != 0 || (weights.shape.count() != 2 && !is_vector) ||
      weights.shape[is_transposed ? 1 : 0] != traced.width ||
      !is_floating_point(weights.data_type) || weights.count() == 0) {
    throw_unsupported(node,
                      str_cat({"does not multiply each sample by a floating-point matrix with ",
                               traced.width, " inputs"}));
  }
  const Index outputs = is_vector ? 1 : weights.shape[is_transposed ? 0 : 1];
  if (outputs > max_width)
    throw_unsupported(node, str_cat({"has ", outputs, " outputs; the limit is ", max_width}));
  traced = append_node(
      traced, {Linear{&weights, is_transposed != weights.transposed, traced.width, outputs},
               {traced.ir_index},
               outputs});
  traced.layout.shape.back() = outputs;
  // If the batch is the last axis, the matrix fits only a batch of one sample.
  if (traced.layout.batch_axis == traced.layout.rank() - 1) traced.layout.batch_axis = -1;
  if (is_vector) traced.layout.shape.pop_back();

  Affine affine(outputs, {.factor = node.get_number("alpha", 1)});
  if (find_operand<TracedValue>(node, 2) != nullptr) {
    const TracedValue product = append_unary(traced, std::move(affine));
    const TracedValue addend =
        append_unary(materialize(get_float_operand(node, 2)),
                     symbolic::LinearFunction{node.get_number("beta", 1), 0});
    return append_node(product,
                       {MergeOp::sum,
                        {product.ir_index, broadcast_branch(node, addend, product).ir_index},
                        outputs});
  }
  if (node.has_input(2)) {
    affine.has_offset = true;
    const List<double> biases =
        broadcast(node, get_constant_operand(node, 2), traced.layout.shape, outputs);
    for (Index i = 0; i < outputs; ++i)
      affine.units[i].offset = node.get_number("beta", 1) * biases[i];
  }
  return append_unary(traced, std::move(affine));
}

inline Tracer::Value Tracer::trace_batch_norm(const Node& node) {
  // Before opset 14, only the outputs for the batch statistics indicate training mode.
  const bool has_statistics_outputs =
      std::any_of(node.outputs.begin() + 1, node.outputs.end(),
                  [](std::string_view name) { return !name.empty(); });
  if (has_statistics_outputs || node.get_integer("training_mode", 0) != 0 ||
      is_legacy_training_mode(node, file_.opset)) {
    throw_unsupported(node, "is in training mode");
  }
  const TracedValue traced = materialize(get_float_operand(node, 0));
  // Old Keras converters transpose a single sample to a column, but still normalize its features.
  if (traced.layout != TensorLayout{{traced.width, 1}}) check_axis(node, traced, 1);
  const auto get_per_unit = [&](Index i) {
    return broadcast(node, get_constant_operand(node, i), {traced.width}, traced.width);
  };
  const List<double> gain = get_per_unit(1);
  const List<double> bias = get_per_unit(2);
  const List<double> mean = get_per_unit(3);
  const List<double> variance = get_per_unit(4);
  const double epsilon = node.get_number("epsilon", 1e-5);
  Affine affine(traced.width);
  affine.has_offset = true;
  for (Index i = 0; i < traced.width; ++i)
    affine.units[i] = {mean[i], std::sqrt(variance[i] + epsilon), gain[i], bias[i]};
  return append_unary(traced, std::move(affine));
}

// Scaler accepts integers too, and always outputs floats.
inline Tracer::Value Tracer::trace_scaler(const Node& node) {
  TracedValue traced = materialize(get_operand<TracedValue>(node, 0));
  check_axis(node, traced, -1);
  const auto get_per_unit = [&](std::string_view name) {
    const List<double>& values = node.get_attribute(name).numbers;
    return broadcast(node, make_constant(values, {values.count()}, DataType::f32), {traced.width},
                     traced.width);
  };
  const List<double> offset = get_per_unit("offset");
  const List<double> scale = get_per_unit("scale");
  Affine affine(traced.width);
  affine.is_multiplicative = true;
  for (Index i = 0; i < traced.width; ++i)
    affine.units[i] = {.center = offset[i], .factor = scale[i]};
  traced.data_type = DataType::f32;
  return append_unary(traced, std::move(affine));
}

inline Tracer::Value Tracer::trace_softmax(const Node& node) {
  const TracedValue traced = materialize(get_float_operand(node, 0));
  const TensorLayout& layout = traced.layout;
  const Index requested = node.get_integer("axis", file_.opset < 13 ? 1 : -1);
  const Index axis = normalize_axis(node, requested, layout.rank());
  if (requested >= 0 && layout.rank() > 2) check_fixed_rank(node, layout);
  if (axis <= layout.batch_axis) throw_unsupported(node, "reduces over the batch axis");
  // Before opset 13, it normalizes over all dimensions from `axis` on.
  if (file_.opset >= 13 || layout.count_values(axis, layout.rank()) != traced.width)
    check_axis(node, traced, axis);
  return append_unary(traced,
                      NamedActivation{node.op == "Softmax" ? Softmax::name : LogSoftmax::name});
}

inline Tracer::Value Tracer::trace_label(const Node& node) {
  // The class names correspond to the outputs only if ArgMax reduces over one sample's outputs.
  if (node.op == "ArgMax")
    check_axis(node, get_operand<TracedValue>(node, 0), node.get_integer("axis", 0));
  return ClassLabel{};
}

inline Tracer::Value Tracer::trace_feature_extractor(const Node& node) {
  if (find_operand<TracedValue>(node, 0) != nullptr) return trace_gather(node);
  if (find_operand<ClassLabel>(node, 1) == nullptr)
    throw_unsupported(node, "has indices that are not class labels");
  if (!class_names_.empty()) throw_unsupported(node, "defines the class names a second time");
  const Constant& classes = get_constant_operand(node, 0);
  List<double> numbers(
      static_cast<std::size_t>(classes.type == Dtype::other ? 0 : classes.count()));
  if (!numbers.empty()) classes.read(0, numbers.count(), numbers.data());
  class_names_.assign(classes.strings.begin(), classes.strings.end());
  for (const double number : numbers) {
    const bool is_integral = std::abs(number) < 1e15 && number == std::floor(number);
    class_names_.push_back(is_integral ? str_cat({static_cast<Index>(number)}) : str_cat({number}));
  }
  return ClassLabel{};
}

}  // namespace ffwd::detail::onnx

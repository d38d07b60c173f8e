// Traces an ONNX graph from its inputs to its outputs, and lowers it to IR nodes.
#pragma once

#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <variant>

#include "ffwd/io/onnx/ir.hpp"
#include "ffwd/io/onnx/patterns.hpp"
#include "ffwd/io/onnx/proto.hpp"
#include "ffwd/io/onnx/shapes.hpp"

namespace ffwd::detail::onnx {

using symbolic::PiecewiseFunction;

// A tensor that depends on the input: an elementwise function of the result of an IR node.
struct TracedValue {
  Index ir_index = 0;
  TensorLayout layout;
  Index width = 0;  // values per sample
  DataType data_type = DataType::f32;
  PiecewiseFunction function = PiecewiseFunction::variable();
  bool has_other_uses = false;   // whether the IR node has other uses
  const Node* origin = nullptr;  // the last operator that extended `function`
  Index operator_count = 0;      // an upper bound of the operators that `function` consists of

  bool is_identity() const {
    return compute_difference(function, PiecewiseFunction::variable()) == 0;
  }
};

// The class that a classifier predicts. It is not part of the imported network.
struct ClassLabel {};

// A vector whose elements are rescaled inputs of the network.
struct InputSelection {
  List<Index> units;
  Affine scaling;
};

inline bool is_comparison(const Node& node) {
  return is_in_word_list(node.op, "Greater Less GreaterOrEqual LessOrEqual Equal");
}

inline bool is_omitted_bound(const Node& node, Index i) {
  return node.op == "Clip" && i > 0 && !node.has_input(i);
}

inline List<Index> make_range(Index first, Index count) {
  List<Index> numbers(static_cast<std::size_t>(count));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

class Tracer {
 public:
  explicit Tracer(File& file) : file_(file) {
    if (file.nodes.size() > max_node_count)
      throw_error({"it has ", file.nodes.size(), " nodes; the limit is ", max_node_count});
    count_uses();
    for (const auto& [name, constant] : file.initializers) define_tensor(name, constant);
    define_inputs();
    for (const Node& node : file.nodes) {
      if (node.outputs.empty() || values_.contains(node.outputs[0]))
        throw_unsupported(node, "has no output, or redefines an existing tensor");
      define_tensor(node.outputs[0], trace(node));
    }
  }

  // Returns the index of the IR node that concatenates `outputs`.
  Index lower_outputs(const List<std::string_view>& outputs) {
    List<TracedValue> traced_values;
    for (const std::string_view name : outputs) {
      const TracedValue* const traced =
          values_.contains(name) ? std::get_if<TracedValue>(&values_.at(name)) : nullptr;
      if (traced == nullptr)
        throw_error({"its output '", to_printable(name), "' is not the output of a layer"});
      traced_values.push_back(*traced);
    }
    return concatenate_values(traced_values).ir_index;
  }

  const List<IrNode>& ir_nodes() const { return ir_nodes_; }
  const std::vector<std::string>& class_names() const { return class_names_; }

 private:
  using Value = std::variant<Constant, TracedValue, ClassLabel>;
  static constexpr std::size_t max_node_count = 50'000;
  static constexpr Index max_width = Index{1} << 22;
  static constexpr Index max_operator_count = 64;  // in one piecewise function
  static constexpr Index max_activation_count = 5'000;

  void count_uses() {
    for (const ValueInfo& output : file_.outputs) non_index_tensors_.insert(output.name);
    for (std::size_t node_index = file_.nodes.size(); node_index-- > 0;) {
      const Node& node = file_.nodes[node_index];
      // Shape and the second input of CastLike read no values.
      const Index value_input_count = node.op == "Shape"      ? 0
                                      : node.op == "CastLike" ? 1
                                                              : node.inputs.count();
      const bool rearranges_indices =
          is_in_word_list(node.op,
                          "Cast Flatten Gather Identity Reshape Slice Squeeze Unsqueeze") &&
          !node.outputs.empty() && !non_index_tensors_.contains(node.outputs[0]);
      for (Index i = 0; i < min_index(value_input_count, node.inputs.count()); ++i) {
        ++use_counts_[node.inputs[i]];
        if (i == 0 ? !rearranges_indices : node.op != "Gather")
          non_index_tensors_.insert(node.inputs[i]);
      }
    }
  }

  void define_tensor(std::string_view name, Value value) {
    if (name.empty()) return;  // an omitted optional tensor
    if (TracedValue* const traced = std::get_if<TracedValue>(&value))
      traced->has_other_uses |= use_counts_[name] > 1;
    values_.emplace(name, std::move(value));
  }

  // The network's input is the concatenation of the graph's inputs.
  void define_inputs() {
    List<TracedValue> traced_values;
    Index total = 0;
    for (const ValueInfo& value_info : file_.inputs) {
      TensorLayout layout{value_info.shape};
      // A vector of dynamic size is a batch only if it holds indices.
      const Index min_batched_rank = non_index_tensors_.contains(value_info.name) ? 2 : 1;
      if (layout.rank() >= min_batched_rank && layout.shape[0] == 0)
        layout.shape[layout.batch_axis = 0] = 1;
      const Index count =
          layout.rank() == 0 || layout.rank() > 8 ? 0 : count_elements(layout.shape);
      const Index width = count == 0 || layout.rank() == 1 ? count : count / layout.shape[0];
      if (width == 0 || (total += width) > max_width)
        throw_error({"its input '", to_printable(value_info.name),
                     "' must have a fixed size of 1 to ", max_width, " values per sample"});
      if (layout.rank() > 1) fixed_batch_size_ = layout.shape[0];
      traced_values.push_back({0, layout, width, value_info.data_type});
    }
    ir_nodes_.push_back({Inputs{}, {}, total});
    for (Index i = 0, first = 0; i < traced_values.count(); first += traced_values[i++].width)
      define_tensor(file_.inputs.data()[i].name,
                    select_units(traced_values[i], make_range(first, traced_values[i].width)));
  }

  template <class Kind>
  const Kind* find_operand(const Node& node, Index i) const {
    return node.has_input(i) && values_.contains(node.inputs[i])
               ? std::get_if<Kind>(&values_.at(node.inputs[i]))
               : nullptr;
  }

  template <class Kind>
  const Kind& get_operand(const Node& node, Index i) const {
    if (const Kind* const found = find_operand<Kind>(node, i)) return *found;
    throw_unsupported(node,
                      std::same_as<Kind, TracedValue>
                          ? str_cat({"requires input ", i, " to depend on the graph's inputs"})
                          : str_cat({"requires input ", i, " to be a constant"}));
  }

  // A traced operand of an arithmetic operator. Integer arithmetic, which rounds and wraps, is
  // rejected.
  const TracedValue& get_float_operand(const Node& node, Index i) const {
    const TracedValue& traced = get_operand<TracedValue>(node, i);
    if (!is_floating_point(traced.data_type))
      throw_unsupported(node, "computes with values that are not floating-point");
    return traced;
  }

  // A constant operand that does not depend on the batch size.
  const Constant& get_constant_operand(const Node& node, Index i) const {
    const Constant& constant = get_operand<Constant>(node, i);
    if (constant.batch_size_index >= 0) throw_unsupported(node, "uses the batch size as a value");
    return constant;
  }

  template <class T>
  Constant make_constant(const List<T>& values, Shape shape, DataType type) {
    std::string bytes(8 * values.size(), '\0');
    for (Index i = 0; i < values.count(); ++i) encode(values[i], bytes.data() + 8 * i);
    return {{std::same_as<T, double> ? Dtype::f64 : Dtype::i64, std::move(shape),
             file_.store(std::move(bytes))},
            type};
  }

  // Appends `ir_node`. The result has the layout of `traced`; the caller updates it if the width
  // changes.
  TracedValue append_node(const TracedValue& traced, IrNode ir_node) {
    if ((total_width_ += ir_node.width) > 2 * max_width + file_.size())
      throw_error({"the sum of its layer widths (", total_width_,
                   ") exceeds the limit of 2^23 plus the file size"});
    ir_nodes_.push_back(std::move(ir_node));
    return {ir_nodes_.count() - 1, traced.layout, ir_nodes_.back().width, traced.data_type};
  }

  TracedValue append_unary(const TracedValue& traced, IrOperation operation) {
    return append_node(traced, {std::move(operation), {traced.ir_index}, traced.width});
  }

  TracedValue append_unary(const TracedValue& traced, symbolic::LinearFunction linear) {
    if (linear == symbolic::LinearFunction{})
      return {traced.ir_index, traced.layout, traced.width, traced.data_type};
    Affine affine(traced.width, {.factor = linear.slope, .offset = linear.offset});
    affine.is_multiplicative = linear.slope != 1;
    return append_unary(traced, std::move(affine));
  }

  // Appends the formula that `evaluate` returns for the expressions of `operands`, which must be
  // materialized and have one width.
  template <class Evaluate>
  TracedValue append_formula(const Node& node, const List<TracedValue>& operands,
                             const Evaluate& evaluate) {
    ElementwiseFormula layer{};
    List<symbolic::Expression> variables;
    List<Index> inputs;
    for (const TracedValue& operand : operands) {
      variables.emplace_back(layer.formula.variable(static_cast<int>(inputs.count())));
      inputs.push_back(operand.ir_index);
    }
    layer.result = symbolic::Expression(evaluate(variables)).symbol.get_node_index(layer.formula);
    for (const Formula::Node& step : layer.formula.nodes) {
      if (step.op == Operation::constant && !is_finite(step.value()))
        throw_unsupported(node, node.op == "Pow"
                                    ? "requires a constant exponent, or a positive constant base"
                                    : "has a constant that is not finite");
    }
    return append_node(operands[0], {std::move(layer), inputs, operands[0].width});
  }

  // Throws unless `axis` spans exactly one sample.
  static void check_axis(const Node& node, const TracedValue& traced, Index axis) {
    const TensorLayout& layout = traced.layout;
    const Index axis_index = normalize_axis(node, axis, layout.rank());
    if (layout.shape[axis_index] != traced.width ||
        layout.count_values(axis_index, layout.rank()) != traced.width)
      throw_unsupported(
          node, str_cat({"has axis ", axis, "; expected an axis that spans exactly one sample"}));
  }

  // In operators.hpp.
  Value trace(const Node& node);
  Value trace_identity(const Node& node);
  Value trace_dropout(const Node& node);
  Value trace_cast(const Node& node);
  Value trace_reshape(const Node& node);
  Value trace_gemm(const Node& node);
  Value trace_batch_norm(const Node& node);
  Value trace_scaler(const Node& node);
  Value trace_softmax(const Node& node);
  Value trace_label(const Node& node);
  Value trace_feature_extractor(const Node& node);

  // In arithmetic.hpp.
  Value trace_elementwise(const Node& node, const symbolic::ElementwiseOperator& op);
  TracedValue rescale(const Node& node, Index traced_index);
  std::optional<TracedValue> find_common_source(const Node& node) const;
  PiecewiseFunction get_function(const Node& node, Index i) const;

  // In folding.hpp.
  void count_folded_values(Index count);
  Constant fold_elementwise(const Node& node, const symbolic::ElementwiseOperator& op);
  Constant fold_expand(const Node& node, const Shape& requested_shape);
  Constant fold_reduction(const Node& node, const List<Index>& axes);

  // In reductions.hpp.
  List<Index> get_reduced_axes(const Node& node, Index rank) const;
  Value trace_reduction(const Node& node);
  TracedValue reduce_sum(TracedValue x, bool sums_squares);
  TracedValue reduce_mean(const TracedValue& x);
  TracedValue reduce_extremum(const Node& node, TracedValue x);

  // In embeddings.hpp.
  TracedValue trace_embedding(const Node& node);

  // In materialization.hpp.
  TracedValue materialize(const TracedValue& traced);
  std::optional<TracedValue> append_match(
      TracedValue traced, const std::optional<symbolic::ActivationMatch>& activation_match);
  std::optional<symbolic::ActivationMatch> find_match(const PiecewiseFunction& function);
  TracedValue decompose(const TracedValue& traced);
  std::map<const Node*, const TracedValue*> collect_operators(const TracedValue& traced) const;
  double extract_factor(TracedValue& traced) const;

  // In branches.hpp.
  TracedValue lower_elementwise(const Node& node);
  TracedValue append_fixed_vector(const Node& node, Index i, const TracedValue& target);
  TracedValue append_parameter(const Node& node, Index i, TensorLayout layout, Index width);
  TracedValue broadcast_branch(const Node& node, TracedValue traced, const TracedValue& target);
  Value trace_expand(const Node& node);
  Value trace_concat(const Node& node);
  std::optional<TracedValue> match_binary_softmax(const List<TracedValue>& parts);
  TracedValue concatenate_values(List<TracedValue> parts);
  std::optional<InputSelection> find_input_selection(const TracedValue& traced) const;
  std::optional<TracedValue> match_input_selection(const List<TracedValue>& parts);

  // In selections.hpp.
  TracedValue select_units(const TracedValue& traced, List<Index> units);
  TracedValue gather_along_axis(const Node& node, Index axis, const List<Index>& indices,
                                const Shape& shape);
  Value trace_gather(const Node& node);
  Value trace_slice(const Node& node);
  Value trace_split(const Node& node);

  // In norms.hpp.
  Value trace_norm(const Node& node);
  std::optional<TracedValue> match_decomposed_norm(const Node& node);

  // In constants.hpp.
  IntegerList get_integers(const Node& node, Index i, std::string_view attribute = "") const;
  Constant make_shape_constant(const IntegerList& integers, Shape shape);
  Constant convert_constant(const Node& node, const List<double>& values, Shape shape,
                            DataType type);
  Constant cast_constant(const Node& node, DataType type);
  Constant concatenate_constants(const Node& node);
  Value trace_constant(const Node& node);
  Value trace_shape(const Node& node);
  Constant gather_integers(const Node& node, const List<Index>& indices, const Shape& shape);
  Value trace_transpose(const Node& node);

  File& file_;
  std::map<std::string_view, Value> values_;
  std::map<std::string_view, Index> use_counts_;  // uses of each tensor's values
  std::set<std::string_view> non_index_tensors_;  // those with a use other than Gather's indices
  Index fixed_batch_size_ = 1;                    // 1 if the batch size is dynamic
  List<IrNode> ir_nodes_;
  std::map<const Node*, Index> materialized_;  // the IR node of each function, by its origin

  // From an IR node to the node whose mean, mean square or centered value it is. These identify a
  // decomposed norm.
  std::map<Index, Index> mean_of_, mean_square_of_, centered_of_;

  std::vector<std::string> class_names_;

  Index activation_count_ = 0;
  Index folded_value_count_ = 0;
  Index total_width_ = 0;  // sum of the widths of all IR nodes
};

}  // namespace ffwd::detail::onnx

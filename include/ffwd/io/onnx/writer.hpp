// Writes a network as an ONNX graph, in IR version 7 and opset 13.
#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <string>

#include "ffwd/io/export.hpp"
#include "ffwd/io/onnx/graph_value.hpp"
#include "ffwd/io/onnx/proto.hpp"
#include "ffwd/network/network.hpp"

namespace ffwd::detail::onnx {

inline constexpr std::string_view class_name_key = "ffwd.class_name.";

// A writer for export_network().
template <class S>
class NetworkWriter {
 public:
  // The shape is [batch, size] if `is_batched`, and otherwise [size] or [].
  struct Value {
    std::string name;
    Index size = 1;
    bool is_batched = true;
  };

  NetworkWriter(protozero::pbf_writer& graph, const Model<S>& model)
      : graph_(graph), model_(model) {
    const Value y = export_network(*this, model, Value{"input", model.inputs()});
    graph_.add_node("Identity", {expand_to_batch(y)}, {}, "output");
    graph_.add_value_info(11, "input", model.inputs());
    graph_.add_value_info(12, "output", model.outputs());
  }

  static Index get_size(const Value& x) { return x.size; }

  Value add_number(double value) { return {graph_.add_scalar(value), 1, false}; }
  Value add_vector(const std::string& /*label*/, const S* values, Index size) {
    const Block<S> row{const_cast<S*>(values), 1, size, size};
    return {graph_.add_constant(row, {size}), size, false};
  }
  Value add_tensor(const ParameterInfo& tensor) {
    return {add_initializer(tensor, {tensor.cols}), tensor.cols, false};
  }

  Value apply(detail::Operation operation, const List<Value>& arguments) {
    Value y{"", 1, false};
    List<GraphValue<S>> operands(3);
    for (Index i = 0; const Value& x : arguments) {
      y = {"", max_index(y.size, x.size), y.is_batched || x.is_batched};
      operands[i++] = {&graph_, x.name};
    }
    y.name = GraphValue<S>::apply(operation, operands[0], operands[1], operands[2]).name;
    return y;
  }

  Value sum(const Value& x) {
    return {graph_.add_node("ReduceSum", {expand_to_batch(x), graph_.add_integers({-1})})};
  }

  Value normalize(const Value& x, bool is_centered, double epsilon) {
    using enum detail::Operation;
    const Value centered = is_centered ? apply(subtract, {x, reduce_mean(x)}) : x;
    const Value variance = reduce_mean(apply(multiply, {centered, centered}));
    return apply(divide, {centered, apply(sqrt, {apply(add, {variance, add_number(epsilon)})})});
  }

  Value concatenate(const List<Value>& parts) {
    std::vector<std::string> names;
    Index size = 0;
    for (const Value& part : parts) {
      names.push_back(expand_to_batch(part));
      size += part.size;
    }
    return {graph_.add_node("Concat", names, {{"axis", Index{1}}}), size};
  }

  Value select(const Value& x, const List<Index>& indices) {
    return {graph_.add_node("Gather", {expand_to_batch(x), graph_.add_integers(indices)},
                            {{"axis", Index{1}}}),
            indices.count()};
  }

  Value multiply_by_weights(const Value& x, const ParameterInfo& matrix,
                            const ParameterInfo* bias) {
    std::vector inputs{expand_to_batch(x), add_initializer(matrix, {matrix.rows, matrix.cols})};
    if (bias != nullptr) inputs.push_back(add_tensor(*bias).name);
    return {graph_.add_node(bias == nullptr ? "MatMul" : "Gemm", inputs), matrix.cols};
  }

  // Gather would wrap a negative index, and Cast would truncate a fraction. So the table gets a
  // last row of NaN, which each invalid index selects.
  Value gather_rows(const Value& indices, const ParameterInfo& table) {
    std::string& padded_table = initializers_[&table];
    if (padded_table.empty()) {
      List<S> values(static_cast<std::size_t>((table.rows + 1) * table.cols),
                     static_cast<S>(make_nan()));
      for (Index row = 0; row < table.rows; ++row)
        std::copy_n(model_.parameters[table].row(row), table.cols, &values[row * table.cols]);
      padded_table = graph_.add_constant(Block<S>{values.data(), 1, values.count(), values.count()},
                                         {table.rows + 1, table.cols});
    }
    const std::string x = expand_to_batch(indices);
    const std::string clipped =
        graph_.add_node("Clip", {graph_.add_node("Cast", {x}, {{"to", GraphWriter<S>::int64_type}}),
                                 graph_.add_integer(0), graph_.add_integer(table.rows - 1)});
    const std::string is_valid = graph_.add_node(
        "Equal", {graph_.add_node("Cast", {clipped}, {{"to", GraphWriter<S>::element_type}}), x});
    const std::string rows =
        graph_.add_node("Where", {is_valid, clipped, graph_.add_integer(table.rows)});
    return {graph_.add_node("Flatten", {graph_.add_node("Gather", {padded_table, rows})}),
            indices.size * table.cols};
  }

  static void begin_layer(Index /*layer_index*/, Index /*array_index*/) {}
  static Value store(const Value& x) { return x; }

  Value activate(const Value& z, const Activation<S>& activation) {
    GraphValue<S> a{&graph_, expand_to_batch(z)};
    visit_for_export(activation, "ONNX", [&]<class F>(const F& f) {
      if constexpr (VectorActivation<F>) {
        a = a.apply_unary(std::same_as<F, Softmax> ? "Softmax" : "LogSoftmax");
      } else {
        a = f.graph(a);
      }
    });
    return {a.name, z.size};
  }

 private:
  // A tensor that several layers share is written once.
  std::string add_initializer(const ParameterInfo& tensor, const std::vector<Index>& shape) {
    std::string& name = initializers_[&tensor];
    if (name.empty()) name = graph_.add_constant(model_.parameters[tensor], shape);
    return name;
  }

  // The name of x with the shape [batch, size].
  std::string expand_to_batch(const Value& x) {
    if (x.is_batched) return x.name;
    const std::string batch_size =
        graph_.add_node("Gather", {graph_.add_node("Shape", {"input"}), graph_.add_integers({0})});
    const std::string shape = graph_.add_node("Concat", {batch_size, graph_.add_integers({x.size})},
                                              {{"axis", Index{0}}});
    return graph_.add_node("Expand", {x.name, shape});
  }

  Value reduce_mean(const Value& x) {
    return {
        graph_.add_node("ReduceMean", {expand_to_batch(x)}, {{"axes", std::vector<Index>{-1}}})};
  }

  GraphWriter<S> graph_;
  const Model<S>& model_;
  std::map<const ParameterInfo*, std::string> initializers_;
};

template <class S>
std::string encode_model(const Network<S>& net) {
  if (Access::model(net).layout().stored_count * Index{sizeof(S)} > max_file_bytes - (1 << 26))
    throw_error({"the network has ", Access::model(net).layout().stored_count * Index{sizeof(S)},
                 " bytes of parameters; an ONNX file is limited to 2 GiB"});
  std::string bytes;
  protozero::pbf_writer model(bytes);
  model.add_int64(1, 7);
  model.add_string(2, "ffwd");
  {
    protozero::pbf_writer graph(model, 7);
    NetworkWriter<S>(graph, make_inference_model(Access::model(net)));
  }
  protozero::pbf_writer(model, 8).add_int64(2, 13);
  const auto add_note = [&](const std::string& key, const std::string& value) {
    protozero::pbf_writer note(model, 14);
    note.add_string(1, key);
    note.add_string(2, value);
  };
  for (const auto& [key, value] : net.notes) add_note(key, value);
  for (std::size_t i = 0; i < net.class_names.size(); ++i)
    add_note(str_cat({class_name_key, i}), net.class_names[i]);
  return bytes;
}

}  // namespace ffwd::detail::onnx

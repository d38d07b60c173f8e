// Calls an exporter for each operation of a network.
//
// A Writer has a type Value, which represents a vector of one sample, and the functions of
// ExportWriter on such values.
#pragma once

#include <algorithm>

#include "ffwd/graph/export_writer.hpp"
#include "ffwd/io/built_ins.hpp"
#include "ffwd/runtime/checks.hpp"
#include "ffwd/runtime/inference_model.hpp"

namespace ffwd::detail {

// Gives the ops handles in place of the writer's own values.
template <class S, class Writer>
class ExportAdapter final : public ExportWriter<S> {
 public:
  using Value = Writer::Value;

  ExportAdapter(Writer& writer, const Model<S>& model) : writer_(writer), model_(model) {}

  Index add(Value value) {
    values_.push_back(std::move(value));
    return values_.count() - 1;
  }
  const Value& operator[](Index handle) const { return values_[handle]; }

  Index number(double value) override { return add(writer_.add_number(value)); }
  Index parameter(const GraphNode<S>& node, Index i) override {
    return add(writer_.add_tensor(model_.layout().tensors[node.parameters[i]]));
  }
  Index apply(Operation operation, Index a, Index b, Index c) override {
    List<Value> arguments;
    for (const Index handle : {a, b, c}) {
      if (handle >= 0) arguments.push_back(values_[handle]);
    }
    return add(writer_.apply(operation, arguments));
  }
  Index activate(Index x, const Activation<S>& activation) override {
    return add(writer_.activate(values_[x], activation));
  }
  Index multiply_by_weights(Index x, const GraphNode<S>& node) override {
    const List<ParameterInfo>& tensors = model_.layout().tensors;
    return add(writer_.multiply_by_weights(
        values_[x], tensors[node.parameters[0]],
        node.parameters.count() > 1 ? &tensors[node.parameters[1]] : nullptr));
  }
  Index sum(Index x) override { return add(writer_.sum(values_[x])); }
  Index gather_rows(Index indices, const GraphNode<S>& node) override {
    return add(writer_.gather_rows(values_[indices], model_.layout().tensors[node.parameters[0]]));
  }
  Index normalize(Index x, bool is_centered, double epsilon) override {
    return add(writer_.normalize(values_[x], is_centered, epsilon));
  }
  Index concatenate(std::span<const Index> handles) override {
    List<Value> parts;
    for (const Index handle : handles) parts.push_back(values_[handle]);
    return add(writer_.concatenate(parts));
  }
  Index select(Index x, const List<Index>& indices) override {
    return add(writer_.select(values_[x], indices));
  }

 private:
  Writer& writer_;
  const Model<S>& model_;
  List<Value> values_;
};

// Before each layer it calls writer.begin_layer(layer_index, array_index), with the index of an
// array that holds no live value, and after it writer.store(value), so that a value with several
// uses is computed once.
template <class Writer, class S, class Value = Writer::Value>
Value export_network(Writer& writer, const Model<S>& model, Value x) {
  const FpTrapGuard<S> fp_trap_guard;
  check_finite_weights(model);
  const Graph<S>& graph = *model.graph;
  const auto add_constants = [&](const ColumnMap<S>& map, std::string_view side) {
    const Value mean = writer.add_vector(str_cat({side, "_mean"}), map.mean(), map.size());
    return std::pair(mean,
                     writer.add_vector(str_cat({side, "_deviation"}), map.deviation(), map.size()));
  };
  List<Index> last_uses;  // for each array, the last layer that reads it
  const auto begin_layer = [&](Index layer, Index value) {
    const Index index =
        std::ranges::find_if(last_uses, [&](Index last_use) { return last_use < layer; }) -
        last_uses.begin();
    if (index == last_uses.count()) last_uses.emplace_back();
    last_uses[index] =
        graph.get_use_count(value) == 0 ? layer : graph.get_last_consumer(value).layer;
    writer.begin_layer(layer, index);
  };
  if (model.input_map) {
    begin_layer(0, 0);
    const auto [mean, deviation] = add_constants(model.input_map, "input");
    x = writer.store(
        writer.apply(Operation::divide, {writer.apply(Operation::subtract, {x, mean}), deviation}));
  }
  ExportAdapter<S, Writer> adapter(writer, model);
  List<Index> handles{adapter.add(std::move(x))};
  for (const GraphNode<S>& node : graph.nodes()) {
    const LayerInfo<S>& layer = graph.layers()[node.layer];
    if (node.index == layer.first_node) begin_layer(layer.index, layer.output_value());
    List<Index> inputs;
    for (const Index value : node.inputs) inputs.push_back(handles[value]);
    Index result = node.op->export_formula(adapter, node, inputs);
    if (Writer::get_size(adapter[result]) < node.size)
      result = adapter.select(result, List<Index>(static_cast<std::size_t>(node.size), 0));
    const bool needs_store =
        node.output() == layer.output_value() && node.output() != graph.output_value();
    handles.push_back(needs_store ? adapter.add(writer.store(adapter[result])) : result);
  }
  if (!model.output_map) return adapter[handles.back()];
  const auto [mean, deviation] = add_constants(model.output_map, "output");
  return writer.apply(
      Operation::add,
      {writer.apply(Operation::multiply, {adapter[handles.back()], deviation}), mean});
}

// Calls visit(policy) with the activation's own type.
template <class S, class Visit>
void visit_for_export(const Activation<S>& activation, std::string_view format,
                      const Visit& visit) {
  if (!activation.is_built_in())
    throw_error({"cannot export the activation '", activation.name(), "' to ", format,
                 ", since it is not built in"});
  visit_built_in(activation.name(), activation.parameters(), visit);
}

}  // namespace ffwd::detail

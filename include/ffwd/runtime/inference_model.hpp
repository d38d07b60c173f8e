// A model without what only training needs. Dropout layers and parameters that only conditions
// read are removed, and each batch norm after a linear dense layer is folded into that layer.
#pragma once

#include "ffwd/core/floating_point_mode.hpp"
#include "ffwd/runtime/model.hpp"

namespace ffwd::detail {

template <class S>
class InferenceModel {
 public:
  // Whether the inference model differs from one with this graph.
  static bool can_simplify(const Graph<S>& graph) {
    for (const LayerInfo<S>& layer : graph.layers()) {
      if (is_removed(graph, layer) || is_folded(graph, layer)) return true;
    }
    return false;
  }

  FFWD_COLD explicit InferenceModel(const Model<S>& source)
      : source_graph_(source.graph), model_(source.inputs(), make_specs()) {
    model_.isa = source.isa;
    update(source);
  }

  const Model<S>& model() const { return model_; }

  // Takes the tensors and the scaling of `source`, and allocates nothing.
  void update(const Model<S>& source) {
    check_source(source);
    const FpTrapGuard<S> fp_trap_guard;
    const Origin* origin = origins_.data();
    for (const LayerInfo<S>& layer : model_.layers()) {
      if (!owns_tensors(*model_.graph, layer)) continue;
      const LayerInfo<S>& original = source.layers()[origin->layer];
      const Index tensor_count = source.graph->get_first_node(original).parameters.count();
      if (origin->norm_layer >= 0) clear(model_.get_tensor(layer, 1));
      for (Index i = 0; i < tensor_count; ++i)
        Elementwise<S>::copy(model_.isa, source.get_tensor(original, i),
                             model_.get_tensor(layer, i));
      if (origin->norm_layer >= 0) {
        const GraphNode<S>& norm =
            source.graph->get_first_node(source.layers()[origin->norm_layer]);
        norm.op->fold_into_dense(norm, source.parameters, model_.get_tensor(layer, 0),
                                 model_.get_tensor(layer, 1).data);
      }
      ++origin;
    }
    static_cast<ModelScaling<S>&>(model_) = source;
  }

 private:
  // Where the tensors of a layer come from.
  struct Origin {
    Index layer;
    Index norm_layer = -1;
  };

  static bool owns_tensors(const Graph<S>& graph, const LayerInfo<S>& layer) {
    return layer.shared_layer < 0 && !graph.get_first_node(layer).parameters.empty();
  }

  static bool is_removed(const Graph<S>& graph, const LayerInfo<S>& layer) {
    return layer.op().name() == "dropout" ||
           (layer.inputs.empty() && graph.get_use_count(layer.output_value()) == 0);
  }

  static bool is_folded(const Graph<S>& graph, const LayerInfo<S>& layer) {
    if (!layer.op().get_traits().uses_batch_statistics || layer.inputs[0] == 0) return false;
    const LayerInfo<S>& producer = graph.layers()[layer.inputs[0] - 1];
    const auto is_shared = [&](const LayerInfo<S>& other) {
      return graph.parameter_layout()
                 ->tensors[graph.get_first_node(other).parameters[0]]
                 .use_count > 1;
    };
    return producer.op().get_traits().is_dense &&
           find_activation(producer)->template is<Identity>() &&
           graph.get_use_count(producer.output_value()) == 1 && !is_shared(producer) &&
           !is_shared(layer);
  }

  FFWD_COLD List<LayerSpec<S>> make_specs() {
    const Graph<S>& graph = *source_graph_;
    List<LayerSpec<S>> specs;
    List<Index> new_indices{0};
    for (const LayerInfo<S>& layer : graph.layers()) {
      if (is_removed(graph, layer) || is_folded(graph, layer)) {
        new_indices.push_back(layer.inputs.empty() ? 0 : new_indices[layer.inputs[0]]);
        continue;
      }
      LayerSpec<S>& spec = specs.emplace_back(layer);
      for (Index& input : spec.inputs) input = new_indices[input];
      if (spec.shared_layer >= 0) spec.shared_layer = new_indices[spec.shared_layer + 1] - 1;
      new_indices.push_back(specs.count());
      if (!owns_tensors(graph, layer)) continue;
      origins_.push_back({layer.index});
      const LayerInfo<S>& consumer =
          graph.layers()[graph.get_last_consumer(layer.output_value()).layer];
      if (!is_folded(graph, consumer) || consumer.inputs[0] != layer.index + 1) continue;
      origins_.back().norm_layer = consumer.index;
      spec.ops[0] = OpFactory<S>::make_dense(layer.size);
    }
    return merge_activations(std::move(specs));
  }

  static bool is_equal_built_in(const Activation<S>& a, const Activation<S>& b) {
    return a.is_built_in() && b.is_built_in() && a.name() == b.name() &&
           a.parameters() == b.parameters();
  }

  void check_source(const Model<S>& source) const {
    if (!source.parameters.has_layout(source_graph_->parameter_layout()))
      throw_error(
          {"the network has a different architecture from the predictor; make a new Predictor"});
    for (const LayerInfo<S>& layer : source.layers()) {
      const Activation<S>* const actual = find_activation(layer);
      const Activation<S>* const expected = find_activation(source_graph_->layers()[layer.index]);
      if (actual != expected && !actual->is_same(*expected) &&
          !is_equal_built_in(*actual, *expected))
        throw_error({"layer ", layer.index, " has the activation ", actual->name(), " in place of ",
                     expected->name(),
                     ", or different activation parameters; make a new Predictor"});
    }
  }

  std::shared_ptr<const Graph<S>> source_graph_;
  List<Origin> origins_;  // for each layer that owns tensors
  Model<S> model_;
};

// What an exporter writes.
template <class S>
Model<S> make_inference_model(const Model<S>& model) {
  return InferenceModel<S>::can_simplify(*model.graph) ? InferenceModel<S>(model).model() : model;
}

}  // namespace ffwd::detail

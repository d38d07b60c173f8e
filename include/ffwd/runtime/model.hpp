// A network's contents: its graph, its parameters, its scaling, and the plans built so far.
#pragma once

#include "ffwd/ops/op_factory.hpp"
#include "ffwd/runtime/plan_cache.hpp"

namespace ffwd::detail {

template <class S>
struct Model : ModelScaling<S> {
  std::shared_ptr<const Graph<S>> graph;
  std::shared_ptr<PlanCache<S>> plans;  // are shared by all models with this graph
  ParameterStore<S> parameters;
  Isa isa = Isa::baseline;

  // All tensors start at zero.
  Model(Index input_size, const List<LayerSpec<S>>& specs);

  // A chain of dense layers, whose `sizes` are those of the input and then of each layer.
  static Model chain(const List<Index>& sizes, const List<Activation<S>>& activations);
  static Model chain(const List<Index>& sizes, const Activation<S>& hidden,
                     const Activation<S>& output);

  // A model that shares the graph and the scaling of `other`, and has no parameters.
  static Model copy_structure(const Model& other) { return Model(other, {}); }

  Model(const Model& other);
  Model(Model&& other) noexcept;
  Model& operator=(const Model& other);
  Model& operator=(Model&& other) noexcept;
  ~Model();

  const ParameterLayout& layout() const { return *parameters.layout(); }
  const List<LayerInfo<S>>& layers() const { return graph->layers(); }
  Index depth() const { return layout().dense_layers.count(); }
  Index inputs() const { return graph->input_size(); }
  Index outputs() const { return graph->output_size(); }
  const Activation<S>& output() const { return graph->output_activation(); }

  // The activation of each layer, with Identity for a layer that has none.
  List<Activation<S>> get_activations() const;

  // Tensor `i` of a layer.
  Block<S> get_tensor(const LayerInfo<S>& layer, Index i) const {
    return parameters[graph->get_first_node(layer).parameters[i]];
  }

  // A plan depends on which scalings there are, and not on their values.
  std::uint32_t get_scaling_key() const {
    return (this->input_map ? 1U : 0U) | (this->output_map ? 2U : 0U);
  }

  // Draws the tensors of the layers from `first_layer` on.
  void initialize(Init init, std::uint64_t seed, Index first_layer = 0);

  // Keeps the parameters at their address.
  void set_activation(Index layer, const Activation<S>& activation);

  // The layers whose dense_index is in [first, end).
  Model slice(Index first, Index end) const;

  // This model followed by one more layer, which is not initialized.
  Model append_layer(LayerSpec<S> spec) const;

  // This model with an initialized parameter that no layer reads. The other tensors keep their
  // names.
  Model add_parameter(OpPointer<S> op) const;

  // The layers from `first` up to `end`, with their inputs counted from the first one's.
  List<LayerSpec<S>> get_specs(Index first, Index end) const;

 private:
  Model(const Model& other, ParameterStore<S> values)
      : ModelScaling<S>(other), graph(other.graph), parameters(std::move(values)), isa(other.isa) {}

  void copy_tensors(const Model& from, Index first, Index end, Index destination = 0);
};

}  // namespace ffwd::detail

#if !defined(FFWD_COMPILED)
#include "ffwd/runtime/model_impl.hpp"
#endif

#pragma once

#include "ffwd/core/floating_point_mode.hpp"
#include "ffwd/runtime/model.hpp"

namespace ffwd::detail {

template <class S>
FFWD_COLD Model<S>::Model(Index input_size, const List<LayerSpec<S>>& specs)
    : graph(new Graph<S>(input_size, specs)),
      plans(new PlanCache<S>),
      parameters(graph->parameter_layout()),
      isa(choose_isa()) {}

template <class S>
FFWD_COLD Model<S> Model<S>::chain(const List<Index>& sizes,
                                   const List<Activation<S>>& activations) {
  List<LayerSpec<S>> specs;
  for (Index l = 0; l + 1 < sizes.count(); ++l)
    specs.push_back(make_dense_layer(l, sizes[l + 1], activations[l]));
  return {sizes.empty() ? 0 : sizes[0], specs};
}

template <class S>
FFWD_COLD Model<S> Model<S>::chain(const List<Index>& sizes, const Activation<S>& hidden,
                                   const Activation<S>& output) {
  List<Activation<S>> activations(static_cast<std::size_t>(max_index(sizes.count() - 1, 1)),
                                  hidden);
  activations.back() = output;
  return chain(sizes, activations);
}

template <class S>
Model<S>::Model(const Model& other) = default;
template <class S>
Model<S>::Model(Model&& other) noexcept = default;
template <class S>
Model<S>& Model<S>::operator=(const Model& other) = default;
template <class S>
Model<S>& Model<S>::operator=(Model&& other) noexcept = default;
template <class S>
FFWD_COLD Model<S>::~Model() = default;

template <class S>
List<Activation<S>> Model<S>::get_activations() const {
  List<Activation<S>> activations;
  activations.reserve(layers().size());
  for (const LayerInfo<S>& layer : layers()) {
    const Activation<S>* const activation = find_activation(layer);
    activations.push_back(activation == nullptr ? Identity{} : *activation);
  }
  return activations;
}

template <class S>
FFWD_COLD void Model<S>::initialize(Init init, std::uint64_t seed, Index first_layer) {
  const FpTrapGuard<S> fp_trap_guard;
  for (Index i = first_layer; i < layers().count(); ++i) {
    const GraphNode<S>& node = graph->get_first_node(layers()[i]);
    if (layers()[i].shared_layer < 0) node.op->initialize(*graph, node, parameters, init, seed);
  }
}

template <class S>
FFWD_COLD void Model<S>::set_activation(Index layer, const Activation<S>& activation) {
  if (layer + 1 == layers().count() && this->output_map && activation.range().is_bounded())
    throw_error({"the targets are scaled, so the output cannot be ", activation.name(),
                 ", which is bounded"});
  List<LayerSpec<S>> specs = get_specs(0, layers().count());
  specs[layer].ops.back() = OpFactory<S>::make_activation(activation);
  std::shared_ptr<const Graph<S>> new_graph(new Graph<S>(inputs(), specs));
  plans.reset(new PlanCache<S>);
  graph = std::move(new_graph);
}

template <class S>
FFWD_COLD List<LayerSpec<S>> Model<S>::get_specs(Index first, Index end) const {
  List<LayerSpec<S>> specs;
  for (Index i = first; i < end; ++i) {
    LayerSpec<S>& spec = specs.emplace_back(layers()[i]);
    bool is_self_contained = spec.shared_layer < 0 || (spec.shared_layer -= first) >= 0;
    for (Index& input : spec.inputs) is_self_contained &= (input -= first) >= 0;
    if (!is_self_contained)
      throw_error({"cannot slice at layer ", layers()[first].dense_index,
                   ", since a later layer reads a value or a tensor from before it"});
  }
  return specs;
}

// Fills this model's layers, from `destination` on, from the layers of `from` in this range.
template <class S>
void Model<S>::copy_tensors(const Model& from, Index first, Index end, Index destination) {
  for (Index i = first; i < end; ++i) {
    for (Index t = 0; t < from.graph->get_first_node(from.layers()[i]).parameters.count(); ++t)
      Elementwise<S>::copy(isa, from.get_tensor(from.layers()[i], t),
                           get_tensor(layers()[i - first + destination], t));
  }
}

template <class S>
Model<S> Model<S>::slice(Index first, Index end) const {
  if (first < 0 || first >= end || end > depth())
    throw_error(
        {"cannot slice layers ", first, " to ", end, "; expected 0 <= first < end <= ", depth()});
  const auto find_start = [&](Index dense_index) {
    Index layer = 0;
    while (layer < layers().count() && layers()[layer].dense_index < dense_index) ++layer;
    return layer;
  };
  const Index first_layer = find_start(first);
  List<LayerSpec<S>> specs = get_specs(first_layer, find_start(end));
  end_in_activation(specs);
  Model part(first_layer == 0 ? inputs() : layers()[first_layer - 1].size, specs);
  part.copy_tensors(*this, first_layer, find_start(end));
  if (first == 0) part.input_map = this->input_map;
  if (end == depth()) part.output_map = this->output_map;
  if (end == depth()) part.target_map = this->target_map;
  return part;
}

template <class S>
Model<S> Model<S>::append_layer(LayerSpec<S> spec) const {
  // An Identity that only ended the list is dropped.
  const bool has_closing_identity =
      layers().back().ops.count() == 1 && output().template is<Identity>();
  const Index kept_count = layers().count() - (has_closing_identity ? 1 : 0);
  List<LayerSpec<S>> specs = get_specs(0, kept_count);
  spec.inputs = {kept_count};
  specs.push_back(std::move(spec));
  Model longer(inputs(), specs);
  longer.copy_tensors(*this, 0, kept_count);
  longer.input_map = this->input_map;
  return longer;
}

template <class S>
Model<S> Model<S>::add_parameter(OpPointer<S> op) const {
  Index index = 0;
  while (layers()[index].inputs.empty()) ++index;
  List<LayerSpec<S>> specs = get_specs(0, layers().count());
  for (LayerSpec<S>& spec : specs) {
    for (Index& input : spec.inputs) input += input > index ? 1 : 0;
    spec.shared_layer += spec.shared_layer >= index ? 1 : 0;
  }
  specs.insert(specs.begin() + index, LayerSpec<S>{{op}, {}});
  Model result(inputs(), specs);
  static_cast<ModelScaling<S>&>(result) = *this;
  result.copy_tensors(*this, 0, index);
  result.copy_tensors(*this, index, layers().count(), index + 1);
  op->initialize(*result.graph, result.graph->nodes()[index], result.parameters, Init::Auto, 0);
  return result;
}

}  // namespace ffwd::detail

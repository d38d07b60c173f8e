// Determines whether the weight matrices of a file are outputs × inputs or inputs × outputs.
#pragma once

#include <map>

#include "ffwd/io/weights/order.hpp"

namespace ffwd::detail {

// The layout that the length of the layer's bias determines, or Auto.
inline MatrixLayout get_layout_from_bias(const ForeignLayer& layer) {
  const List<Index>& shape = layer.weight().shape;
  if (layer.bias() == nullptr || shape[0] == shape[1]) return MatrixLayout::Auto;
  if (layer.bias()->is_vector_of(shape[0])) return MatrixLayout::OutputsByInputs;
  return layer.bias()->is_vector_of(shape[1]) ? MatrixLayout::InputsByOutputs : MatrixLayout::Auto;
}

inline List<ForeignLayer> with_default_layout(List<ForeignLayer> layers, MatrixLayout layout) {
  for (ForeignLayer& layer : layers) {
    if (layer.layout == MatrixLayout::Auto) layer.layout = layout;
  }
  return layers;
}

// Sets the layout of each dense layer: to `requested`, or else from the biases of the layers that
// follow the same naming convention, or else from that convention, or else to the only layout for
// which an order exists.
inline List<ForeignLayer> resolve_layouts(List<ForeignLayer> layers, MatrixLayout requested,
                                          const OrderTarget& target,
                                          const List<LayerSequence>& sequences) {
  std::map<MatrixLayout, MatrixLayout> layouts_from_biases;  // by conventional layout
  for (const ForeignLayer& layer : layers) {
    if (layer.kind == ForeignKind::dense && get_layout_from_bias(layer) != MatrixLayout::Auto)
      layouts_from_biases.emplace(layer.layout, get_layout_from_bias(layer));
  }
  List<ForeignLayer> unresolved;
  for (ForeignLayer& layer : layers) {
    if (layer.kind != ForeignKind::dense) continue;
    if (requested != MatrixLayout::Auto)
      layer.layout = requested;
    else if (layouts_from_biases.contains(layer.layout))
      layer.layout = layouts_from_biases.at(layer.layout);
    if (layer.layout == MatrixLayout::Auto) unresolved.push_back(layer);
  }
  if (unresolved.empty()) return layers;

  List<List<ForeignLayer>> valid_candidates;
  for (const MatrixLayout layout : {MatrixLayout::OutputsByInputs, MatrixLayout::InputsByOutputs}) {
    List<ForeignLayer> candidate = with_default_layout(layers, layout);
    const OrderSearch search(candidate, target, sequences);
    if (!search.orders().empty() || !search.is_complete())
      valid_candidates.push_back(std::move(candidate));
  }
  if (valid_candidates.count() == 1) return valid_candidates[0];
  throw_error(
      {"the shapes and names of ", format_layers(unresolved),
       " do not determine which axis is the inputs; pass .layout = MatrixLayout::OutputsByInputs "
       "if the model computes W x, or .layout = MatrixLayout::InputsByOutputs if it computes x W"});
}

}  // namespace ffwd::detail

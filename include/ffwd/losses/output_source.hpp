// Finds the activation that produces a range of a graph's outputs, before they are concatenated.
#pragma once

#include "ffwd/graph/graph.hpp"
#include "ffwd/ops/activations/activation.hpp"

namespace ffwd::detail {

template <class S>
struct OutputSource {
  const Activation<S>* activation;  // Identity if no single activation produces the range
  Index value;
  Index first_col;  // of the range in `value`
};

// Follows `count` outputs backward through concatenations and Identity activations.
template <class S>
OutputSource<S> find_output_source(const Graph<S>& graph, Index first, Index count) {
  OutputSource<S> source{&graph.output_activation(), graph.output_value(), first};
  while (source.value > 0) {
    const GraphNode<S>& node = graph.nodes()[source.value - 1];
    if (const Activation<S>* const activation = node.op->get_activation()) {
      source.activation = activation;
      if (!activation->template is<Identity>()) break;
    } else if (!node.op->get_traits().is_concatenation) {
      break;
    }
    Index col = source.first_col;
    const Index* input = node.inputs.data();
    while (col >= graph.get_value_size(*input)) col -= graph.get_value_size(*input++);
    if (col + count > graph.get_value_size(*input)) break;
    source = {source.activation, *input, col};
  }
  return source;
}

}  // namespace ffwd::detail

// The planner rule for one sample through a chain of small dense layers: one call runs them all,
// and writes the caller's outputs.
#pragma once

#include "ffwd/runtime/planner.hpp"

namespace ffwd::detail {

template <class S>
FFWD_COLD bool is_small_chain(const Planner<S>& planner) {
  const Graph<S>& graph = planner.graph;
  if (!graph.is_chain() || planner.options.rows > 1 ||
      planner.options.input_layout != InputLayout::Dense)
    return false;
  for (const LayerInfo<S>& layer : graph.layers()) {
    if (!is_small_product(planner, graph.get_first_node(layer))) return false;
  }
  return true;
}

// Packs pass between the layers of a call, so a change of instruction set starts another. So does
// a great depth, since a compiler need not turn a tail call into a jump.
template <class S>
FFWD_COLD void plan_bound_chain(Planner<S>& planner, bool writes_outputs) {
  constexpr Index max_link_count = 32;
  const Graph<S>& graph = planner.graph;
  Slot input = planner.get_value(0);
  List<SampleLink<S>> links;
  for (const LayerInfo<S>& layer : graph.layers()) {
    const GraphNode<S>& node = graph.get_first_node(layer);
    const Isa isa = get_row_isa<S>(planner.isa, node.size);
    const Slot output = planner.allocate(node.size);
    add_sample_links<S>({{},
                         planner.get_parameter(node, 0),
                         planner.get_parameter(node, 1),
                         output,
                         {planner.get_activation(graph.nodes()[node.index + 1]), {}},
                         isa},
                        links);
    const bool is_last = layer.index + 1 == graph.layers().count();
    if (!is_last && links.count() < max_link_count &&
        get_row_isa<S>(planner.isa, graph.layers()[layer.index + 1].size) == isa)
      continue;
    const SampleChain<S> chain{std::exchange(input, output),
                               finish_sample_links(planner, std::exchange(links, {})),
                               is_last && writes_outputs ? output : Slot{}};
    planner.add_kernel({"dense layers", node.size, 0, "bound chain",
                        chain.outputs ? "activations, outputs" : "activations"},
                       1, chain, FFWD_SELECT_KERNEL(S, isa, run_sample_chain<S>));
  }
  planner.set_output(graph.nodes().back(), input);
}

}  // namespace ffwd::detail

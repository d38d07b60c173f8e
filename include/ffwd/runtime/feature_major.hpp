// The planner rule for a batch through a chain of narrow dense layers: the samples are in the
// SIMD lanes and the weights are broadcast, so no lane is padding.
#pragma once

#include "ffwd/kernels/gemm/gemm.hpp"
#include "ffwd/runtime/planner.hpp"

#define FFWD_EACH_ISA "ffwd/runtime/feature_major.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

// Compares the multiply-adds of one pack, per sample, in the two layouts.
template <class S>
FFWD_COLD bool is_feature_major_profitable(const Planner<S>& planner) {
  const Graph<S>& graph = planner.graph;
  const auto lanes = static_cast<double>(get_lane_count<S>(planner.isa));
  if (!graph.is_chain() || planner.options.rows < 32 ||
      planner.options.input_layout != InputLayout::Dense ||
      max_index(graph.max_value_size(), graph.input_size()) > 128)
    return false;
  constexpr double activation_cost = 12;
  constexpr double transposition_cost = 8;
  double sample_major = 0;
  double feature_major =
      transposition_cost * static_cast<double>(graph.input_size() + graph.output_size()) / lanes;
  for (const LayerInfo<S>& layer : graph.layers()) {
    const GraphNode<S>& node = graph.get_first_node(layer);
    const bool is_last = layer.index + 1 == graph.layers().count();
    if (get_prepacked_offset(planner, node) >= 0 ||
        (!is_last && !planner.is_always_elementwise(graph.nodes()[node.index + 1])))
      return false;
    const auto k = static_cast<double>(graph.get_value_size(node.inputs[0]));
    const double packs = static_cast<double>(node.size) / lanes;
    // A panel of one pack is bound by its loads, and so takes half as long again. A few outputs are
    // dot products.
    const bool is_dots =
        select_dense_method<S>(
            planner.isa, {planner.options.rows, node.size, graph.get_value_size(node.inputs[0])}) ==
        GemmMethod::Dots;
    sample_major += (is_dots ? static_cast<double>(node.size) * (k / lanes + 8) - 2
                             : (k + 2) * std::fmax(1.5, std::ceil(packs))) +
                    activation_cost * (is_narrow<S>(node.size) ? packs : std::ceil(packs));
    feature_major += (k + 2 + activation_cost) * packs;
  }
  return feature_major < sample_major;
}

// Plans all but the last activation, which follows in the usual layout. Returns the index of its
// node.
template <class S>
FFWD_COLD Index plan_feature_major_chain(Planner<S>& planner) {
  const Graph<S>& graph = planner.graph;
  const Isa isa = planner.isa;
  const Index padded_rows = round_up(planner.options.rows, 4 * cache_line_elements<S>);
  const auto allocate_transposed = [&](Index features) {
    return planner.pin(
        planner.allocate_matrix(round_up(features, cache_line_elements<S>), padded_rows));
  };
  const auto get_block = [](const Frame<S>& frame, const Slot& slot, Index features) {
    return Block<S>{frame.data(slot), features, frame.rows, slot.stride};
  };
  const auto transpose = FFWD_SELECT_KERNEL(S, isa, transpose<S>);
  const auto multiply = FFWD_SELECT_KERNEL(S, isa, multiply_feature_major<S>);
  const Index max_size = max_index(graph.max_value_size(), graph.input_size());
  const Slot buffers[] = {allocate_transposed(max_size), allocate_transposed(max_size)};

  const Index input_size = graph.input_size();
  const auto transpose_inputs =
      input_size == 1   ? FFWD_SELECT_KERNEL(S, isa, transpose_narrow<S, 1>)
      : input_size == 2 ? FFWD_SELECT_KERNEL(S, isa, transpose_narrow<S, 2>)
      : input_size == 3 ? FFWD_SELECT_KERNEL(S, isa, transpose_narrow<S, 3>)
                        : transpose;
  planner.add_call({"transpose inputs", input_size}, 1,
                   [=, input = planner.get_value(0), to = buffers[0]](Frame<S>& frame,
                                                                      const TaskInfo& /*task*/) {
                     transpose_inputs(frame.view(input), get_block(frame, to, input_size));
                   });
  for (const LayerInfo<S>& layer : graph.layers()) {
    const GraphNode<S>& node = graph.get_first_node(layer);
    const bool is_last = layer.index + 1 == graph.layers().count();
    const Activation<S>* const activation =
        is_last ? nullptr : planner.get_activation(graph.nodes()[node.index + 1]);
    planner.add_call(
        {"dense", node.size, graph.get_value_size(node.inputs[0]), "feature-major",
         is_last ? "" : "activation"},
        1,
        [=, from = buffers[layer.index % 2], to = buffers[1 - layer.index % 2],
         weights = planner.get_parameter(node, 0),
         bias = planner.get_parameter(node, 1)](Frame<S>& frame, const TaskInfo& /*task*/) {
          const Block<S> z = get_block(frame, to, weights.cols);
          multiply({StridedView<S>(frame[weights]).transposed(),
                    get_block(frame, from, weights.rows),
                    {},
                    z,
                    weights.rows},
                   frame[bias].data);
          if (activation != nullptr) activation->apply(isa, z.data, z, nullptr);
        });
  }

  const GraphNode<S>& last = graph.get_first_node(graph.layers().back());
  const Slot transposed = buffers[graph.layers().count() % 2];
  Slot output = last.size == 1 ? transposed : planner.allocate_matrix(padded_rows, last.size);
  if (last.size == 1) {
    output.cols = output.stride = 1;
  } else {
    planner.add_call({"transpose outputs", last.size}, 1,
                     [=](Frame<S>& frame, const TaskInfo& /*task*/) {
                       transpose({frame.data(transposed), transposed.stride}, frame[output]);
                     });
  }
  planner.set_output(last, output);
  planner.end_rule();
  return last.index + 1;
}

}  // namespace ffwd::detail

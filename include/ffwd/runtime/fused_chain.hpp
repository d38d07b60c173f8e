// The gradient of the quadratic loss on a few samples, through a tiny chain of dense layers. A call
// for each op would take longer than its arithmetic, so one kernel runs them all.
#pragma once

#include <optional>

#include "ffwd/losses/cost.hpp"
#include "ffwd/ops/dense/small_rules.hpp"
#include "ffwd/runtime/model.hpp"

namespace ffwd::detail {

inline constexpr Index max_fused_size = 16;  // of a layer, or of the input
inline constexpr Index max_fused_depth = 4;
inline constexpr Index max_fused_rows = 4;

struct FusedLayer {
  Index input_size, size;
  Index padded_size;                                // a whole number of packs
  Index weight_offset, weight_stride, bias_offset;  // in a ParameterStore
  PackActivation activation;                        // without a kernel for Identity
  bool is_dot_product;  // It has padded inputs and a single unit, whose values fill every lane.
  bool is_first, is_last;
};

template <class S>
struct FusedChain {
  // Writes the gradient of the mean loss of the samples from `first` on, whose inputs are dense.
  // Returns that loss, which is not finite if an input, a pre-activation or a target is not, or if
  // a target is outside the output's range.
  using Kernel = S (*)(const FusedChain&, const Batch<S>&, Index first, Index count,
                       const S* parameters, S* gradient);

  FusedLayer layers[max_fused_depth];
  Index output_size;
  S target_low, target_high;  // the range of the output activation
  bool has_bounded_output;
  bool has_one_pack;  // whether every layer fits a pack
  Isa isa;
};

// Copies samples to rows of max_fused_size elements.
template <class S>
FFWD_NOINLINE void copy_fused_rows(Isa isa, const SampleView<S>& samples, Index first, Index count,
                                   S* to) {
  copy_rows<S>(isa, samples.slice_rows(first, count), {to, count, samples.cols, max_fused_size});
}

}  // namespace ffwd::detail

#define FFWD_EACH_ISA "ffwd/runtime/fused_chain.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

// SSE2 has no fused kernels: they would be 3% of the code of every program that trains, and serve
// only processors without AVX2.
template <class S>
constexpr bool can_fuse_on(Isa isa) {
  return serves_narrow_rows<S>(isa) && (!has_simd<S> || FFWD_X86 == 0 || isa != Isa::baseline);
}

template <class S>
using Fused = IsaFilter<S, &can_fuse_on<S>>;

// Empty unless the loss is quadratic, and the graph, which must outlive the result, is a tiny chain
// whose activations accept packs. The result applies no scaling.
template <class S>
FFWD_COLD std::optional<FusedChain<S>> try_fuse_chain(const Graph<S>& graph, const Cost<S>& cost,
                                                      Isa network_isa) {
  const Isa isa = get_row_isa<S>(network_isa, 1);
  if (!can_fuse_on<S>(isa) || !graph.is_chain() || graph.layers().count() > max_fused_depth ||
      max_index(graph.input_size(), graph.max_value_size()) > max_fused_size ||
      !is_quadratic_loss(graph, cost))
    return std::nullopt;
  const Index lanes = get_lane_count<S>(isa);
  const Range range = graph.output_activation().range();
  FusedChain<S> chain{.layers = {},
                      .output_size = graph.output_size(),
                      .target_low = clamp_to_finite<S>(range.low),
                      .target_high = clamp_to_finite<S>(range.high),
                      .has_bounded_output = range.is_bounded(),
                      .has_one_pack = graph.max_value_size() <= lanes,
                      .isa = isa};
  const List<ParameterInfo>& tensors = graph.parameter_layout()->tensors;
  for (const LayerInfo<S>& layer : graph.layers()) {
    const GraphNode<S>& node = graph.get_first_node(layer);
    const ParameterInfo& weights = tensors[node.parameters[0]];
    const Activation<S>& activation = *graph.find_activation(layer.output_value());
    const PackActivation f = activation.get_pack_activation(isa);
    if (f.kernel == nullptr && !activation.template is<Identity>()) return std::nullopt;
    chain.layers[layer.index] = {.input_size = weights.rows,
                                 .size = weights.cols,
                                 .padded_size = round_up(weights.cols, lanes),
                                 .weight_offset = weights.offset,
                                 .weight_stride = weights.stride,
                                 .bias_offset = tensors[node.parameters[1]].offset,
                                 .activation = f,
                                 .is_dot_product = weights.cols == 1 && layer.index > 0,
                                 .is_first = layer.index == 0,
                                 .is_last = layer.index + 1 == graph.layers().count()};
  }
  return chain;
}

// The kernel for at most MaxRows samples.
template <int MaxRows, class S>
FusedChain<S>::Kernel select_fused_kernel(const FusedChain<S>& chain) {
  return chain.has_one_pack
             ? FFWD_SELECT_KERNEL(Fused<S>, chain.isa, compute_fused_gradient<S, MaxRows, true>)
             : FFWD_SELECT_KERNEL(Fused<S>, chain.isa, compute_fused_gradient<S, MaxRows, false>);
}

}  // namespace ffwd::detail

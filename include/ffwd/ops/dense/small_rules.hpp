// Plans the products of a dense layer that are too small for blocking, threads or skipping zeros.
// Each is one kernel that is bound directly to its call.
#pragma once

#include "ffwd/ops/dense/sample_layer.hpp"

namespace ffwd::detail {

struct DenseParameterGradients {
  Slot input;
  Slot grad_output;
  GradientSlot grad_weights;
  GradientSlot grad_bias;
};

}  // namespace ffwd::detail

#define FFWD_EACH_ISA "ffwd/ops/dense/small_kernels.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

// The kernels take one sample at a time, and so load each weight again for each.
template <class S>
FFWD_COLD bool is_small_product(const PlanBuilder<S>& builder, const GraphNode<S>& node) {
  const ParameterInfo& weights = builder.get_tensor(node, 0);
  const Index rows = builder.options.rows;
  const Index pack_count = weights.rows * divide_up(weights.cols, 32 / Index{sizeof(S)});
  return get_prepacked_offset(builder, node) < 0 && !get_input_fusion(builder, node).nonzero_list &&
         (rows == 1 ? weights.rows * weights.cols <= l1_elements<S>
                    : rows <= 8 && rows * pack_count <= 512);
}

// One sample's weight gradient is bound by its stores, which the small kernel makes in order.
template <class S>
bool is_stored_outer_product(const PlanBuilder<S>& builder) {
  return builder.options.rows == 1 && builder.options.update_fusion == UpdateFusion::None;
}

// Several samples share each load of the weights in the register tile.
template <class S>
FFWD_COLD void plan_small_tiles(PlanBuilder<S>& builder, const DenseForward<S>& dense) {
  builder.add_call(
      {"dense", dense.weights.cols, dense.weights.rows, "small tiles", dense.get_fusion_name()}, 1,
      [dense, multiply = FFWD_SELECT_KERNEL(S, dense.isa, multiply_tiles<S>)](
          Frame<S>& frame, const TaskInfo& /*task*/) {
        Prefetcher no_prefetching;
        multiply({frame.view(dense.input),
                  frame[dense.weights],
                  {frame.find_data(dense.bias), 0},
                  frame[dense.output],
                  dense.weights.rows},
                 no_prefetching);
        dense.activate(frame, frame[dense.output]);
      });
}

template <class S>
FFWD_COLD void plan_small_forward(PlanBuilder<S>& builder, DenseForward<S> dense) {
  const Index n = dense.weights.cols;
  const Index k = dense.weights.rows;
  const Isa isa = dense.isa = get_row_isa<S>(builder.isa, n);
  if (builder.options.rows >= 4 && (n > 1 || k < get_lane_count<S>(isa)))
    return plan_small_tiles(builder, dense);
  const CallInfo info{"dense", n, k, "small", dense.get_fusion_name()};
  const bool is_plain_sample = builder.options.rows == 1 && !dense.fused.derivative;
  DenseForward<S> linked = dense;
  if (!is_plain_sample) linked.fused = {};
  List<SampleLink<S>> links;
  add_sample_links(linked, links);
  const SampleLink<S>* const first = finish_sample_links(builder, std::move(links));
  if (is_plain_sample)
    return builder.add_kernel(info, 1, SampleChain<S>{dense.input, first, {}},
                              FFWD_SELECT_KERNEL(S, isa, run_sample_chain<S>));
  builder.add_call(info, 1,
                   [dense, first, multiply = FFWD_SELECT_KERNEL(S, isa, multiply_samples<S>)](
                       Frame<S>& frame, const TaskInfo& /*task*/) {
                     multiply(first, frame, frame.view(dense.input), dense.output.stride);
                     dense.activate(frame, frame[dense.output]);
                   });
}

template <class S>
FFWD_COLD void plan_small_backward(PlanBuilder<S>& builder, const DenseBackward& dense) {
  const Isa isa = get_row_isa<S>(builder.isa, dense.weights.cols);
  const CallInfo info{"dense input gradient", dense.weights.rows, dense.weights.cols, "small",
                      dense.get_fusion_name()};
  if (dense.weights.cols == 1)
    return builder.add_kernel(info, 1, dense,
                              FFWD_SELECT_KERNEL(Narrow<S>, isa, run_dot_backward<S>));
  builder.add_call(info, 1,
                   [dense, multiply = FFWD_SELECT_KERNEL(S, isa, multiply_by_transpose<S>)](
                       Frame<S>& frame, const TaskInfo& /*task*/) {
                     multiply(frame[dense.weights], frame[dense.grad_output],
                              frame.find_data(dense.derivative), frame[dense.grad_input]);
                   });
}

template <class S>
FFWD_COLD void plan_small_parameter_gradients(PlanBuilder<S>& builder, const GraphNode<S>& node,
                                              const GradientSlot& grad_bias) {
  const DenseParameterGradients gradients{builder.get_input(node),
                                          builder.get_output_gradient(node),
                                          builder.get_parameter_gradient(node, 0), grad_bias};
  const Isa isa = get_row_isa<S>(builder.isa, node.size);
  const Index rows = builder.options.rows;
  builder.add_kernel({"dense parameter gradients", node.size, rows, "small"}, 1, gradients,
                     node.size == 1
                         ? FFWD_SELECT_KERNEL(Narrow<S>, isa, run_dot_parameter_gradients<S>)
                     : rows == 1 ? FFWD_SELECT_KERNEL(S, isa, run_small_parameter_gradients<S, 1>)
                                 : FFWD_SELECT_KERNEL(S, isa, run_small_parameter_gradients<S, 4>));
}

}  // namespace ffwd::detail

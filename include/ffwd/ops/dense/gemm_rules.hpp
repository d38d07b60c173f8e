// Plans the products of a dense layer as general GEMMs.
#pragma once

#include "ffwd/kernels/elementwise_kernels.hpp"
#include "ffwd/kernels/gemm/gemm.hpp"
#include "ffwd/ops/dense/input_rules.hpp"
#include "ffwd/ops/dense/operands.hpp"

namespace ffwd::detail {

// A constant product, such as that of Fourier features, is never rounded: a small relative error in
// a large angle is a large error.
template <class S>
FFWD_COLD Gemm<S> plan_gemm(PlanBuilder<S>& builder, const GraphNode<S>& node,
                            const GemmShape& shape, Index max_task_count) {
  const bool is_prepacked = get_prepacked_offset(builder, node) >= 0;
  const bool allows_low_precision =
      node.op->get_traits().is_dense && (is_prepacked || builder.options.prepacked_offsets.empty());
  const Gemm<S> gemm(
      builder.isa, shape,
      {max_task_count, allows_low_precision ? builder.options.low_precision : nullptr,
       is_prepacked});
  builder.reserve_scratch(gemm.scratch_size());
  if (gemm.is_low_precision()) builder.low_precision_layers.push_back(node.layer);
  return gemm;
}

// to = initial + the sum of the rows of `from`, as a product with ones.
template <class S>
struct RowSum {
  Gemm<S> gemm;

  FFWD_COLD RowSum(PlanBuilder<S>& builder, Index cols)
      : gemm(builder.isa, {1, cols, builder.options.rows, OperandLayout::Constant}) {
    builder.reserve_scratch(gemm.scratch_size());
  }

  FFWD_NOINLINE void operator()(Frame<S>& frame, const Block<S>& from, const Block<S>& to,
                                bool accumulates) const {
    static constexpr S one = 1;
    gemm.run({{&one, 0, 0}, from, accumulates ? to : StridedView<S>(), to, from.rows}, 0,
             *frame.scratch, ignore_tile);
  }
};

// The gradient of a tensor that is added to each sample.
template <class S>
FFWD_COLD void plan_row_sum(PlanBuilder<S>& builder, const Slot& from, const GradientSlot& to) {
  builder.add_call(
      {"sum rows", from.cols, builder.options.rows}, 1,
      [from, to, sum = RowSum<S>(builder, from.cols)](Frame<S>& frame, const TaskInfo& /*task*/) {
        sum(frame, frame[from], to.get_block(frame), to.accumulates(frame));
      });
}

// The bias under deferred centering: b + W d, where d is the extra sample. Returns its slot.
template <class S>
FFWD_COLD Slot plan_centered_bias(PlanBuilder<S>& builder, const DenseForward<S>& dense) {
  const Slot bias = builder.allocate_matrix(1, dense.weights.cols);
  const Gemm<S> gemm(builder.isa, {1, dense.weights.cols, dense.weights.rows});
  builder.reserve_scratch(gemm.scratch_size());
  builder.add_call({"center bias", dense.weights.cols, dense.weights.rows}, 1,
                   [=](Frame<S>& frame, const TaskInfo& /*task*/) {
                     gemm.run({frame.view(dense.input).from(frame.rows),
                               frame[dense.weights],
                               {frame.find_data(dense.bias), 0},
                               frame[bias].slice_rows(0, 1),
                               dense.weights.rows},
                              0, *frame.scratch, ignore_tile);
                   });
  return bias;
}

// With split-K, each task multiplies a range of the inputs into a partial sum. A thread then
// copies, reads and later updates the same rows of the weights.
template <class S>
FFWD_COLD void plan_gemm_forward(PlanBuilder<S>& builder, const GraphNode<S>& node,
                                 const DenseForward<S>& dense) {
  const InputFusion fusion = get_input_fusion(builder, node);
  const Index count = fusion.k_partition_count;
  const Index rows = builder.options.rows;
  const Index k = dense.weights.rows;
  const Slot centered_bias = fusion.defers_centering ? plan_centered_bias(builder, dense) : Slot{};
  const Slot partial_sums =
      count > 1 ? builder.allocate_matrix(round_up(rows, row_alignment) * (count - 1), node.size)
                : Slot{};
  const Index partial_stride = round_up(rows, row_alignment) * partial_sums.stride;
  const Index prepacked_offset = get_prepacked_offset(builder, node);
  const Gemm<S> gemm = plan_gemm(
      builder, node, {rows, node.size, count > 1 ? min_index(k, k / count + 2 * row_alignment) : k},
      count > 1 ? 1 : builder.options.max_task_count);
  const NonzeroLists<S> lists{fusion.nonzero_list, fusion.nonzero_block_size};
  const auto multiply = [=](Frame<S>& frame, const TaskInfo& task) {
    if (lists.slot && frame.has_nonzero_list)
      return task.index == 0 ? lists.multiply(frame, dense) : void();
    const auto activate = [&](const Block<S>& tile, Index /*row*/, Index /*col*/) {
      if (count == 1) dense.activate(frame, tile);
    };
    for (Index i = count > 1 ? task.begin(count, 1) : 0; i < (count > 1 ? task.end(count, 1) : 1);
         ++i) {
      const Index first = WorkPartition{i, count}.begin(k, row_alignment);
      GemmParams<S> p{frame.view(dense.input).from(0, first),
                      frame[dense.weights].slice_rows(first, 0),
                      {centered_bias ? frame.data(centered_bias) : frame.find_data(dense.bias), 0},
                      frame[dense.output],
                      WorkPartition{i, count}.end(k, row_alignment) - first};
      if (i > 0) {
        p.initial = {};
        p.c.data = frame.data(partial_sums) + (i - 1) * partial_stride;
      }
      gemm.run(p, task.index, frame.scratch[task.thread_index], activate,
               prepacked_offset < 0 ? nullptr : frame.prepacked_weights + prepacked_offset);
    }
  };
  builder.add_call({count > 1 ? "dense, split-K" : "dense", node.size, k, gemm.get_method_name(),
                    count > 1 ? "" : dense.get_fusion_name()},
                   count > 1 ? min_index(count, builder.options.max_task_count) : gemm.task_count(),
                   multiply);
  if (count == 1) return;
  builder.add_call({"add partial sums", node.size, 0, "", dense.get_fusion_name()}, 1,
                   [=](Frame<S>& frame, const TaskInfo& /*task*/) {
                     if (frame.has_nonzero_list) return;
                     const Block<S> z = frame[dense.output];
                     for (Index i = 1; i < count; ++i)
                       Elementwise<S>::add(
                           dense.isa, z,
                           {frame.data(partial_sums) + (i - 1) * partial_stride, z.stride}, z);
                     dense.activate(frame, z);
                   });
}

template <class S>
FFWD_COLD void plan_gemm_backward(PlanBuilder<S>& builder, const GraphNode<S>& node,
                                  const DenseBackward& dense) {
  const Gemm<S> gemm = plan_gemm(builder, node,
                                 {builder.options.rows, dense.weights.rows, node.size,
                                  OperandLayout::RowMajor, OperandLayout::ColumnMajor},
                                 builder.options.max_task_count);
  const auto multiply =
      FFWD_SELECT_KERNEL(S, builder.isa, apply_binary<S, BinaryOperation::Multiply>);
  builder.add_call({"dense input gradient", dense.weights.rows, node.size, gemm.get_method_name(),
                    dense.get_fusion_name()},
                   gemm.task_count(), [=](Frame<S>& frame, const TaskInfo& task) {
                     gemm.run({frame[dense.grad_output],
                               StridedView<S>(frame[dense.weights]).transposed(),
                               {},
                               frame[dense.grad_input],
                               dense.weights.cols},
                              task.index, frame.scratch[task.thread_index],
                              [&](const Block<S>& tile, Index row, Index col) {
                                if (dense.derivative)
                                  multiply(tile, frame[dense.derivative].slice(row, col, 0, 0),
                                           tile);
                              });
                   });
}

// With few samples, plain SGD subtracts their outer products from the weights directly, which is
// faster than forming the gradient. Returns false if a value is so large that that could overflow.
template <class S>
FFWD_NOINLINE bool try_direct_sgd(Isa isa, const RowGatherView<S>& inputs, const Block<S>& delta,
                                  const Block<S>& weights, double learning_rate,
                                  const TaskInfo& task) {
  const auto all_within = FFWD_SELECT_KERNEL(S, isa, all_within<S>);
  const S limit = get_max_safe_gradient<S>(learning_rate);
  if (!all_within(inputs, -max_safe_magnitude<S>, max_safe_magnitude<S>) ||
      !all_within(delta, -limit, limit))
    return false;
  const Index first = task.begin(weights.rows, row_alignment);
  FFWD_SELECT_KERNEL(S, isa, scatter_dense<S>)(
      inputs.matrix.from(0, first), static_cast<S>(-learning_rate), delta,
      weights.slice_rows(first, task.end(weights.rows, row_alignment) - first));
  return true;
}

template <class S>
FFWD_COLD void plan_gemm_weight_gradient(PlanBuilder<S>& builder, const GraphNode<S>& node) {
  const InputFusion fusion = get_input_fusion(builder, node);
  const Index extra_rows = fusion.defers_centering ? 1 : 0;
  const Index rows = builder.options.rows + extra_rows;
  const Slot input = builder.get_input(node);
  const Slot grad_output = builder.get_output_gradient(node);
  const TensorSlot weights = builder.get_parameter(node, 0);
  if (fusion.defers_centering) {  // The extra sample's δ is the sum of the others'.
    builder.add_call(
        {"sum rows", node.size, builder.options.rows}, 1,
        [=, sum = RowSum<S>(builder, node.size)](Frame<S>& frame, const TaskInfo& /*task*/) {
          sum(frame, frame[grad_output], frame[grad_output].slice_rows(frame.rows, 1), false);
        });
  }
  const bool is_fused = builder.can_fuse_update(node, 0);
  const GradientSlot stored = is_fused ? GradientSlot{} : builder.get_parameter_gradient(node, 0);
  const bool tries_direct_sgd = is_fused &&
                                builder.options.update_fusion == UpdateFusion::PlainSgd &&
                                rows <= 8 && !is_narrow<S>(node.size) && weights.rows >= 4 * rows;
  Gemm<S> gemm =
      plan_gemm(builder, node, {weights.rows, node.size, rows, OperandLayout::ColumnMajor},
                builder.options.max_task_count);
  const NonzeroLists<S> lists{fusion.nonzero_list, fusion.nonzero_block_size};
  const Index parameter = node.parameters[0];
  const auto compute = [=, isa = builder.isa](Frame<S>& frame, const TaskInfo& task) {
    GradientSink<S>* const sink = frame.gradients.sink;
    const Block<S> delta = frame[grad_output];
    if (lists.slot && frame.has_nonzero_list)
      return task.index == 0 ? lists.apply_sgd(frame, isa, delta, frame[weights],
                                               sink->get_learning_rate(parameter))
                             : void();
    const StridedView<S> a = frame.view(input);
    if (tries_direct_sgd &&
        try_direct_sgd<S>(isa, {a, frame.rows, weights.rows}, delta, frame[weights],
                          sink->get_learning_rate(parameter), task))
      return;
    GemmParams<S> p{a.transposed(),
                    delta,
                    {},
                    {nullptr, weights.rows, weights.cols, 0},
                    frame.rows + extra_rows};
    if (stored) p.c = stored.get_block(frame);
    if (stored && stored.accumulates(frame)) p.initial = p.c;
    gemm.run(p, task.index, frame.scratch[task.thread_index],
             [&](const Block<S>& tile, Index row, Index col) {
               if (!stored) sink->update(parameter, tile, row, col);
             });
  };
  builder.add_call(
      {"dense weight gradient", node.size, rows, gemm.get_method_name(), is_fused ? "update" : ""},
      gemm.task_count(), compute);
}

}  // namespace ffwd::detail

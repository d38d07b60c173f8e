// The sum of a value's elements, and the repetition of a value of size 1. Each is the adjoint of
// the other.
#pragma once

#include "ffwd/graph/export_writer.hpp"
#include "ffwd/graph/jet_builder.hpp"
#include "ffwd/kernels/row_access.hpp"

#define FFWD_EACH_ISA "ffwd/ops/reduction.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

template <class S>
class ReductionOp : public LinearOp<S> {
 public:
  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const final {
    plan_map(builder, builder.get_input(node), builder.allocate_output(node));
  }

  FFWD_COLD void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const final {
    if (!builder.requires_input_gradient(node)) return;
    const Slot grad_input = builder.allocate(builder.graph.get_value_size(node.inputs[0]));
    plan_map(builder, builder.get_output_gradient(node), grad_input);
    builder.add_input_gradient(node, 0, grad_input);
  }

 private:
  // One of the two slots has a single column.
  FFWD_COLD static void plan_map(PlanBuilder<S>& builder, const Slot& from, const Slot& to) {
    const auto kernel = to.cols == 1 ? FFWD_SELECT_KERNEL(S, builder.isa, sum_each_row<S>)
                                     : FFWD_SELECT_KERNEL(S, builder.isa, fill_each_row<S>);
    builder.add_row_call({to.cols == 1 ? "reduce sum" : "broadcast", max_index(from.cols, to.cols)},
                         [=](const RowRange<S>& rows) { kernel(rows[from], rows[to]); });
  }
};

template <class S>
class ReduceSumOp final : public ReductionOp<S> {
 public:
  std::string_view name() const override { return "reduce-sum"; }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& /*tensors*/) const override {
    this->check_input_count(input_sizes, 1, 1);
    return 1;
  }

  Index export_formula(ExportWriter<S>& writer, const GraphNode<S>& /*node*/,
                       std::span<const Index> inputs) const override {
    return writer.sum(inputs[0]);
  }
};

template <class S>
class BroadcastOp final : public ReductionOp<S> {
 public:
  explicit BroadcastOp(Index size) : size_(size) {}

  std::string_view name() const override { return "broadcast"; }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& /*tensors*/) const override {
    this->check_input_count(input_sizes, 1, 1);
    if (input_sizes[0] != 1)
      throw_error({"the input of a broadcast layer has size ", input_sizes[0], "; expected 1"});
    return size_;
  }

  Index export_formula(ExportWriter<S>& /*writer*/, const GraphNode<S>& /*node*/,
                       std::span<const Index> inputs) const override {
    return inputs[0];  // The writer broadcasts it.
  }

 private:
  Index size_;
};

}  // namespace ffwd::detail

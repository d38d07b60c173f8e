// A constant map of each element: (a − mean) ⊙ weight + bias. The mean is not folded into the bias,
// which would cause cancellation if it is large.
#pragma once

#include "ffwd/graph/export_writer.hpp"
#include "ffwd/graph/jet_builder.hpp"

namespace ffwd::detail {

template <class S>
class AffineOp final : public LinearOp<S> {
 public:
  std::string_view name() const override { return "affine"; }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& tensors) const override {
    this->check_input_count(input_sizes, 1, 1);
    for (const char* part : {"mean", "weight", "bias"})
      tensors.push_back({part, 1, input_sizes[0], false, ParameterRole::Constant});
    return input_sizes[0];
  }

  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    plan_map(builder, node, builder.get_input(node), builder.allocate_output_in_place(node),
             !builder.is_tangent());
  }

  FFWD_COLD void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    if (!builder.requires_input_gradient(node)) return;
    const Slot grad_output = builder.get_output_gradient(node);
    const Slot grad_input = builder.allocate_gradient_in_place(grad_output);
    plan_map(builder, node, grad_output, grad_input, false);
    builder.add_input_gradient(node, 0, grad_input);
  }

  Index export_formula(ExportWriter<S>& writer, const GraphNode<S>& node,
                       std::span<const Index> inputs) const override {
    const Index centered = writer.apply(Operation::subtract, inputs[0], writer.parameter(node, 0));
    const Index scaled = writer.apply(Operation::multiply, centered, writer.parameter(node, 1));
    return writer.apply(Operation::add, scaled, writer.parameter(node, 2));
  }

 private:
  FFWD_COLD static void plan_map(PlanBuilder<S>& builder, const GraphNode<S>& node,
                                 const Slot& from, const Slot& to, bool has_offsets) {
    const TensorSlot mean = has_offsets ? builder.get_parameter(node, 0) : TensorSlot{};
    const TensorSlot weight = builder.get_parameter(node, 1);
    const TensorSlot bias = has_offsets ? builder.get_parameter(node, 2) : TensorSlot{};
    builder.add_row_call({"affine", node.size}, [=, isa = builder.isa](const RowRange<S>& rows) {
      const Frame<S>& frame = rows.frame;
      if (from.offset != to.offset) Elementwise<S>::copy(isa, rows[from], rows[to]);
      Elementwise<S>::map_columns(isa, rows[to], frame.find_data(mean), frame.find_data(weight),
                                  frame.find_data(bias));
    });
  }
};

}  // namespace ffwd::detail

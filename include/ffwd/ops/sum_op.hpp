// The sum of several values, such as a residual branch and its input.
#pragma once

#include "ffwd/graph/export_writer.hpp"
#include "ffwd/graph/jet_builder.hpp"

namespace ffwd::detail {

template <class S>
class SumOp final : public LinearOp<S> {
 public:
  std::string_view name() const override { return "sum"; }
  Op<S>::Traits get_traits() const override { return {.is_sum = true, .is_linear = true}; }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& /*tensors*/) const override {
    this->check_input_count(input_sizes, 2, max_layer_count);
    for (const Index size : input_sizes) {
      if (size != input_sizes[0])
        throw_error({"a Residual takes ", input_sizes[0], " values but its branch gives ", size,
                     "; end the branch in Dense{", input_sizes[0], "}"});
    }
    return input_sizes[0];
  }

  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    const Slot sum = builder.allocate_output_in_place(node, 1);
    for (Index i = 1; i < node.inputs.count(); ++i) {
      const Slot a = i == 1 ? builder.get_input(node, 0) : sum;
      const Slot b = builder.get_input(node, i);
      builder.add_row_call({"sum", node.size}, [=, isa = builder.isa](const RowRange<S>& rows) {
        Elementwise<S>::add(isa, rows[a], rows[b], rows[sum]);
      });
    }
  }

  // Each input has the gradient of the output.
  FFWD_COLD void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    for (Index i = 0; i < node.inputs.count(); ++i)
      builder.add_input_gradient(node, i, builder.get_output_gradient(node));
  }

  Index export_formula(ExportWriter<S>& writer, const GraphNode<S>& /*node*/,
                       std::span<const Index> inputs) const override {
    Index sum = inputs[0];
    for (const Index term : inputs.subspan(1)) sum = writer.apply(Operation::add, sum, term);
    return sum;
  }
};

}  // namespace ffwd::detail

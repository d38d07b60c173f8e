// The concatenation of several values.
#pragma once

#include "ffwd/graph/export_writer.hpp"
#include "ffwd/graph/jet_builder.hpp"

namespace ffwd::detail {

template <class S>
class ConcatenateOp final : public LinearOp<S> {
 public:
  std::string_view name() const override { return "concatenate"; }
  Op<S>::Traits get_traits() const override {
    return {.is_concatenation = true, .is_linear = true};
  }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& /*tensors*/) const override {
    this->check_input_count(input_sizes, 2, max_parameter_count);
    Index total = 0;
    for (const Index size : input_sizes) total += size;
    return total;
  }

  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    const Slot output = builder.allocate_output(node);
    for (Index i = 0, col = 0; i < node.inputs.count(); ++i) {
      const Slot input = builder.get_input(node, i);
      builder.add_row_call({"concatenate", input.cols}, [=, isa = builder.isa](
                                                            const RowRange<S>& rows) {
        Elementwise<S>::copy(isa, rows[input], rows[output].slice(0, col, rows.count, input.cols));
      });
      col += input.cols;
    }
  }

  FFWD_COLD void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    const Slot grad_output = builder.get_output_gradient(node);
    for (Index i = 0, col = 0; i < node.inputs.count();
         col += builder.graph.get_value_size(node.inputs[i++])) {
      if (!builder.requires_input_gradient(node, i)) continue;
      const Slot part = builder.allocate(builder.graph.get_value_size(node.inputs[i]));
      builder.add_row_call({"split", part.cols}, [=, isa = builder.isa](const RowRange<S>& rows) {
        Elementwise<S>::copy(isa, rows[grad_output].slice(0, col, rows.count, part.cols),
                             rows[part]);
      });
      builder.add_input_gradient(node, i, part);
    }
  }

  Index export_formula(ExportWriter<S>& writer, const GraphNode<S>& /*node*/,
                       std::span<const Index> inputs) const override {
    return writer.concatenate(inputs);
  }
};

}  // namespace ffwd::detail

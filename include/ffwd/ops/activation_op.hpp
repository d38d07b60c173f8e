// a' = f(a), for any activation.
#pragma once

#include "ffwd/graph/export_writer.hpp"
#include "ffwd/graph/jet_builder.hpp"
#include "ffwd/kernels/elementwise_kernels.hpp"
#include "ffwd/ops/activations/activation.hpp"

namespace ffwd::detail {

// The VJP of a node that has saved its derivative, which a consumer may have applied already.
template <class S>
FFWD_COLD void plan_derivative_product(PlanBuilder<S>& builder, const GraphNode<S>& node) {
  const Slot grad_output = builder.get_output_gradient(node);
  const Slot derivative = builder.get_derivative(node);
  if (!derivative) return builder.add_input_gradient(node, 0, grad_output);
  const Slot grad_input = builder.allocate_gradient_in_place(grad_output);
  const auto multiply =
      FFWD_SELECT_KERNEL(S, builder.isa, apply_binary<S, BinaryOperation::Multiply>);
  builder.add_row_call({"multiply by derivative", node.size}, [=](const RowRange<S>& rows) {
    multiply(rows[grad_output], rows[derivative], rows[grad_input]);
  });
  builder.add_input_gradient(node, 0, grad_input);
}

template <class S>
class ActivationOp final : public Op<S> {
 public:
  explicit ActivationOp(const Activation<S>& activation) : activation_(activation) {}

  std::string_view name() const override { return "activation"; }
  const Activation<S>* get_activation() const override { return &activation_; }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& /*tensors*/) const override {
    this->check_input_count(input_sizes, 1, 1);
    if (!activation_.is_elementwise() && input_sizes[0] < 2)
      throw_error({"the ", activation_.name(),
                   " activation has 1 unit; expected two or more, or else Sigmoid"});
    return input_sizes[0];
  }

  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    const Slot z = builder.get_input(node);
    const Activation<S>* const activation = builder.get_activation(node);
    if (activation == &activation_ && activation_.template is<Identity>()) {
      builder.set_output(node, z);
      return;
    }
    const Slot a = builder.allocate_output_in_place(node);
    const Slot saved = builder.allocate_derivative(node);
    builder.add_row_call(
        {"activation", node.size}, [=, isa = builder.isa](const RowRange<S>& rows) {
          if (z.offset == a.offset && !saved && activation->template is<Identity>()) return;
          rows.frame.record_finiteness(
              activation->apply(isa, rows[z].data, rows[a], rows.find_data(saved)));
        });
  }

  FFWD_COLD void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    const Activation<S>* const activation = builder.get_activation(node);
    const Slot saved = builder.get_derivative(node);
    if (!saved || (activation == &activation_ && activation_.is_elementwise()))
      return plan_derivative_product(builder, node);
    const Slot grad_output = builder.get_output_gradient(node);
    const Slot grad_input = builder.allocate_gradient_in_place(grad_output);
    const auto multiply =
        FFWD_SELECT_KERNEL(S, builder.isa, apply_binary<S, BinaryOperation::Multiply>);
    builder.add_row_call({"activation backward", node.size}, [=, isa = builder.isa](
                                                                 const RowRange<S>& rows) {
      if (activation->is_elementwise())
        return multiply(rows[grad_output], rows[saved], rows[grad_input]);
      activation->vector_rules().backward(isa, rows[saved], rows[grad_output], rows[grad_input]);
    });
    builder.add_input_gradient(node, 0, grad_input);
  }

  void plan_jet(JetBuilder<S>& builder, const GraphNode<S>& node) const override {
    builder.plan_activation(node);
  }

  Index export_formula(ExportWriter<S>& writer, const GraphNode<S>& /*node*/,
                       std::span<const Index> inputs) const override {
    return writer.activate(inputs[0], activation_);
  }

 private:
  Activation<S> activation_;
};

}  // namespace ffwd::detail

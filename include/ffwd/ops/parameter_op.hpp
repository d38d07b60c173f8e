// A trained vector that has the same value for every sample.
#pragma once

#include <algorithm>

#include "ffwd/graph/export_writer.hpp"
#include "ffwd/graph/identifier.hpp"
#include "ffwd/graph/jet_builder.hpp"
#include "ffwd/ops/dense/gemm_rules.hpp"

namespace ffwd::detail {

template <class S>
class ParameterOp final : public LinearOp<S> {
 public:
  ParameterOp(std::string_view tensor_name, Index size, double initial_value)
      : tensor_name_(tensor_name), size_(size), initial_value_(initial_value) {}

  std::string_view name() const override { return "parameter"; }
  std::string_view get_label() const override { return tensor_name_; }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& tensors) const override {
    this->check_input_count(input_sizes, 0, 0);
    check_identifier(tensor_name_, "a parameter's name");
    if (size_ < 1)
      throw_error(
          {"the size of parameter '", tensor_name_, "' is ", size_, "; expected at least 1"});
    if (!is_finite(initial_value_) || std::abs(initial_value_) > clamp_to_finite<S>(1e300))
      throw_error({"the initial value of parameter '", tensor_name_, "' is ", initial_value_,
                   "; expected a finite value of the network's scalar"});
    tensors.push_back({tensor_name_, 1, size_});
    return size_;
  }

  FFWD_COLD void initialize(const Graph<S>& /*graph*/, const GraphNode<S>& node,
                            ParameterStore<S>& parameters, Init /*init*/,
                            std::uint64_t /*seed*/) const override {
    std::fill_n(parameters[node.parameters[0]].data, size_, static_cast<S>(initial_value_));
  }

  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    const Slot output = builder.allocate_output(node);
    if (builder.is_tangent()) return builder.plan_clear(output);
    builder.add_row_call({"parameter", size_}, [=, values = builder.get_parameter(node, 0),
                                                isa = builder.isa](const RowRange<S>& rows) {
      Elementwise<S>::copy(isa, {{rows.frame.find_data(values), 0}, rows.count, values.cols},
                           rows[output]);
    });
  }

  void plan_backward(PlanBuilder<S>& /*builder*/, const GraphNode<S>& /*node*/) const override {}

  // A parameter that only conditions read has no output gradient.
  FFWD_COLD void plan_parameter_gradients(PlanBuilder<S>& builder,
                                          const GraphNode<S>& node) const override {
    const GradientSlot gradient =
        builder.is_tangent() ? GradientSlot{} : builder.get_parameter_gradient(node, 0);
    if (!gradient) return;
    if (const Slot grad_output = builder.get_output_gradient(node))
      return plan_row_sum(builder, grad_output, gradient);
    builder.add_call({"clear gradient", size_}, 1, [=](Frame<S>& frame, const TaskInfo& /*task*/) {
      if (!gradient.accumulates(frame)) clear(gradient.get_block(frame));
    });
  }

  Index export_formula(ExportWriter<S>& writer, const GraphNode<S>& node,
                       std::span<const Index> /*inputs*/) const override {
    return writer.parameter(node, 0);
  }

 private:
  std::string tensor_name_;
  Index size_;
  double initial_value_;
};

}  // namespace ffwd::detail

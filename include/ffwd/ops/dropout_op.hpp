// Dropout (Srivastava et al., 2014). It is the identity outside training.
#pragma once

#include <cmath>

#include "ffwd/core/random.hpp"
#include "ffwd/ops/activation_op.hpp"

namespace ffwd::detail {

// A value that is kept becomes (a − offset) gain + shift, and one that is dropped becomes `shift`.
struct DropoutParams {
  double probability;
  double offset = 0;
  double gain = 1 / (1 - probability);
  double shift = 0;

  // Alpha dropout: a dropped unit takes the activation's `minimum`, and the layer keeps its mean of
  // 0 and its variance of 1 (Klambauer et al., 2017).
  static DropoutParams make_alpha(double probability, double minimum) {
    const double gain = 1 / std::sqrt((1 - probability) * (1 + probability * minimum * minimum));
    return {probability, minimum, gain, gain * minimum * (1 - probability)};
  }
};

}  // namespace ffwd::detail

#define FFWD_EACH_ISA "ffwd/ops/dropout.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

template <class S>
class DropoutOp final : public Op<S> {
 public:
  explicit DropoutOp(const DropoutParams& params) : params_(params) {}

  std::string_view name() const override { return "dropout"; }
  List<double> get_settings() const override { return {params_.probability}; }
  Op<S>::Traits get_traits() const override {
    return {.is_linear = true, .is_random = params_.probability > 0};
  }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& /*tensors*/) const override {
    this->check_input_count(input_sizes, 1, 1);
    check_fraction(params_.probability, "Dropout's probability");
    return input_sizes[0];
  }

  // The mask is folded into the derivative of a preceding activation, if that has no other
  // consumer.
  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    const Slot input = builder.get_input(node);
    if (builder.options.mode != PlanMode::Training || params_.probability == 0) {
      builder.set_output(node, input);
      return;
    }
    const Slot output = builder.allocate_output_in_place(node);
    const Slot previous = builder.take_derivative(node.inputs[0]);
    if (previous) builder.set_derivative(node, previous);
    const Slot derivative = previous ? previous : builder.allocate_derivative(node);
    const auto kernel = FFWD_SELECT_KERNEL(S, builder.isa, apply_dropout<S>);
    const auto layer = static_cast<std::uint64_t>(node.layer);
    builder.add_row_call({"dropout", node.size, 0, "", previous ? "derivative" : ""},
                         [=, params = params_](const RowRange<S>& rows) {
                           kernel(params, rows[input].data, rows[output], rows.find_data(previous),
                                  rows.find_data(derivative),
                                  (rows.frame.batch->sample_offset + rows.first) * output.stride,
                                  mix(rows.frame.context->seed, layer));
                         });
  }

  void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    plan_derivative_product(builder, node);
  }

  FFWD_COLD void plan_jet(JetBuilder<S>& builder, const GraphNode<S>& node) const override {
    builder.is_forward() ? plan_forward(builder.plan, node) : plan_backward(builder.plan, node);
  }

  Index export_formula(ExportWriter<S>& /*writer*/, const GraphNode<S>& /*node*/,
                       std::span<const Index> inputs) const override {
    return inputs[0];
  }

 private:
  DropoutParams params_;
};

}  // namespace ffwd::detail

// Layer normalization (Ba et al., 2016), and RMS normalization (Zhang and Sennrich, 2019), which
// neither centers nor shifts. norm.inc has the equations.
#pragma once

#include <limits>

#include "ffwd/graph/export_writer.hpp"
#include "ffwd/graph/jet_builder.hpp"
#include "ffwd/kernels/row_access.hpp"
#include "ffwd/ops/dense/gemm_rules.hpp"

namespace ffwd::detail {

template <class S>
struct NormParams {
  const S* gain;
  const S* shift;  // Without one, rows are not centered either.
  S epsilon;
  Block<S> normalized;  // The forward pass saves n = (a − mean) / deviation here, if it has data,
  S* factors;           // and 1 / deviation for each row here.
};

}  // namespace ffwd::detail

#define FFWD_EACH_ISA "ffwd/ops/norm.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

template <class S>
class NormOp final : public Op<S> {
 public:
  NormOp(bool is_centered, double epsilon) : is_centered_(is_centered), epsilon_(epsilon) {}

  std::string_view name() const override { return is_centered_ ? "layer-norm" : "rms-norm"; }
  List<double> get_settings() const override { return {epsilon_}; }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& tensors) const override {
    this->check_input_count(input_sizes, 1, 1);
    check_positive(epsilon_, "a norm's epsilon");
    if (is_centered_ && input_sizes[0] == 1)
      throw_error(
          {"the input size of LayerNorm is 1; expected two or more values, since it makes a single "
           "one constant"});
    tensors.push_back({"weight", 1, input_sizes[0]});
    if (is_centered_) tensors.push_back({"bias", 1, input_sizes[0]});
    return input_sizes[0];
  }

  FFWD_COLD void initialize(const Graph<S>& /*graph*/, const GraphNode<S>& node,
                            ParameterStore<S>& parameters, Init /*init*/,
                            std::uint64_t /*seed*/) const override {
    std::fill_n(parameters[node.parameters[0]].data, node.size, 1);
  }

  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    plan_normalize(builder, node, builder.requires_gradient(node.output()));
  }

  FFWD_COLD void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    if (!builder.requires_input_gradient(node)) return;
    const Slot grad_output = builder.get_output_gradient(node);
    const Slot grad_input = builder.allocate(node.size);
    const auto kernel = FFWD_SELECT_KERNEL(S, builder.isa, normalize_backward<S>);
    builder.add_row_call({"norm backward", node.size},
                         [=, operands = get_slots(builder, node)](const RowRange<S>& rows) {
                           kernel(rows[grad_output], rows[grad_input], operands.bind(rows));
                         });
    builder.add_input_gradient(node, 0, grad_input);
  }

  // ∂C/∂gain = δ ⊙ n and ∂C/∂shift = δ
  FFWD_COLD void plan_parameter_gradients(PlanBuilder<S>& builder,
                                          const GraphNode<S>& node) const override {
    const GradientSlot grad_gain = builder.get_parameter_gradient(node, 0);
    if (!grad_gain) return;
    const Slot grad_output = builder.get_output_gradient(node);
    const Slot normalized = builder.get_saved(node)[0];
    const auto kernel = FFWD_SELECT_KERNEL(S, builder.isa, sum_products<S>);
    builder.add_call({"norm gain gradient", node.size}, 1,
                     [=](Frame<S>& frame, const TaskInfo& /*task*/) {
                       kernel(frame[grad_output], frame[normalized],
                              grad_gain.get_block(frame).data, grad_gain.accumulates(frame));
                     });
    if (is_centered_ && !builder.is_tangent())
      plan_row_sum(builder, grad_output, builder.get_parameter_gradient(node, 1));
  }

  // The tangents of n are saved beside n, and then multiplied by the gain.
  FFWD_COLD void plan_jet(JetBuilder<S>& builder, const GraphNode<S>& node) const override {
    if (builder.sweep == Sweep::Primal) return plan_normalize(builder.plan, node, true);
    if (!builder.is_forward() && !builder.plan.requires_input_gradient(node)) return;
    const Slots operands = get_slots(builder.plan, node);
    auto jet = builder.get_slots(node);
    const Slot output = jet.result;
    if (builder.is_forward()) jet.result = operands.normalized;
    const auto kernel = FFWD_SELECT_KERNEL(S, builder.plan.isa, apply_norm_chain_rule<S>);
    builder.add_call({"norm jet", node.size}, [=, sweep = builder.sweep](Frame<S>& frame) {
      kernel(frame.jet, sweep, operands.bind({frame, TaskInfo{}}), jet.get_pointers(frame));
    });
    if (!builder.is_forward()) return builder.plan.add_input_gradient(node, 0, jet.result);
    builder.plan.add_row_call(
        {"multiply by gain", node.size}, [=, isa = builder.plan.isa](const RowRange<S>& rows) {
          Elementwise<S>::copy(isa, rows[operands.normalized], rows[output]);
          Elementwise<S>::map_columns(isa, rows[output], nullptr,
                                      rows.frame.find_data(operands.gain), nullptr);
        });
  }

  Index export_formula(ExportWriter<S>& writer, const GraphNode<S>& node,
                       std::span<const Index> inputs) const override {
    const Index normalized = writer.normalize(inputs[0], is_centered_, get_usable_epsilon());
    const Index scaled = writer.apply(Operation::multiply, normalized, writer.parameter(node, 0));
    return is_centered_ ? writer.apply(Operation::add, scaled, writer.parameter(node, 1)) : scaled;
  }

 private:
  struct Slots {
    TensorSlot gain, shift;
    S epsilon;
    Slot normalized, factors;

    NormParams<S> bind(const RowRange<S>& rows) const {
      return {rows.frame.find_data(gain), rows.frame.find_data(shift), epsilon,
              normalized ? rows[normalized] : Block<S>(), rows.find_data(factors)};
    }
  };

  // A file may hold an epsilon that underflows in S.
  double get_usable_epsilon() const {
    return std::fmax(epsilon_, static_cast<double>((std::numeric_limits<S>::min)()));
  }

  Slots get_slots(const PlanBuilder<S>& builder, const GraphNode<S>& node) const {
    const List<Slot>& saved = builder.get_saved(node);
    return {builder.get_parameter(node, 0), builder.get_parameter(node, 1),
            static_cast<S>(get_usable_epsilon()), saved.empty() ? Slot{} : saved[0],
            saved.empty() ? Slot{} : saved[1]};
  }

  FFWD_COLD void plan_normalize(PlanBuilder<S>& builder, const GraphNode<S>& node,
                                bool saves_for_backward) const {
    const Slot input = builder.get_input(node);
    const Slot output = builder.allocate_output(node);
    if (saves_for_backward) {
      builder.save(node, builder.allocate(node.size));
      builder.save(node, builder.allocate(1));
    }
    const auto kernel = FFWD_SELECT_KERNEL(S, builder.isa, normalize<S>);
    builder.add_row_call({"norm", node.size},
                         [=, operands = get_slots(builder, node)](const RowRange<S>& rows) {
                           kernel(rows[input], rows[output], operands.bind(rows));
                         });
  }

  bool is_centered_;
  double epsilon_;
};

}  // namespace ffwd::detail

// The cost of the targets, plus that of the Jacobians: weight × ½ Σ (J − target)², in standardized
// units.
//
// With few inputs, each is a direction, and J is computed in forward mode. Otherwise J is computed
// in reverse mode, and only its residual r is propagated forward, since ∇ ½ |r|² = ∇ (J r) for a
// constant r. So there is a tangent for each input or for each output, whichever are fewer.
#pragma once

#include "ffwd/training/terms/jet_term.hpp"
#include "ffwd/training/terms/target_jacobians.hpp"

namespace ffwd::detail {

template <class S>
class JacobianTerm final : public JetTerm<S, ResidualTerm<S>> {
 public:
  JacobianTerm(const Cost<S>& cost, double weight) : weight_(weight) { this->jet_.cost = &cost; }

  bool refresh(const Model<S>& model) override {
    this->jet_.component_count = 1 + min_index(model.inputs(), model.outputs());
    this->jet_.has_tangent_input_gradient = model.inputs() > model.outputs();
    jacobian_size_ = model.inputs() * model.outputs();
    this->clear_activation_derivatives();
    if (this->jet_.cost->multi_head() != nullptr)
      throw_error({"cost is a PerHead, which cannot be combined with target Jacobians"});
    check_cost(get_loss_site(*model.graph, *this->jet_.cost));
    const FpTrapGuard<S> fp_trap_guard;
    // An activation without a second derivative throws here, and not on a worker thread.
    for (const GraphNode<S>& node : model.graph->nodes()) {
      const Activation<S>* const f = node.op->get_activation();
      if (f != nullptr && f->is_elementwise() && !f->template is<Identity>())
        this->workspaces_[0].jet.derivatives.get_program(*f, false);
    }
    return false;
  }

  // Only the residuals of the Jacobians, which take one direction at a time.
  ResidualLayout<S> get_residual_layout(const Model<S>& /*model*/) const override {
    return {jacobian_size_, weight_, {.component_count = 2}};
  }

  void compute_residuals(const ResidualBlock<S>& block) const override {
    const ExecutionPlan<S>& plan = block.plan;
    Frame<S>& frame = block.frame;
    const Block<S> actual = get_component(frame, plan.output, 1);
    const Index size = get_padded_size<S>(plan.rows, actual.cols);
    const Block<S> targets{block.workspace.values.reserve(size + actual.cols), actual.rows,
                           actual.cols, actual.stride};
    for (Index j = 0; j < plan.input.cols; ++j) {
      fill_unit_vectors(get_component(frame, plan.input, 1), j);
      plan.run(Phase::Tangent, frame);
      load_targets(plan, frame, j, true, targets, targets.data + size);
      for (Index i = 0; i < actual.cols; ++i) {
        const Index residual = j * actual.cols + i;
        for (Index row = 0; row < actual.rows; ++row) {
          block.residuals.row(row)[residual] =
              static_cast<double>(actual.row(row)[i] - targets.row(row)[i]);
        }
        if (!block.needs_jacobian) continue;
        clear(frame[plan.grad_output[0]]);
        fill_unit_vectors(get_component(frame, plan.grad_output[1], 1), i);
        block.differentiate(residual);
      }
    }
  }

 private:
  SampleView<S> get_prefetch_target(const Batch<S>& block) const override {
    return {block.jacobians, block.size(), jacobian_size_, block.inputs.order};
  }

  // Copies column or row `i` of each sample's target, in standardized units. `scale_factors` has
  // destination.cols elements.
  static void load_targets(const ExecutionPlan<S>& plan, const Frame<S>& frame, Index i,
                           bool is_column, const Block<S>& destination, S* scale_factors) {
    const Batch<S>& batch = *frame.batch;
    const ModelScaling<S>& scaling = *frame.scaling;
    const StridedView<S> first = batch.jacobians.from(0, is_column ? i : i * destination.cols);
    Elementwise<S>::copy(plan.isa,
                         {{first.data, first.row_stride, is_column ? plan.input.cols : 1},
                          destination.rows,
                          destination.cols,
                          batch.inputs.order},
                         destination);
    if (!scaling.input_map && !scaling.output_map) return;
    for (Index k = 0; k < destination.cols; ++k)
      scale_factors[k] = get_deviation(scaling.input_map, is_column ? i : k) /
                         get_deviation(scaling.output_map, is_column ? k : i);
    Elementwise<S>::map_columns(plan.isa, destination, nullptr, scale_factors, nullptr);
  }

  double evaluate_block(const ExecutionPlan<S>& plan, Frame<S>& frame, TermWorkspace<S>& workspace,
                        bool has_gradient) const override {
    const Batch<S>& batch = *frame.batch;
    const bool is_forward_mode = !this->jet_.has_tangent_input_gradient;
    for (Index c = 1; c < plan.jet.count; ++c)
      fill_unit_vectors(get_component(frame, is_forward_mode ? plan.input : plan.grad_output[1], c),
                        c - 1);
    plan.run(is_forward_mode ? Phase::Tangent : Phase::TangentAdjoint, frame);

    double loss = 0;
    for (Index c = 1; c < plan.jet.count; ++c) {
      const Block<S> actual =
          get_component(frame, is_forward_mode ? plan.output : plan.grad_input[1], c);
      const Block<S> residuals =
          get_component(frame, is_forward_mode ? plan.grad_output[1] : plan.input, c);
      const Index size = get_padded_size<S>(plan.rows, actual.cols);
      const Block<S> targets{workspace.values.reserve(2 * size + actual.cols), actual.rows,
                             actual.cols, actual.stride};
      S* const weights = targets.data + size;
      load_targets(plan, frame, c - 1, is_forward_mode, targets, weights + size);
      for (Index row = 0; batch.weights != nullptr && row < actual.rows; ++row)
        std::fill_n(weights + row * actual.stride, actual.cols, static_cast<S>(batch.weight(row)));
      loss += weight_ * static_cast<double>(quadratic_.evaluate(
                            plan.isa, {actual, targets, residuals.data, nullptr,
                                       static_cast<S>(weight_ * frame.context->scale),
                                       batch.weights == nullptr ? nullptr : weights}));
    }
    if (has_gradient) plan.run(is_forward_mode ? Phase::TangentAdjoint : Phase::Tangent, frame);
    plan.run(Phase::Outputs, frame);
    return loss + frame.loss;
  }

  const Cost<S> quadratic_ = Quadratic{};
  double weight_;
  Index jacobian_size_ = 0;  // of one sample
};

template <class S>
ResidualTerm<S>* make_jacobian_term(const Cost<S>& cost, double weight) {
  return new JacobianTerm<S>(cost, weight);
}

}  // namespace ffwd::detail

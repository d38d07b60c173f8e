// H v is the gradient, with respect to the inputs, of the derivative of wᵀ outputs along v.
#pragma once

#include "ffwd/core/system/cache_sizes.hpp"
#include "ffwd/runtime/hessian.hpp"
#include "ffwd/runtime/jet_plan.hpp"

namespace ffwd::detail {

// The directions of a Hessian that are taken together, if at most `max_rows` may be.
template <class S>
Index get_hessian_rows(const Graph<S>& graph, Index max_rows) {
  const Index cached_rows = l2_elements<S> / 2 / estimate_jet_size(graph);
  return max_index(1,
                   min_index(min_index(graph.input_size(), max_rows), min_index(cached_rows, 24)));
}

template <class S>
FFWD_COLD PlanPointer<S> make_hessian_plan(const Model<S>& model, Index rows,
                                           const Activation<S>* mutable_activations = nullptr) {
  return make_jet_plan<S>(model,
                          {.mode = PlanMode::Derivatives,
                           .rows = rows,
                           .has_input_gradient = true,
                           .mutable_activations = mutable_activations},
                          {2});
}

// One sample, repeated for several directions. What does not depend on them is computed once.
template <class S>
class HessianEvaluator {
 public:
  HessianEvaluator(const ExecutionPlan<S>& plan, JetWorkspace<S>& workspace, S* parameters,
                   const ModelScaling<S>& scaling, const SampleView<S>& input,
                   const SampleView<S>& weights)
      : plan_(plan),
        inputs_(repeat(input, plan.rows)),
        frame_(workspace.values.make_frame(parameters, scaling)) {
    workspace.run_primal(plan, frame_, inputs_);
    const Block<S> seeds = get_component(frame_, plan.grad_output[1], 1);
    clear(frame_[plan.grad_output[0]]);
    copy_rows(plan.isa, repeat(weights, seeds.rows), seeds);
    scaling.output_map.apply_derivative(plan.isa, seeds);
    plan.run(Phase::TangentAdjoint, frame_);
  }

  void multiply(const SampleView<S>& vector, const Block<S>& result) {
    copy_rows(plan_.isa, vector, get_directions());
    Elementwise<S>::copy(plan_.isa, compute_products(), result);
  }

  void write(const StridedView<S>& matrix) {
    const Block<S> directions = get_directions();
    for (Index first = 0; first < directions.cols; first += directions.rows) {
      const Index count = min_index(directions.rows, directions.cols - first);
      clear(directions);
      for (Index i = 0; i < count; ++i) directions.row(i)[first + i] = 1;
      const Block<S> columns = compute_products();
      // One triangle gives both, so that rounding cannot make them differ.
      for (Index i = first; i < first + count; ++i) {
        for (Index j = 0; j <= i; ++j)
          *const_cast<S*>(matrix.at(i, j)) = *const_cast<S*>(matrix.at(j, i)) =
              columns.row(i - first)[j];
      }
    }
  }

 private:
  static SampleView<S> repeat(const SampleView<S>& sample, Index rows) {
    if (!sample.is_dense()) return sample;
    return {StridedView<S>(sample.dense().row(0), 0, sample.dense().matrix.col_stride), rows,
            sample.cols};
  }

  Block<S> get_directions() const { return get_component(frame_, plan_.input, 1); }

  Block<S> compute_products() {
    frame_.scaling->input_map.apply_derivative(plan_.isa, get_directions());
    plan_.run(Phase::Tangent, frame_);
    plan_.run(Phase::Backward, frame_);
    frame_.scaling->input_map.apply_derivative(plan_.isa, frame_[plan_.grad_input[0]]);
    return frame_[plan_.grad_input[0]];
  }

  const FlushDenormalsGuard<S> denormals_guard_;
  const ExecutionPlan<S>& plan_;
  const SampleView<S> inputs_;
  Frame<S> frame_;
};

template <class S>
void HessianCalls<S>::compute(const Model<S>& model, const SampleView<S>& input,
                              const SampleView<S>& weights, const StridedView<S>& result) {
  constexpr std::uint32_t variant = ~0U;
  const Index rows = get_hessian_rows(*model.graph, model.inputs());
  const ExecutionPlan<S>& plan = model.plans->get({rows, variant, model.get_scaling_key()},
                                                  [&] { return make_hessian_plan(model, rows); });
  JetWorkspace<S> workspace;
  workspace.values.reserve(plan);
  HessianEvaluator<S>(plan, workspace, model.parameters.data(), model, input, weights)
      .write(result);
}

}  // namespace ffwd::detail

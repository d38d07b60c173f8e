// A batch's derivatives, for a training loop of the caller's own.
#pragma once

#include "ffwd/losses/batch_cost.hpp"
#include "ffwd/network/network.hpp"

namespace ffwd {
namespace detail {

// `compute(model, grad_parameters, grad_inputs)` returns the cost.
template <class S, class Compute>
Gradient<S> make_gradient(const Network<S>& net, const SampleView<S>& inputs,
                          const Compute& compute) {
  const Model<S>& model = Access::model(net);
  check_features(inputs, model.inputs(), "inputs");
  ParameterStore<S> grad_parameters(model.parameters.layout());
  Matrix<S> grad_inputs(model.inputs(), inputs.is_dense() ? inputs.rows : 0);
  const double cost = compute(model, grad_parameters, to_block(grad_inputs));
  return {std::move(grad_parameters), static_cast<S>(cost), std::move(grad_inputs)};
}

}  // namespace detail

/// The mean cost of the samples, and its gradient with respect to the parameters and the inputs.
template <std::floating_point S>
Gradient<S> gradient(const Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                     const detail::NonDeduced<Targets<S>>& targets,
                     const detail::NonDeduced<Cost<S>>& cost = {}) {
  const detail::Batch<S> data = detail::make_batch(inputs, targets, net.output_size());
  return detail::make_gradient(net, data.inputs, [&](const auto& model, const auto&... results) {
    return detail::ModelCalls<S>::compute_gradient(model, data, cost, results...);
  });
}

/// The same for a Dataset.
template <std::floating_point S, std::floating_point T = S, class... DataKinds>
Gradient<S> gradient(const Network<S>& net, const Dataset<T, DataKinds...>& data,
                     const detail::NonDeduced<Cost<S>>& cost = {}) {
  return gradient(net, data.inputs, data.targets, cost);
}

/// The same for the caller's own cost of all the outputs, as Trainer::step() takes it.
template <std::floating_point S, BatchCostFunction<S> F>
Gradient<S> gradient(const Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                     F&& cost) {
  return detail::with_batch_cost<S>(cost, [&](const detail::BatchCost<S>& callback) {
    return detail::make_gradient(net, inputs.view(),
                                 [&](const auto& model, const auto&... results) {
                                   return detail::ModelCalls<S>::compute_callback_gradient(
                                       model, inputs.view(), callback, results...);
                                 });
  });
}

/// The vector-Jacobian product Jᵀ g of each sample, in the user's units: the gradient of a cost
/// with respect to the inputs, from its gradient with respect to the outputs.
template <std::floating_point S>
Matrix<S> input_gradient(const Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                         const detail::NonDeduced<Samples<S>>& output_gradients) {
  Matrix<S> result(net.input_size(), inputs.count());
  detail::ModelCalls<S>::compute_input_gradient(detail::Access::model(net),
                                                {inputs.view(), output_gradients.view()},
                                                detail::to_block(result));
  return result;
}

}  // namespace ffwd

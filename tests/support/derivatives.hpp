// Helpers for the tests of loss terms that contain input derivatives.
#pragma once

#include <ffwd/conditions.hpp>

#include "support/layered.hpp"
#include "support/support.hpp"

namespace test {

// Small smooth networks that together have every layer type, every output type, and a scaling.
inline std::vector<Network<double>> make_smooth_networks() {
  std::vector<Network<double>> networks{
      {3,
       {Dense{9, Tanh{}}, Residual{LayerNorm{}, Dense{5, Gelu{}}, Dense{9}}, RmsNorm{}, Dense{2}}},
      {2,
       {FourierFeatures{.count = 3, .scale = 0.2}, Dense{6}, Silu{}, AppendInputs{},
        Dense{3, Softmax{}}}},
      {4, {LayerNorm{}, Dense{3, Sigmoid{}}, Dense{3, LogSoftmax{}}}},
      {2, {Dense{4, Softplus{}}, Dense{5, Sigmoid{}}}},
      {27, {Dense{3, Sine{}}, Dense{1, Tanh{}}}},
      {2, {Dense{17, Tanh{}}, Dense{2}}},
      {3, {Dense{2, Mish{}}, Dense{1}}},
      make_gated_network<double>(9)};
  for (Network<double>& net : networks) {
    net.set_parameters(net.parameters() + make_random_matrix<double>(net.parameter_count(), 1) / 5);
    if (!net.activation(net.depth() - 1).is<Identity>()) continue;
    fit_scaling(net, make_random_matrix<double>(net.input_size(), 9, 1) * 3,
                make_random_matrix<double>(net.output_size(), 9, 2) * 5);
  }
  return networks;
}

// Measured from one full-batch SGD step.
inline std::pair<double, Vector<double>> compute_cost_and_gradient(
    Network<double> net, const Dataset<double>& data, const std::vector<Condition>& conditions,
    TrainOptions<double> options = {}) {
  const Vector<double> before = net.parameters();
  options.epochs = 1;
  options.batch_size = 100'000;
  options.optimizer = Sgd{.rate = 1024};
  const double cost = train(net, data, conditions, options).epochs[0].cost;
  return {cost, (before - net.parameters()) / 1024};
}

}  // namespace test

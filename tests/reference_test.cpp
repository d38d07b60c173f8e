#include <ffwd/reference.hpp>

#include "support/support.hpp"

TEST_CASE("backprop matches central differences for every activation and cost", "[reference]") {
  const std::vector<Activation<double>> activations{
      Identity{},    Sigmoid{}, Tanh{},     Relu{},      LeakyRelu{0.2}, Elu{0.7},
      Selu{},        Gelu{},    GeluTanh{}, Silu{},      Softplus{},     Sine{2},
      Clip{-2, 0.8}, Mish{},    Softsign{}, HardSwish{}, Softmax{}};
  for (const auto& hidden : activations) {
    for (const auto& output : activations) {
      for (const Cost<double>& cost : std::vector<Cost<double>>{{},
                                                                Quadratic{},
                                                                AbsoluteError{},
                                                                Huber{0.3},
                                                                Quantile{0.8},
                                                                Poisson{},
                                                                CrossEntropy{0.1}}) {
        if (hidden.is<Softmax>() || (cost.needs_positive_outputs() && output.range().low < 0))
          continue;
        if (cost.is_cross_entropy() && !output.is<Softmax>() && !output.is<Sigmoid>()) continue;
        CAPTURE(hidden.name(), output.name(), cost.name());
        Network<double> net({4, 9, 3, 5}, {.hidden = hidden, .output = output, .seed = 2});
        for (Index l = 0; l < 3; ++l)
          net.biases(l) = test::make_random_matrix<double>(net.biases(l).size(), 1, 9).cwiseAbs();
        const auto sample = test::make_random_data(net, 1);
        const auto gradient = net.backprop(sample.inputs, sample.targets, cost);
        CHECK(test::compute_max_relative_error(
                  test::flatten_parameters(gradient),
                  test::compute_numerical_gradient(net, sample, cost)) < 1e-6);
        CHECK(std::abs(gradient.cost() - mean_cost(net, sample, cost)) < 1e-12);
      }
    }
  }
}

TEST_CASE("backprop rejects a batch, a shape mismatch and a NaN", "[reference]") {
  const Network<float> net({2, 1});
  CHECK_THROWS_ERROR("one sample",
                     net.backprop(Matrix<float>::Zero(2, 3), Matrix<float>::Zero(1, 3)));
  CHECK_THROWS_ERROR("targets have 2 rows",
                     net.backprop(Vector<float>::Zero(2), Vector<float>::Zero(2)));
  CHECK_THROWS_ERROR("feature 1",
                     net.backprop(Vector<float>{{0, test::nan<float>}}, Vector<float>::Zero(1)));
}

TEST_CASE("The reference matches central differences of its own forward pass", "[reference]") {
  std::vector<reference::Layer> layers{
      {test::make_random_matrix<double>(4, 3, 1), test::make_random_matrix<double>(4, 1, 2)},
      {test::make_random_matrix<double>(2, 4, 3), test::make_random_matrix<double>(2, 1, 4)}};
  const std::vector<Sigmoid> f(2);
  const Eigen::Vector3d x(0.5, -1, 2);
  const Eigen::Vector2d y(1, 0);
  const auto gradient = reference::backprop(layers, f, Quadratic{}, x, y);
  const auto differentiate = [&](double& value) {
    const auto compute_cost_at = [&](double perturbed) {
      const double original = std::exchange(value, perturbed);
      const double cost = (reference::feedforward(layers, f, x).a.back() - y).squaredNorm() / 2;
      value = original;
      return cost;
    };
    return (compute_cost_at(value + 1e-6) - compute_cost_at(value - 1e-6)) / 2e-6;
  };
  for (std::size_t l = 0; l < 2; ++l) {
    for (Index i = 0; i < layers[l].weights.size(); ++i)
      CHECK(std::abs(gradient[l].weights(i) - differentiate(layers[l].weights(i))) < 1e-9);
    for (Index i = 0; i < layers[l].biases.size(); ++i)
      CHECK(std::abs(gradient[l].biases(i) - differentiate(layers[l].biases(i))) < 1e-9);
  }
}

#include <cmath>

#include "support/support.hpp"

namespace {

struct Quartic {
  template <class T>
  T value(T a, T y) const {
    return (a - y) * (a - y) * (a - y) * (a - y) / 4;
  }
  template <class T>
  T derivative(T a, T y) const {
    return (a - y) * (a - y) * (a - y);
  }
};

struct ScalarQuartic {
  double value(double a, double y) const { return std::pow(a - y, 4) / 4; }
  double derivative(double a, double y) const { return std::pow(a - y, 3); }
};

}  // namespace

TEST_CASE("Cross-entropy never takes the logarithm of zero", "[cost]") {
  const bool softmax = GENERATE(true, false);
  Network<float> net({1, 2}, {.output = softmax ? Activation<float>(Softmax{}) : Sigmoid{}});
  net.weights(0) = Vector<float>{{1000, -1000}};
  const auto gradient = net.backprop(Vector<float>::Ones(1), one_hot<float>({1}, 2));
  CHECK(gradient.cost() == 2000);
  CHECK(gradient.biases(0) == Vector<float>{{1, -1}});
}

TEST_CASE("Costs match their formulas", "[cost]") {
  const Network<double> sigmoid({3, 4});
  const Network<double> softmax({3, 4}, {.output = Softmax{}});
  const auto data = test::make_random_data(sigmoid, 50);
  const Eigen::ArrayXXd a = sigmoid.feedforward(data.inputs);
  const Eigen::ArrayXXd p = softmax.feedforward(data.inputs);
  const Eigen::ArrayXXd y = data.targets;
  const auto is_mean_of = [](double cost, const Eigen::ArrayXXd& terms) {
    return std::abs(cost - terms.sum() / 50) < 1e-13;
  };
  CHECK(is_mean_of(mean_cost(sigmoid, data, Quadratic{}), (a - y).square() / 2));
  CHECK(is_mean_of(mean_cost(sigmoid, data), -y * a.log() - (1 - y) * (1 - a).log()));
  CHECK(is_mean_of(mean_cost(softmax, data), -y * p.log()));
  CHECK(is_mean_of(mean_cost(softmax, data, Quartic{}), (p - y).pow(4) / 4));
  CHECK(is_mean_of(mean_cost(softmax, data, ScalarQuartic{}), (p - y).pow(4) / 4));
}

TEST_CASE("A custom cost trains on SIMD packs or on doubles", "[cost]") {
  Network<double> packed({5, 7, 3});
  Network<double> plain = packed;
  const auto data = test::make_random_data(packed, 1);
  const Matrix<double> expected =
      test::flatten_parameters(packed) - test::compute_numerical_gradient(packed, data, Quartic{});
  Trainer<double>(packed, {.cost = Quartic{}, .optimizer = Sgd{.rate = 1}}).step(data);
  Trainer<double>(plain, {.cost = ScalarQuartic{}, .optimizer = Sgd{.rate = 1}}).step(data);
  CHECK(test::compute_max_relative_error(test::flatten_parameters(packed), expected) < 1e-9);
  CHECK(test::compute_max_relative_error(test::flatten_parameters(plain), expected) < 1e-9);
}

TEST_CASE("CrossEntropy requires a Sigmoid or Softmax output", "[cost]") {
  Network<float> net({2, 2}, {.output = Tanh{}});
  CHECK_THROWS_ERROR("output is tanh", Trainer<float>(net, {.cost = CrossEntropy{}}));
}

TEST_CASE("AbsoluteError, Huber, Quantile and Poisson match their formulas", "[cost]") {
  const auto evaluate_cost = [](const Cost<double>& cost, double a, double y) {
    return mean_cost(test::make_activation_network<double>(Relu{}), Matrix<double>{{a}},
                     Matrix<double>{{y}}, cost);
  };
  CHECK(evaluate_cost(AbsoluteError{}, 1, 4) == 3);
  CHECK(evaluate_cost(Huber{2}, 1, 2) == 0.5);
  CHECK(evaluate_cost(Huber{2}, 6, 1) == 8);
  CHECK(evaluate_cost(Quantile{0.75}, 1, 5) == 3);
  CHECK(evaluate_cost(Quantile{0.75}, 5, 1) == 1);
  CHECK(std::abs(evaluate_cost(Poisson{}, 2, 3) - (3 * std::log(1.5) - 1)) < 1e-14);
  CHECK(evaluate_cost(Poisson{}, 0, 0) == 0);
  CHECK_THROWS_ERROR("positive output",
                     mean_cost(test::make_activation_network<double>(Identity{}),
                               Matrix<double>{{1}}, Matrix<double>{{1}}, Poisson{}));
  CHECK_THROWS_ERROR("level is 1", Cost<float>(Quantile{1}));
}

TEST_CASE("Label smoothing equals the cost of smoothed targets", "[cost]") {
  const bool softmax = GENERATE(true, false);
  const Network<double> net({3, 4},
                            {.output = softmax ? Activation<double>(Softmax{}) : Sigmoid{}});
  const auto data = test::make_random_data(net, 20);
  const double expected =
      mean_cost(net, data.inputs, 0.8 * data.targets.array() + 0.2 / (softmax ? 4 : 2));
  CHECK(std::abs(mean_cost(net, data, CrossEntropy{0.2}) - expected) < 1e-14);
}

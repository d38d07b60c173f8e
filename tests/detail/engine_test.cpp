// The engine against reference.hpp, on shapes that exercise every kernel and remainder loop.
#include <ffwd/reference.hpp>

#include "support/support.hpp"

namespace {

// The activations and costs again, from the standard library and not from the policies.
struct ReferenceActivation {
  std::string_view name;

  double value(double z) const {
    return name == "sigmoid" ? 1 / (1 + std::exp(-z))
           : name == "tanh"  ? std::tanh(z)
           : name == "relu"  ? std::max(z, 0.0)
                             : z;
  }
  double derivative(double z, double a) const {
    return name == "sigmoid" ? a * (1 - a)
           : name == "tanh"  ? 1 - a * a
           : name == "relu"  ? (z > 0 ? 1.0 : 0.0)
                             : 1;
  }
};

// A cost whose "target" is the gradient with respect to the output.
struct PassThroughCost {
  double derivative(double /*a*/, double gradient) const { return gradient; }
};

struct Expected {
  Matrix<double> outputs;
  Vector<double> gradient;
  double cost = 0;
};

// The reference has no softmax or cross-entropy. For those it outputs z, and receives ∂C/∂z.
template <class S>
Expected compute_reference(const Network<S>& net, const Dataset<S>& data, bool cross_entropy) {
  std::vector<reference::Layer> layers;
  std::vector<ReferenceActivation> f;
  for (Index l = 0; l < net.depth(); ++l) {
    layers.push_back(
        {net.weights(l).template cast<double>(), net.biases(l).template cast<double>()});
    f.push_back({net.activation(l).name()});
  }
  const ReferenceActivation output = f.back();
  if (cross_entropy) f.back() = {"identity"};
  const Index count = data.inputs.cols();
  Expected expected{Matrix<double>(net.output_size(), count),
                    Vector<double>::Zero(net.parameter_count())};
  for (Index i = 0; i < count; ++i) {
    const Vector<double> x = data.inputs.col(i).template cast<double>();
    const Eigen::ArrayXd y = data.targets.col(i).template cast<double>();
    Eigen::ArrayXd a = reference::feedforward(layers, f, x).a.back();
    const bool softmax = output.name == "softmax";
    if (softmax) a = a.exp() / a.exp().sum();
    if (cross_entropy && !softmax) a = 1 / (1 + (-a).exp());
    expected.outputs.col(i) = a;
    expected.cost += (!cross_entropy ? (a - y).square().sum() / 2
                      : softmax      ? -(y * a.log()).sum()
                                     : -(y * a.log() + (1 - y) * (1 - a).log()).sum()) /
                     static_cast<double>(count);
    const Eigen::ArrayXd grad_output =
        softmax && !cross_entropy ? Eigen::ArrayXd(a * (a - y - (a * (a - y)).sum())) : a - y;
    double* next = expected.gradient.data();
    for (const reference::Layer& layer :
         reference::backprop(layers, f, PassThroughCost{}, x, grad_output.matrix())) {
      for (Index k = 0; k < layer.weights.size(); ++k)
        *next++ += layer.weights.data()[k] / static_cast<double>(count);
      for (Index k = 0; k < layer.biases.size(); ++k)
        *next++ += layer.biases.data()[k] / static_cast<double>(count);
    }
  }
  return expected;
}

}  // namespace

TEMPLATE_TEST_CASE("A step and a prediction match the reference", "[engine]", float, double) {
  using S = TestType;
  const char* const name = GENERATE(test::isas[0], test::isas[1], test::isas[2]);
  const test::IsaGuard isa(name);
  const std::vector<Index> widths{1, 2, 3, 4, 7, 8, 9, 16, 17, 31, 33, 64, 65, 100, 129, 256, 300};
  const std::vector<Index> batches{1, 2, 3, 5, 6, 10, 16, 17, 47, 70, 150, 290};
  const std::vector<Activation<S>> activations{Sigmoid{}, Tanh{}, Relu{}, Identity{}, Softmax{}};
  detail::Random random(7);
  const auto pick = [&](const auto& choices, std::size_t excluded_count = 0) {
    return choices[random.draw_index(static_cast<std::uint32_t>(choices.size() - excluded_count))];
  };

  for (int trial = 0; trial < 60; ++trial) {
    std::vector<Index> sizes(2 + random.draw_index(3));
    for (Index& size : sizes) size = pick(widths);
    const auto hidden = pick(activations, 1);
    const auto output = pick(activations, sizes.back() == 1 ? 1 : 0);
    Network<S> net(sizes, {.hidden = hidden, .output = output, .seed = trial});
    for (Index l = 0; l < net.depth(); ++l)
      net.biases(l) = test::make_random_matrix<S>(net.biases(l).size(), 1) / 4;
    const Index count = pick(batches, net.parameter_count() > 20'000 ? 4 : 0);
    const auto data = test::make_random_data(net, count, pick(std::vector{1.0, 0.3, 0.03}));
    const Cost<S> cost = trial % 2 == 0 ? Cost<S>() : Quadratic{};
    CAPTURE(name, trial, sizes, count, hidden.name(), output.name());

    const Matrix<double> before = test::flatten_parameters(net);
    const bool cross_entropy =
        cost.is_default() && (output.template is<Sigmoid>() || output.template is<Softmax>());
    const auto [outputs, gradient, mean] = compute_reference(net, data, cross_entropy);
    CHECK(test::compute_max_relative_error(net.feedforward(data.inputs), outputs) <
          test::tolerance<S>);
    const Dataset<S> last{data.inputs.rightCols(1), data.targets.rightCols(1)};
    const Expected expected_last = compute_reference(net, last, cross_entropy);
    CHECK((net.feedforward(last.inputs).template cast<double>() - expected_last.outputs).norm() <
          test::tolerance<S> * (1 + expected_last.outputs.norm()));
    CHECK(test::compute_max_relative_error(
              net.backprop(last.inputs, last.targets, cost).parameters(), expected_last.gradient) <
          10 * test::tolerance<S>);

    // A large rate, so that rounding the weights hides none of the gradient.
    const double reported =
        Trainer<S>(net, {.cost = cost,
                         .optimizer = Sgd{.rate = 1e6, .momentum = trial % 3 == 0 ? 0.5 : 0}})
            .step(data);
    CHECK(std::abs(reported - mean) < test::tolerance<S> * (1 + mean));
    CHECK(test::compute_max_relative_error((before - test::flatten_parameters(net)) / 1e6,
                                           gradient) < 10 * test::tolerance<S>);
  }
}

TEST_CASE("SGD on many sparse inputs matches the reference", "[engine]") {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  const Index count = GENERATE(1, 2, 11);  // rows are processed in pairs
  Network<double> net({701, 43, 2});
  const auto data = test::make_random_data(net, count, 0.2);
  const Matrix<double> expected =
      test::flatten_parameters(net) - compute_reference(net, data, true).gradient;
  Trainer<double>(net, {.optimizer = Sgd{.rate = 1}}).step(data);
  CHECK(test::compute_max_relative_error(test::flatten_parameters(net), expected) < 1e-13);
}

TEST_CASE("A large model's large batch is the mean of its halves", "[engine]") {
  const Network<double> start({200, 170, 2});
  const auto data = test::make_random_data(start, 1200, 0.05);
  const auto after = [&](Index first, Index count) {
    Network<double> net = start;
    Trainer<double>(net, {.optimizer = Sgd{.rate = 100}})
        .step(data.inputs.middleCols(first, count), data.targets.middleCols(first, count));
    return test::flatten_parameters(net);
  };
  CHECK(test::compute_max_relative_error(after(0, 1200), (after(0, 600) + after(600, 600)) / 2) <
        1e-13);
}

TEST_CASE("Training accepts samples in rows through a transpose", "[engine]") {
  Network<float> net({50, 20, 3});
  Network<float> reference_net = net;
  const auto data = test::make_random_data(net, 70);
  const Matrix<float> inputs = data.inputs.transpose();
  const Matrix<float> targets = data.targets.transpose();
  train(net, data);
  train(reference_net, inputs.transpose(), targets.transpose());
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(reference_net));
}

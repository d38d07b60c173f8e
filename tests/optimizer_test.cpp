#include <cmath>

#include "support/support.hpp"

namespace {

struct SignMomentum {
  double rate = 0.01;
  static constexpr int states = 1;

  template <class T>
  T direction(T /*weight*/, T gradient, State<T, 1>& state) const {
    state[0] = 0.5 * state[0] + gradient;
    return select(state[0] < 0, -1, 1);
  }
};

struct ScalarSignMomentum {
  double rate = 0.01;
  static constexpr int states = 1;

  double direction(double /*weight*/, double gradient, State<double, 1>& state) const {
    state[0] = 0.5 * state[0] + gradient;
    return state[0] < 0 ? -1 : 1;
  }
};

// Takes five steps, and compares each with get_update(gradient, step).
template <class GetUpdate>
void check_steps(const Optimizer<double>& optimizer, GetUpdate get_update) {
  Network<double> net({5, 19, 3}, {.hidden = Tanh{}});
  const auto sample = test::make_random_data(net, 1);
  Trainer<double> trainer(net, {.optimizer = optimizer});
  for (int step = 1; step <= 5; ++step) {
    const Eigen::ArrayXXd gradient =
        test::flatten_parameters(net.backprop(sample.inputs, sample.targets));
    const Matrix<double> expected =
        test::flatten_parameters(net).array() - Eigen::ArrayXXd(get_update(gradient, step));
    trainer.step(sample);
    CHECK(test::compute_max_relative_error(test::flatten_parameters(net), expected) < 1e-12);
  }
}

}  // namespace

TEST_CASE("Optimizers follow their equations", "[optimizer]") {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  using Values = Eigen::ArrayXXd;
  const Values zero = Values::Zero(6 * 19 + 20 * 3, 1);
  check_steps(
      Sgd{.rate = 0.1, .momentum = 0.9},
      [v = zero](const Values& g, int) mutable -> Values { return 0.1 * (v = 0.9 * v + g); });
  check_steps(Adam{}, [m = zero, v = zero](const Values& g, int t) mutable -> Values {
    m = 0.9 * m + 0.1 * g;
    v = 0.999 * v + 0.001 * g * g;
    return 0.001 * m / (1 - std::pow(0.9, t)) / ((v / (1 - std::pow(0.999, t))).sqrt() + 1e-8);
  });
  const auto sign_momentum = [v = zero](const Values& g, int) mutable -> Values {
    return 0.01 * (v = 0.5 * v + g).sign();
  };
  check_steps(SignMomentum{}, sign_momentum);
  check_steps(ScalarSignMomentum{}, sign_momentum);
}

TEST_CASE("The first Adam step changes each weight by the learning rate", "[optimizer]") {
  Network<float> net({4, 5, 6, 2});
  const Network<float> before = net;
  Trainer<float>(net).step(test::make_random_data(net, 8));
  for (Index l = 0; l < 3; ++l)
    CHECK(std::abs((net.weights(l) - before.weights(l)).cwiseAbs().mean() - 0.001F) < 1e-5F);
}

TEST_CASE("Invalid hyperparameters are rejected", "[optimizer]") {
  CHECK_THROWS_ERROR("rate is -1", Optimizer<float>(Sgd{.rate = -1}));
  CHECK_THROWS_ERROR("rate is nan", Optimizer<float>(Adam{.rate = test::nan<double>}));
  CHECK_THROWS_ERROR("momentum is 1", Optimizer<float>(Sgd{.momentum = 1}));
  CHECK_THROWS_ERROR("beta2", Optimizer<float>(Adam{.beta2 = 1}));
  CHECK_THROWS_ERROR("epsilon", Optimizer<float>(Adam{.epsilon = 0}));
}

TEST_CASE("Optimizers match PyTorch step for step", "[optimizer]") {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
#include "recorded/optimizers.inc"
  for (const auto& entry : recorded) {
    CAPTURE(entry.first.name());
    Network<double> net({2, 2, 1}, {.hidden = Tanh{}, .output = Identity{}});
    std::vector<double*> parameters;  // in PyTorch's order
    for (Index l = 0; l < 2; ++l) {
      for (Index i = 0; i < net.weights(l).size(); ++i)
        parameters.push_back(&net.weights(l)(i / 2, i % 2));
      for (Index i = 0; i < net.biases(l).size(); ++i) parameters.push_back(&net.biases(l)(i));
    }
    for (std::size_t i = 0; i < 9; ++i) *parameters[i] = std::sin(i + 1);
    Trainer<double> trainer(net, {.optimizer = entry.first});
    for (const double expected : entry.second) {
      trainer.step(Matrix<double>{{0.5, 2, -1}, {-1, 0.25, 1}}, Matrix<double>{{1, -1, 0.5}});
      double sum = 0;
      for (std::size_t i = 0; i < 9; ++i) sum += *parameters[i] * std::sqrt(i + 1);
      CHECK(std::abs(sum - expected) < 1e-13);
    }
  }
}

TEST_CASE("Without decay_vectors, only matrices decay", "[optimizer]") {
  Network<double> net(3, {Dense{40}, LayerNorm{}, Dense{2}});
  net.set_parameters(Vector<double>::Ones(net.parameter_count()));
  const auto zero_cost = [](auto /*outputs*/, auto& /*gradient*/) { return 0.0; };
  const AdamW adamw{.rate = 0.5, .weight_decay = 0.5, .decay_vectors = false};
  Trainer<double>(net, {.optimizer = adamw, .clip_norm = GENERATE(0.0, 1.0)})
      .step(test::make_random_matrix<double>(3, 20), zero_cost);
  CHECK((net.weights(0).array() == 0.75).all());
  CHECK((net.weights(1).array() == 0.75).all());
  CHECK((net.parameters().array() == 1).count() == 40 + 2 * 40 + 2);
}

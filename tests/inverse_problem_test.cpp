// Conditions that read trained parameters and values, pow, and checkpoints of conditions.
#include <ffwd/io.hpp>

#include "support/derivatives.hpp"
#include "support/files.hpp"

namespace {

const auto decay_equation = [](const auto& u, const auto& /*x*/) {
  return u.d(0) + u.parameter("rate") * u();
};
const auto compute_observation_error = [](const auto& u, const auto& /*x*/, const auto& v) {
  return u() - v[0];
};

Matrix<double> make_times(Index count) { return Eigen::RowVectorXd::LinSpaced(count, 0, 1); }

Network<double> make_decay_network() {
  Network<double> net({1, 6, 1}, {.hidden = Tanh{}, .output = Identity{}});
  net.add_parameter("rate", 1, 0.5);
  return net;
}

}  // namespace

TEST_CASE("Each method finds a coefficient, which is saved with the network", "[inverse_problem]") {
  const int method = GENERATE(0, 1, 2);
  Network<double> net = make_decay_network();
  const Condition equation(make_times(40), decay_equation);
  const Condition observations(make_times(20), (-1.5 * make_times(20)).array().exp().matrix(),
                               compute_observation_error);
  if (method == 0) levenberg_marquardt(net, {equation, observations}, {.iterations = 60});
  if (method == 1) lbfgs(net, {equation, observations}, {.iterations = 300});
  if (method == 2) {  // Small batches shuffle the values with their points.
    train(
        net, {equation, observations},
        {.epochs = 400, .batch_size = 8, .optimizer = Adam{.rate = 0.03}, .schedule = OneCycle{}});
  }
  const test::TemporaryDirectory directory;
  save(net, directory / "model");
  Network<double> loaded = load<double>(directory / "model");
  CHECK(std::abs(loaded.tensor("rate")(0, 0) - 1.5) < (method == 0 ? 1e-6 : 1e-2));
}

TEST_CASE("The gradient of parameters and of pow matches central differences",
          "[inverse_problem]") {
  Network<double> net(1, [](Node<double> x) {
    return (x | Dense{5, Tanh{}} | Dense{2}) * x.add_parameter("gain", 2, 0.7);
  });
  net.add_parameter("k", 2, 1.3);
  const auto formula = [](const auto& u, const auto& x, const auto& v) {
    return ffwd::pow(u() - 1, 3) * u.parameter("gain", 1) + ffwd::pow(x[0], u.parameter("k", 1)) +
           ffwd::pow(u.d(0) * u.d(0) + 1, v[1]) + ffwd::pow(2, u.dd(0, 0)) + ffwd::pow(v[0], -2);
  };
  // So many points are split into shards, which accumulate separately.
  const Index count = GENERATE(3, 12'000);
  const Matrix<double> values = test::make_random_matrix<double>(2, count).array() - 2;
  const std::vector<Condition> conditions{{make_times(count), values, formula}};
  const auto data = test::make_random_data(net, 3);
  const auto get_cost = [&](const Network<double>& candidate) {
    return test::compute_cost_and_gradient(candidate, data, conditions).first;
  };
  const Vector<double> direction = test::make_random_matrix<double>(net.parameter_count(), 1);
  Network<double> forward = net;
  Network<double> backward = net;
  forward.set_parameters(net.parameters() + 1e-6 * direction);
  backward.set_parameters(net.parameters() - 1e-6 * direction);
  const double expected = (get_cost(forward) - get_cost(backward)) / 2e-6;
  CHECK(std::abs(test::compute_cost_and_gradient(net, data, conditions).second.dot(direction) -
                 expected) < 1e-7 * std::abs(expected));
}

TEST_CASE("pow in a formula matches std::pow", "[inverse_problem]") {
  const auto evaluate = [](double base, double exponent, bool is_constant) {
    Network<double> net({1, 1}, {.output = Identity{}});
    net.weights(0).setZero();
    const Condition condition(
        Matrix<double>{{base}}, Matrix<double>{{exponent}},
        [&](const auto& u, const auto& x, const auto& v) {
          return u() - (is_constant ? ffwd::pow(x[0], exponent) : ffwd::pow(x[0], v[0]));
        });
    train(net, condition, {.epochs = 1, .optimizer = Sgd{.rate = 1}});
    return net.biases(0)[0];
  };
  for (const double exponent : {0.0, 1.0, 2.5, 7.0}) {
    for (const double base : {0.0, 0.3, 12.0}) {
      const double expected = std::pow(base, exponent);
      CHECK(std::abs(evaluate(base, exponent, true) - expected) <= 1e-14 * expected);
      CHECK(std::abs(evaluate(base, exponent, false) - expected) <= 1e-14 * expected);
    }
  }
  CHECK(evaluate(-2, -3, true) == -0.125);
  CHECK_THROWS_ERROR("not finite", evaluate(-2, 0.5, true));
}

TEST_CASE("Invalid values and parameter names are rejected", "[inverse_problem]") {
  Network<double> net = make_decay_network();
  const Matrix<double> t = make_times(5);
  const auto solve = [&](const auto& formula) { return lbfgs(net, Condition(t, t, formula)); };
  CHECK_THROWS_ERROR("5 points but its values are 1 x 4",
                     Condition(t, make_times(4), compute_observation_error));
  CHECK_THROWS_ERROR("values hold", Condition(t, t / 0, compute_observation_error));
  CHECK_THROWS_ERROR("reads value 1 but the condition's values run from 0 to 0",
                     solve([](auto u, auto /*x*/, auto v) { return u() - v[1]; }));
  CHECK_THROWS_ERROR("no tensor 'rat'; expected one of rate",
                     solve([](auto u, auto /*x*/, auto /*v*/) { return u.parameter("rat"); }));
  CHECK_THROWS_ERROR("reads element 1 but parameter 'rate' has a size of 1",
                     solve([](auto u, auto /*x*/, auto /*v*/) { return u.parameter("rate", 1); }));
  Condition observations(t, t, compute_observation_error);
  CHECK_THROWS_ERROR("call set_points(points, values)", observations.set_points(t));
  CHECK_THROWS_ERROR("values has 2 rows; expected 1",
                     observations.set_points(t, t.replicate(2, 1)));
}

TEST_CASE("A run on resampled conditions resumes bitwise from its checkpoint",
          "[inverse_problem]") {
  const test::TemporaryDirectory directory;
  const Checkpoint checkpoint{.path = directory / "run"};
  Network<double> net = make_decay_network();
  const auto run = [&](Index epochs, bool is_saved, Index point_count = 9, double weight = 1) {
    const Condition equation(make_times(7), decay_equation, {.weight = weight});
    Condition observations(make_times(point_count), make_times(point_count),
                           compute_observation_error);
    const auto resample = [&](const EpochReport& report) {
      observations.set_points(make_times(report.epoch + 2), -make_times(report.epoch + 2));
    };
    const TrainOptions<double> options{.epochs = epochs, .batch_size = 3, .on_epoch = resample};
    net = make_decay_network();
    return is_saved ? train(net, {equation, observations}, options, checkpoint)
                    : train(net, {equation, observations}, options);
  };
  const History expected = run(6, false);
  const Vector<double> expected_parameters = net.parameters();
  run(3, true);
  CHECK_THROWS_ERROR("differs in the points", run(6, true, 8));
  CHECK_THROWS_ERROR("the weight of condition 0", run(6, true, 9, 2));
  const History history = run(6, true);
  CHECK(net.parameters() == expected_parameters);
  CHECK(load<double>(checkpoint.path).parameters() == expected_parameters);
  REQUIRE(history.epochs.size() == 6);
  CHECK(history.epochs[1].condition_costs == expected.epochs[1].condition_costs);
  CHECK(history.epochs[5].condition_costs == expected.epochs[5].condition_costs);
}

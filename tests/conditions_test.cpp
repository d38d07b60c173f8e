// Conditions, against their formulas on Jacobians and Hessians, and against known solutions.
#include "ffwd/training/terms/residuals.hpp"
#include "support/derivatives.hpp"

namespace {

// Implements a formula's `u` at one point, in double.
struct NumericSolution {
  const Network<double>* net;
  Vector<double> x;
  Index output = 0;

  double operator()() const { return net->feedforward(x)[output]; }
  double d(Index j) const { return net->jacobian(x)(output, j); }
  double dd(Index j, Index k) const { return net->hessian(x, output)(j, k); }
  NumericSolution operator[](Index i) const { return {net, x, i}; }
};

template <class F>
Index count_jet_components(const F& formula) {
  detail::Formula traced_formula;
  const detail::ParameterLayout parameters;
  const detail::Symbol result = formula(detail::Solution(traced_formula, 3, 2, parameters),
                                        detail::PointColumns(traced_formula, 3));
  return detail::Residuals(traced_formula, std::array{result.get_node_index(traced_formula)})
      .component_count;
}

template <class S>
Matrix<S> make_linspace(double low, double high, Index count) {
  return Vector<double>::LinSpaced(count, low, high).transpose().cast<S>();
}

const auto oscillator_equation = [](const auto& u, const auto& /*x*/) { return u.dd(0, 0) + u(); };
const auto initial_conditions = [](const auto& u, const auto& /*x*/) {
  return std::array{u(), u.d(0) - 1};
};

}  // namespace

TEST_CASE("A condition's cost is its formula's, and its gradient matches central differences",
          "[conditions]") {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  for (const Network<double>& net : test::make_smooth_networks()) {
    const auto formula = [last = net.output_size() - 1](const auto& u, const auto& x) {
      const auto laplacian = u.dd(0, 0) + u.dd(1, 1) / 2;
      return std::array{
          (2 + ffwd::cos(x[1])) * laplacian - 3 * u[last].dd(1, 0) + u() * u[last].d(1),
          ffwd::select(x[0] > 0, ffwd::tanh(u.dd(0, 0)), laplacian - x[0])};
    };
    const Matrix<double> points =
        test::make_random_matrix<double>(net.input_size(), net.parameter_count() < 20 ? 600 : 4);
    const auto data = test::make_random_data(net, 3);
    double expected = mean_cost(net, data);
    for (const auto x : points.colwise()) {
      for (const double residual : formula(NumericSolution{&net, x}, x))
        expected += 0.7 * residual * residual / 2 / static_cast<double>(points.cols());
    }
    const std::vector<Condition> conditions{{points, formula, {.weight = 0.7}}};
    const auto cost = [&](const Network<double>& candidate) {
      return test::compute_cost_and_gradient(candidate, data, conditions).first;
    };
    CAPTURE(net.input_size(), net.output_size(), net.activation(0).name());
    CHECK(std::abs(cost(net) - expected) < 1e-11 * expected);
    CHECK(test::compute_max_relative_error(
              test::compute_cost_and_gradient(net, data, conditions).second,
              test::compute_numerical_gradient(net, cost)) < 1e-6);
  }
}

TEST_CASE("Only the derivatives that a formula reads have jet components", "[conditions]") {
  CHECK(count_jet_components([](auto u, auto x) { return u() - x[2]; }) == 1);
  CHECK(count_jet_components([](auto u, auto /*x*/) { return u.d(2) * u[1].d(2); }) == 2);
  CHECK(count_jet_components([](auto u, auto x) {
          return x[0] * (u.dd(0, 0) + u.dd(1, 1)) + (u[1].dd(0, 0) + u[1].dd(1, 1)) / 3;
        }) == 4);
  CHECK(count_jet_components([](auto u, auto /*x*/) { return u.dd(0, 0) * u.dd(1, 1); }) == 5);
}

TEST_CASE("Each method solves a differential equation, and reports each condition",
          "[conditions]") {
  const int method = GENERATE(0, 1, 2);
  Network<double> net({1, 12, 1}, {.hidden = Tanh{}, .output = Identity{}});
  const Condition interior(make_linspace<double>(0, 3, 60), oscillator_equation);
  const Condition start(make_linspace<double>(0, 0, 1), initial_conditions, {.weight = 2});
  const History history =
      method == 0 ? levenberg_marquardt(net, {interior, start})
      : method == 1
          ? lbfgs(net, {interior, start}, {.iterations = 600})
          : train(net, {interior, start},
                  {.epochs = 500, .batch_size = 16, .optimizer = Soap{}, .schedule = OneCycle{}});
  const Matrix<double> x = make_linspace<double>(0.1, 2.9, 23);
  CHECK(test::compute_max_relative_error(net.feedforward(x), x.array().sin().matrix()) <
        (method == 0 ? 1e-4 : 5e-3));
  const EpochReport& last = history.epochs.back();
  REQUIRE(last.condition_costs.size() == 2);
  CHECK(std::abs(last.condition_costs[0] + last.condition_costs[1] - last.cost) < 1e-9 * last.cost);
}

TEST_CASE("Data and a condition together determine a unique solution", "[conditions]") {
  Network<double> net({1, 12, 1}, {.hidden = Tanh{}, .output = Identity{}});
  Dataset<double> data{make_linspace<double>(0, 1, 2)};
  data.targets = data.inputs.array().cos();
  const Matrix<double> x = make_linspace<double>(0, 3, 40);
  levenberg_marquardt(net, data, Condition(x, oscillator_equation), {.iterations = 80});
  CHECK(test::compute_max_relative_error(net.feedforward(x), x.array().cos().matrix()) < 1e-4);
}

TEST_CASE("New points and captured values take effect from the next epoch", "[conditions]") {
  const bool uses_solver = GENERATE(false, true);
  Network<float> net({1, 1}, {.output = Identity{}});
  double offset = 0;
  Condition target(make_linspace<float>(0, 0, 1),
                   [&](const auto& u, const auto& x) { return u() - x[0] * x[0] - offset; });
  const auto update_condition = [&](const EpochReport& report) {
    if (report.epoch == 0) target.set_points(make_linspace<float>(2, 2, 5));
    if (report.epoch == 1) offset = 3;
  };
  net.biases(0)[0] = 1;
  uses_solver ? levenberg_marquardt(net, target, {.iterations = 9, .on_epoch = update_condition})
              : train(net, target,
                      {.epochs = 50, .optimizer = Sgd{.rate = 0.2}, .on_epoch = update_condition});
  CHECK(std::abs(net.feedforward(make_linspace<float>(2, 2, 1))(0) - 7) < 1e-4);
}

TEST_CASE("on_epoch may raise a formula's factor from 0, and reallocate the vector of conditions",
          "[conditions]") {
  Network<double> net({1, 1}, {.output = Identity{}});
  double factor = 0;
  std::vector<Condition> conditions{
      {make_linspace<double>(0, 0, 1), [&](auto u, auto /*x*/) { return factor * (u() - 2); }}};
  const auto update_condition = [&](const EpochReport& /*report*/) {
    factor = 1;
    conditions.push_back(conditions[0]);
  };
  const History history = train(
      net, conditions, {.epochs = 3, .optimizer = Sgd{.rate = 1}, .on_epoch = update_condition});
  CHECK(history.epochs[0].cost == 0);
  CHECK(net.biases(0)[0] == 2);
}

TEST_CASE("Invalid conditions are rejected, and leave the network unchanged", "[conditions]") {
  Network<float> net({1, 4, 1}, {.hidden = Relu{}, .output = Identity{}});
  const Network<float> start = net;
  const Matrix<float> x = make_linspace<float>(-1, 1, 5);
  const Condition valid_condition(x, initial_conditions);
  const auto train_with_formula = [&](const auto& formula) {
    return train(net, {valid_condition, Condition(x, formula)});
  };
  CHECK_THROWS_ERROR("in condition 1: the formula reads second derivatives, but those of a relu",
                     train_with_formula(oscillator_equation));
  CHECK_THROWS_ERROR("reads input 1",
                     train_with_formula([](auto u, auto /*x*/) { return u.d(1); }));
  CHECK_THROWS_ERROR("reads input -1",
                     train_with_formula([](auto u, auto point) { return u() + point[-1]; }));
  CHECK_THROWS_ERROR("reads output 1",
                     train_with_formula([](auto u, auto /*x*/) { return u[1](); }));
  CHECK_THROWS_ERROR("does not depend on the network",
                     train_with_formula([](auto /*u*/, auto point) { return point[0]; }));
  CHECK_THROWS_ERROR("condition 1 is not finite", train_with_formula([](auto u, auto point) {
                       return u() + ffwd::log(point[0]);
                     }));
  CHECK_THROWS_ERROR("pass the transpose",
                     lbfgs(net, Condition(x.transpose(), initial_conditions)));
  CHECK_THROWS_ERROR("no data", train(net, valid_condition, {.cost = Huber{}}));
  CHECK_THROWS_ERROR("dropout", train(net, valid_condition, {.dropout = 0.5}));
  CHECK_THROWS_ERROR("weight is -1", Condition(x, initial_conditions, {.weight = -1}));
  CHECK_THROWS_ERROR("0 points", Condition(x.leftCols(0), initial_conditions));
  CHECK_THROWS_ERROR("points hold -inf", Condition(x / 0, initial_conditions));
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(start));
}

// The parts of Levenberg-Marquardt, against finite differences and dense linear algebra.
#include "support/derivatives.hpp"

namespace {

// Gives access to a problem without solving it.
struct UnsolvedProblem final : detail::Problem<double> {
  using Problem::Problem;
  std::optional<detail::Point> evaluate(const Vector<double>& /*weights*/) override { return {}; }
  bool advance(detail::Point& /*current*/) override { return false; }
};

// It has shared tensors, an embedding, and a parameter that is also a node.
Network<double> make_graph_with_shared_tensors() {
  Network<double> net(2, [](Node<double> x) {
    const Shared<double> block{Dense{2, Tanh{}}, LayerNorm{.epsilon = 0.5}};
    const Shared<double> wide{Dense{11, Tanh{}}, Dense{2}};
    const auto gain = x.add_parameter("gain", 2, 0.7);
    return (x | block | block) * gain + (x | wide | wide) + (x * 0 | Embedding{2, 1}) * x;
  });
  return net;
}

}  // namespace

TEST_CASE("The residuals give the cost, and their Jacobian matches central differences",
          "[least_squares]") {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  std::vector<Network<double>> networks = test::make_smooth_networks();
  networks.push_back(make_graph_with_shared_tensors());
  for (Network<double>& net : networks) {
    if (net.activation(net.depth() - 1).is<LogSoftmax>()) continue;  // It has no quadratic cost.
    net.add_parameter("k", 2, 0.3);
    const Index output_size = net.output_size();
    const auto formula = [&](const auto& u, const auto& x, const auto& v) {
      return std::array{u.parameter("k", 1) * u.dd(0, 1) + u() * u[output_size - 1].d(1) - v[0],
                        u.d(0) * u.parameter("k") + x[0] * u.parameter("k", 1)};
    };
    const std::vector<Condition> conditions{{test::make_random_matrix<double>(net.input_size(), 50),
                                             test::make_random_matrix<double>(1, 50, 2),
                                             formula,
                                             {.weight = 0.7}}};
    const auto data = test::make_random_data(net, 3);
    const Matrix<double> jacobians =
        test::make_random_matrix<double>(net.input_size() * output_size, 3);
    const SolverOptions<double> options{.cost = Quadratic{},
                                        .target_jacobians = jacobians,
                                        .jacobian_weight = 0.5,
                                        .sample_weights = {1, 0.2, 3}};
    const Conditions<double> terms = conditions;
    UnsolvedProblem problem(net, detail::make_batch<double>(data.inputs, data.targets, output_size),
                            terms.terms, options);
    detail::ResidualEvaluator<double> evaluator(problem);
    const auto get_residuals = [&](const Vector<double>& weights) {
      return evaluator.compute_residuals(weights).value_or(Vector<double>());
    };
    const Vector<double> weights = net.parameters();
    const Vector<double> residuals = get_residuals(weights);
    const auto [cost, gradient] =
        test::compute_cost_and_gradient(net, data, conditions,
                                        {.cost = Quadratic{},
                                         .sample_weights = options.sample_weights,
                                         .target_jacobians = jacobians,
                                         .jacobian_weight = 0.5});
    CAPTURE(net.input_size(), output_size, net.parameter_count());
    CHECK(std::abs(residuals.squaredNorm() / 2 - cost) < 1e-12 * cost);

    const Vector<double> direction = test::make_random_matrix<double>(weights.size(), 1, 3);
    const Vector<double> difference =
        (get_residuals(weights + 1e-6 * direction) - get_residuals(weights - 1e-6 * direction)) /
        2e-6;
    for (const Index max_elements : {Index{1} << 20, Index{100}}) {
      detail::Jacobian<double> jacobian(problem, evaluator, max_elements);
      jacobian.set_weights(weights);
      CHECK(test::compute_max_relative_error(jacobian.multiply(direction), difference) < 1e-6);
      CHECK(test::compute_max_relative_error(jacobian.multiply_transposed(residuals), gradient) <
            1e-10);
    }
  }
}

TEST_CASE("Both forms of the normal equations are solved, whether or not J is stored",
          "[least_squares]") {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  Network<double> net({3, 10, 14, 2}, {.hidden = Tanh{}, .output = Identity{}});
  const auto data = test::make_random_data(net, 150);
  const SolverOptions<double> options{.l2 = 0.01};
  const detail::PointTerms<double> no_conditions;
  UnsolvedProblem problem(net, detail::make_batch<double>(data.inputs, data.targets, 2),
                          no_conditions, options);
  detail::ResidualEvaluator<double> evaluator(problem);
  detail::Jacobian<double> jacobian(problem, evaluator, GENERATE(1 << 20, 30'000));
  detail::Point point{net.parameters()};
  point.residuals = test::make_random_matrix<double>(evaluator.row_count(), 1);
  jacobian.set_weights(point.weights);
  const Vector<double> data_gradient = jacobian.multiply_transposed(point.residuals);
  point.gradient = data_gradient + problem.penalties.cwiseProduct(point.weights);

  const auto check_solutions = [&](detail::NormalEquations<double>&& equations) {
    equations.assemble(0.02);
    CHECK_FALSE(equations.factor(-1));
    REQUIRE(equations.factor(0.05));
    const auto multiply = [&](const Vector<double>& x) -> Vector<double> {
      return jacobian.multiply_transposed(jacobian.multiply(x)) +
             (equations.get_damping() + problem.penalties).cwiseProduct(x);
    };
    CHECK(test::compute_max_relative_error(multiply(equations.solve_step(point)), -point.gradient) <
          1e-11);
    CHECK(test::compute_max_relative_error(
              multiply(equations.solve_correction(point.residuals, point.weights)),
              jacobian.multiply_transposed(jacobian.multiply(point.weights)) - data_gradient) <
          1e-11);
  };
  check_solutions(detail::PrimalEquations<double>(problem, jacobian));
  check_solutions(detail::DualEquations<double>(problem, jacobian));
}

TEST_CASE("Levenberg-Marquardt gives the same bits at any thread count", "[least_squares]") {
  const Network<float> initial_net({3, 16, 20, 1}, {.hidden = Tanh{}, .output = Identity{}});
  const auto data = test::make_random_data(initial_net, GENERATE(300, 1100));
  const auto solve = [&](Index threads) {
    Network<float> net = initial_net;
    levenberg_marquardt(net, data, {.iterations = 1, .threads = threads});
    return net.parameters();
  };
  const Vector<float> expected = solve(1);
  CHECK(expected != initial_net.parameters());
  CHECK(solve(3) == expected);
}

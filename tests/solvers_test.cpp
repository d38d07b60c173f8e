#include <ffwd/solvers.hpp>

#include "support/allocations.hpp"
#include "support/support.hpp"

TEST_CASE("Both solvers find ridge regression's solution", "[solvers]") {
  Network<double> net({6, 2}, {.output = Identity{}});
  const auto data = test::make_random_data(net, 300);
  const SolverOptions<double> options{.l2 = 0.1, .tolerance = 1e-9};
  const History history =
      GENERATE(true, false) ? lbfgs(net, data, options) : levenberg_marquardt(net, data, options);

  const Matrix<double> x = data.inputs.colwise() - data.inputs.rowwise().mean();
  const Matrix<double> gram = x * x.transpose() / 300 + 0.1 * Matrix<double>::Identity(6, 6);
  CHECK(test::compute_max_relative_error(net.weights(0) * gram,
                                         data.targets * x.transpose() / 300) < 1e-6);
  CHECK(history.epochs.size() < 30);
  CHECK(std::abs(history.epochs.back().cost - mean_cost(net, data)) < 1e-14);
}

TEST_CASE("The solvers fit a scaled curve closely", "[solvers]") {
  Network<double> net({1, 6, 2}, {.hidden = Tanh{}, .output = Identity{}});
  const Matrix<double> x = 50 * test::make_random_matrix<double>(1, 100);
  Matrix<double> y(2, 100);
  y << 1000 * (x.array() / 20).sin(), (x.array() / 50).square();
  fit_scaling(net, x, y);
  Network<double> second_net = net;
  CHECK(levenberg_marquardt(net, x, y, {.iterations = 60}).epochs.back().cost < 1e-5);
  CHECK(lbfgs(second_net, x, y).epochs.back().cost < 1e-4);
}

TEST_CASE("Levenberg-Marquardt rejects other costs and oversized problems", "[solvers]") {
  Network<double> large({1, 6000, 2});
  CHECK_THROWS_ERROR(
      "24002 parameters and 18000 residuals, so Levenberg-Marquardt would need 2.6 GB",
      levenberg_marquardt(large, test::make_random_data(large, 9000)));
  Network<double> net({2, 3, 1});
  const auto data = test::make_random_data(net, 2);
  CHECK_THROWS_ERROR("not huber", levenberg_marquardt(net, data, {.cost = Huber{}}));
  CHECK_THROWS_ERROR("sample_weights has 1 values but there are 2",
                     levenberg_marquardt(net, data, {.sample_weights = {1}}));
}

TEST_CASE("Levenberg-Marquardt fits few samples with more parameters than its limit", "[solvers]") {
  Network<double> net({120, 140, 1}, {.hidden = Tanh{}, .output = Identity{}});
  REQUIRE(net.parameter_count() > levenberg_marquardt_limit);
  const auto data = test::make_random_data(net, 5);
  const auto allocations =
      test::count_allocations([&] { levenberg_marquardt(net, data, {.iterations = 6}); });
  CHECK(rmse(net, data) < 1e-7);
  CHECK(allocations.bytes < 200'000'000);
}

TEST_CASE("Both solvers find weighted least squares with missing targets", "[solvers]") {
  Network<double> net({1, 2}, {.output = Identity{}});
  const Matrix<double> x{{0, 0, 1, 1}};
  const Matrix<double> y{{1, 5, 4, 100}, {test::nan<double>, 3, 7, -100}};
  const SolverOptions<double> options{.cost = Masked{Quadratic{}}, .sample_weights = {3, 1, 2, 0}};
  const History history =
      GENERATE(true, false) ? lbfgs(net, x, y, options) : levenberg_marquardt(net, x, y, options);
  const Matrix<double> expected{{2, 4}, {3, 7}};
  CHECK(test::compute_max_relative_error(net.feedforward(x.middleCols(1, 2)), expected) < 1e-7);
  CHECK(std::abs(history.epochs.back().cost - (3 * 1 + 1 * 9) / 8.0) < 1e-12);
}

TEMPLATE_TEST_CASE("The solvers' relative error is independent of the targets' magnitude",
                   "[solvers]", float, double) {
  using S = TestType;
  const Matrix<S> x = test::make_random_matrix<S>(1, 60);
  const S scale = GENERATE(S{1e-4F}, S{1}, S{1e4F});
  const Matrix<S> y = scale * (3 * x.array()).sin();
  Network<S> net({1, 8, 1}, {.hidden = Tanh{}, .output = Identity{}});
  Network<S> second_net = net;
  lbfgs(net, x, y);
  levenberg_marquardt(second_net, x, y, {.iterations = 40});
  CHECK(rmse(net, x, y) < 3e-3 * scale);
  CHECK(rmse(second_net, x, y) < 3e-3 * scale);
}

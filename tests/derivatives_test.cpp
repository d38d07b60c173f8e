// Hessians and gradient data, against central differences and values recorded from JAX.
#include <ffwd/fit.hpp>

#include "support/allocations.hpp"
#include "support/derivatives.hpp"

namespace {

// The central differences of a Jacobian's row.
Matrix<double> compute_numerical_hessian(const Network<double>& net, const Vector<double>& x,
                                         const Vector<double>& weights) {
  constexpr double h = 1e-5;
  Matrix<double> result(x.size(), x.size());
  for (Index j = 0; j < x.size(); ++j) {
    const Vector<double> step = h * Vector<double>::Unit(x.size(), j);
    result.col(j) =
        (net.jacobian(x + step) - net.jacobian(x - step)).transpose() * weights / (2 * h);
  }
  return result;
}

template <class S>
Matrix<S> compute_jacobians(const Network<S>& net, const Matrix<S>& inputs) {
  Matrix<S> jacobians(net.input_size() * net.output_size(), inputs.cols());
  for (Index i = 0; i < inputs.cols(); ++i)
    jacobians.col(i) = net.jacobian(inputs.col(i)).transpose().reshaped();
  return jacobians;
}

// Uses the operators and functions that docs/policies.md lists for `T`.
struct AllOperationsActivation {
  template <class T>
  T value(T z) const {
    return z * z * z / 3 + select(z > 1, z, T(0));
  }
  template <class T>
  T derivative(T z, T /*a*/) const {
    T sum{};
    sum += exp(log(+z * z + 1)) - 1;
    sum *= sin(z) * sin(z) + cos(z) * cos(z);
    sum /= sqrt(T(4)) / 2 + (erfc(z) + erfc(-z) - 2) + (log1p(expm1(z)) - z) + (tanh(z) + tanh(-z));
    sum -= ffwd::maximum(z, 0) - ffwd::minimum(0, z) - abs(z);
    return sum + select((z >= 1 && !(z == 1)) || (0 != z && z <= -1e9), 1, 0);
  }
};

struct PlainCube {
  static double value(double z) { return z * z * z; }
  static double derivative(double z, double /*a*/) { return 3 * z * z; }
};

// A smooth function of six inputs, with its gradient.
struct SmoothDataWithGradients {
  Dataset<double> data;
  Matrix<double> gradients;

  SmoothDataWithGradients(Index count, std::uint64_t seed)
      : data{test::make_random_matrix<double>(6, count, seed)} {
    const Vector<double> wave_vector = Vector<double>::LinSpaced(6, -1, 1.5);
    const Eigen::ArrayXXd wave = wave_vector.transpose() * data.inputs;
    const Eigen::ArrayXXd gaussian = (-data.inputs.colwise().squaredNorm().array() / 3).exp();
    data.targets = wave.sin() + 2 * gaussian;
    gradients = wave_vector * wave.cos().matrix() -
                data.inputs * (4 * gaussian / 3).matrix().reshaped().asDiagonal();
  }
};

}  // namespace

TEST_CASE("Hessians match central differences through every kind of layer", "[derivatives]") {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  for (const Network<double>& net : test::make_smooth_networks()) {
    const Index size = net.input_size();
    const Vector<double> x = test::make_random_matrix<double>(size, 1, 5);
    const Vector<double> weights = test::make_random_matrix<double>(net.output_size(), 1, 6);
    const Matrix<double> expected = compute_numerical_hessian(net, x, weights);
    CAPTURE(size, net.output_size(), net.activation(0).name());

    Predictor<double> predictor(net, {.max_batch = 2 * (size % 2)});
    Matrix<double> hessian(size, size);
    Vector<double> product = x;
    CHECK(test::count_allocations([&] {
            predictor.hessian(x, weights, hessian);
            predictor.hessian_product(x, weights, product, product);
          }).count == 0);
    CHECK(test::compute_max_relative_error(hessian, expected) < 1e-6);
    CHECK(hessian == hessian.transpose());
    CHECK(test::compute_max_relative_error(product, expected * x) < 1e-6);
    const Index last = net.output_size() - 1;
    CHECK(test::compute_max_relative_error(
              net.hessian(x, last),
              compute_numerical_hessian(net, x, Vector<double>::Unit(last + 1, last))) < 1e-6);
  }
}

TEST_CASE("Every activation has its higher derivatives", "[derivatives]") {
  std::vector<Activation<double>> activations{AllOperationsActivation{}};
  std::apply([&](auto... policy) { (activations.emplace_back(policy), ...); },
             detail::BuiltInActivations{});
  for (const Activation<double>& f : activations) {
    if (f.is<Identity>() || !f.is_elementwise()) continue;
    CAPTURE(f.name());
    const Network<double> net(2, {{5, Tanh{}}, {4, f}, {1, Identity{}}});
    const Condition curvature(test::make_random_matrix<double>(2, 3),
                              [](const auto& u, const auto&) { return u.dd(0, 1); });
    const auto cost = [&](const Network<double>& candidate) {
      return test::compute_cost_and_gradient(candidate, {}, {curvature});
    };
    CHECK(test::compute_max_relative_error(
              cost(net).second, test::compute_numerical_gradient(net, [&](const auto& candidate) {
                return cost(candidate).first;
              })) < 1e-6);

    const Vector<double> x = Vector<double>::Constant(1, 0.3);
    const Network<double> single_unit_net = test::make_activation_network(f);
    CHECK(std::abs(single_unit_net.hessian(x)(0) -
                   compute_numerical_hessian(single_unit_net, x, x / 0.3)(0)) < 1e-7);
    // At z = -1200, a sigmoid's exponential overflows.
    CHECK((!f.is_built_in() || single_unit_net.hessian(x * -4000).allFinite()));
  }
}

TEST_CASE("Derivatives match those recorded from JAX", "[derivatives]") {
#include "recorded/derivatives.inc"
  const auto to_column = [](const std::vector<double>& values) {
    return samples(values, values.size());
  };
  Network<double> net(2, {{3, Tanh{}}, {3, Silu{}}, {2, Identity{}}});
  net.set_parameters(Eigen::ArrayXd::LinSpaced(29, 1, 29).sin());
  const Matrix<double> x = Eigen::ArrayXd::LinSpaced(8, 0, 7).cos().reshaped(2, 4);
  CHECK(test::compute_max_relative_error(net.hessian(x.col(0), 1).reshaped(), to_column(hessian)) <
        1e-13);

  const Condition condition(
      x,
      [](const auto& u, const auto& point) {
        return std::array{u.dd(0, 0) + 2 * u.dd(1, 1) + u[1]() * u.d(1) - ffwd::sin(point[0]),
                          point[1] * u[1].dd(0, 1)};
      },
      {.weight = 5});
  CHECK(
      test::compute_max_relative_error(test::compute_cost_and_gradient(net, {}, {condition}).second,
                                       to_column(condition_gradient)) < 1e-12);
  CHECK(test::compute_max_relative_error(
            test::compute_cost_and_gradient(
                net, {x, x}, {}, {.target_jacobians = x.replicate(2, 1), .jacobian_weight = 3})
                .second,
            to_column(sobolev_gradient)) < 1e-12);
}

TEST_CASE("The gradient of a cost of Jacobians matches central differences", "[derivatives]") {
  for (const Network<double>& net : test::make_smooth_networks()) {
    const Index count = net.parameter_count() < 100 ? 300 : 3;
    const auto data = test::make_random_data(net, count);
    const Matrix<double> targets =
        test::make_random_matrix<double>(net.input_size() * net.output_size(), count, 7);
    const Matrix<double> scale_factors =
        (input_scaling(net)
             ? Matrix<double>(input_scaling(net)->deviation *
                              target_scaling(net)->deviation.cwiseInverse().transpose())
             : Matrix<double>::Ones(net.input_size(), net.output_size()));
    const auto cost = [&](const Network<double>& candidate) {
      const Matrix<double> residuals = scale_factors.reshaped().asDiagonal() *
                                       (compute_jacobians(candidate, data.inputs) - targets);
      return mean_cost(candidate, data) +
             0.3 * residuals.squaredNorm() / 2 / static_cast<double>(count);
    };
    CAPTURE(net.input_size(), net.output_size(), net.activation(0).name());
    const auto [value, gradient] = test::compute_cost_and_gradient(
        net, data, {}, {.target_jacobians = targets, .jacobian_weight = 0.3});
    CHECK(std::abs(value - cost(net)) < 1e-11 * value);
    CHECK(test::compute_max_relative_error(gradient, test::compute_numerical_gradient(net, cost)) <
          1e-6);
  }
}

TEST_CASE("Target Jacobians are shuffled with their samples, and count in the validation cost",
          "[derivatives]") {
  const Network<float> teacher({3, 20, 2}, {.hidden = Tanh{}, .output = Identity{}});
  Dataset<float> data{test::make_random_matrix<float>(3, 700)};
  data.targets = teacher.feedforward(data.inputs);
  const Matrix<float> jacobians = compute_jacobians(teacher, data.inputs);
  Network<float> net = teacher;
  const EpochReport report = train(net, data,
                                   {.epochs = 1,
                                    .batch_size = 300,
                                    .optimizer = Sgd{},
                                    .validation = data,
                                    .target_jacobians = jacobians,
                                    .validation_jacobians = jacobians.array() + 1})
                                 .epochs[0];
  CHECK(report.cost < 1e-12);
  CHECK(std::abs(report.validation_cost.value_or(0) - 3) < 1e-4);
}

TEST_CASE("Target Jacobians reduce the held-out error by a factor of 10", "[derivatives]") {
  const SmoothDataWithGradients training_set(100, 1);
  const SmoothDataWithGradients held_out(1000, 2);
  const auto compute_error_after_training = [&](const SolverOptions<double>& options) {
    Network<double> net({6, 12, 12, 1}, {.hidden = Tanh{}, .output = Identity{}});
    fit_scaling(net, training_set.data);
    levenberg_marquardt(net, training_set.data, options);
    return rmse(net, held_out.data);
  };
  CHECK(compute_error_after_training(
            {.iterations = 100, .target_jacobians = training_set.gradients}) <
        compute_error_after_training({.iterations = 100}) / 10);
  CHECK(rmse(fit(training_set.data, {.effort = 0.05, .target_jacobians = training_set.gradients})
                 .network,
             held_out.data) <
        rmse(fit(training_set.data, {.effort = 0.05}).network, held_out.data) / 3);
}

TEST_CASE("Invalid arguments for Jacobians and Hessians are rejected", "[derivatives]") {
  Network<float> net({3, 4, 2}, {.hidden = Tanh{}, .output = Identity{}});
  const Network<float> start = net;
  const auto data = test::make_random_data(net, 5);
  Matrix<float> jacobians = Matrix<float>::Zero(6, 5);
  CHECK_THROWS_ERROR("have 3 rows but need 6", train(net, data, {.target_jacobians = data.inputs}));
  CHECK_THROWS_ERROR("5 samples but target_jacobians have 4",
                     lbfgs(net, data, {.target_jacobians = jacobians.leftCols(4)}));
  CHECK_THROWS_ERROR("5 samples but target_jacobians have 4",
                     fit(data, {.target_jacobians = jacobians.leftCols(4)}));
  CHECK_THROWS_ERROR("jacobian_weight is 2", train(net, data, {.jacobian_weight = 2}));
  CHECK_THROWS_ERROR("no validation data", train(net, data, {.validation_jacobians = jacobians}));
  CHECK_THROWS_ERROR("dropout", train(net, data, {.dropout = 0.1, .target_jacobians = jacobians}));
  jacobians(4, 2) = test::nan<float>;
  CHECK_THROWS_ERROR("nan at sample 2, row 4", train(net, data, {.target_jacobians = jacobians}));
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(start));

  CHECK_THROWS_ERROR("output is 2", net.hessian(data.inputs.col(0), 2));
  CHECK_THROWS_ERROR("one sample but was given 5", net.hessian(data.inputs));
  CHECK_THROWS_ERROR("must be 3 x 3", Predictor<float>(net).hessian(
                                          data.inputs.col(0), data.targets.col(0), jacobians));
  net.set_activation(0, PlainCube{});
  CHECK_THROWS_ERROR("written for plain double", net.hessian(data.inputs.col(0)));
}

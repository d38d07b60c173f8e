// Costs of a whole output vector, and masked costs.
#include <ffwd/solvers.hpp>

#include "support/support.hpp"

namespace {

// ½ (a · y[0..n) − y[n])², for n outputs.
struct Projection {
  template <class S>
  S value(ConstVectorView<S> a, ConstVectorView<S> y, VectorView<S>& grad_output) const {
    const S error = a.dot(y.head(a.size())) - y[a.size()];
    grad_output = error * y.head(a.size());
    return error * error / 2;
  }
  Index target_size(Index outputs) const { return outputs + 1; }
};

// 1000 + 200 x, with noise whose standard deviation grows from 10 to 50.
Dataset<double> make_heteroscedastic_data(Index count, std::uint64_t seed) {
  detail::Random random(seed);
  Dataset<double> data{test::make_random_matrix<double>(1, count, seed + 1)};
  data.targets = data.inputs.unaryExpr(
      [&](double x) { return 1000 + 200 * x + (30 + 20 * x) * random.normal(); });
  return data;
}

}  // namespace

TEST_CASE("A vector cost receives unscaled values, and its gradient is correct", "[vector_cost]") {
  const bool softmax = GENERATE(false, true);
  Network<double> net({3, 6, 4}, {.output = softmax ? Activation<double>(Softmax{}) : Identity{}});
  if (!softmax) fit_scaling(net, test::make_random_data(net, 9));
  const Dataset<double> data{test::make_random_matrix<double>(3, 20),
                             test::make_random_matrix<double>(5, 20, 4)};
  const Matrix<double> errors =
      net.feedforward(data.inputs).cwiseProduct(data.targets.topRows(4)).colwise().sum() -
      data.targets.row(4);
  CHECK(std::abs(mean_cost(net, data, Projection{}) - errors.squaredNorm() / 40) < 1e-12);
  const Matrix<double> expected = test::compute_numerical_gradient(net, data, Projection{});
  CHECK(test::compute_max_relative_error(gradient(net, data, Projection{}).parameters(), expected) <
        1e-6);

  const Dataset<double> one{data.inputs.col(0), data.targets.col(0)};
  CHECK(test::compute_max_relative_error(
            net.backprop(one.inputs, one.targets, Projection{}).parameters(),
            test::compute_numerical_gradient(net, one, Projection{})) < 1e-6);

  const Vector<double> before = net.parameters();
  train(net, data,
        {.epochs = 1,
         .cost = Projection{},
         .optimizer = Sgd{.rate = 1},
         .sample_weights = std::vector<double>(20, 0.5),
         .transform = [](auto, auto, std::uint64_t) {}});
  CHECK(test::compute_max_relative_error(before - net.parameters(), expected / 2) < 1e-6);

  CHECK_THROWS_ERROR("takes 5 for 4 outputs",
                     train(net, data.inputs, data.inputs, {.cost = Projection{}}));
  CHECK_THROWS_ERROR("need classes",
                     train(net, data, {.cost = Projection{}, .class_weights = {1, 1, 1, 1}}));
  CHECK_THROWS_ERROR("use lbfgs()", levenberg_marquardt(net, data, {.cost = Projection{}}));
}

TEST_CASE("GaussianNll learns means and variances in the user's units", "[vector_cost]") {
  const Dataset<double> data = make_heteroscedastic_data(3000, 1);
  const Dataset<double> validation_data = make_heteroscedastic_data(500, 5);
  Network<double> net({1, 4, 2}, {.hidden = Tanh{}, .output = Identity{}});
  fit_scaling(net, data, GaussianNll{});
  CHECK(test::compute_max_relative_error(
            gradient(net, validation_data, GaussianNll{}).parameters(),
            test::compute_numerical_gradient(net, validation_data, GaussianNll{})) < 1e-6);
  if (GENERATE(true, false)) {
    lbfgs(net, data, {.iterations = 60, .cost = GaussianNll{}});
  } else {
    const History history = train(net, data,
                                  {.epochs = 40,
                                   .cost = GaussianNll{},
                                   .optimizer = Adam{.rate = 0.01},
                                   .average = 0.99,
                                   .validation = validation_data,
                                   .early_stopping = {.patience = 4}});
    CHECK(std::abs(*history.epochs[static_cast<std::size_t>(*history.best_epoch)].validation_cost -
                   mean_cost(net, validation_data, GaussianNll{})) < 1e-9);
  }
  const Matrix<double> outputs = net.feedforward(Matrix<double>{{-0.5, 0.5}});
  CHECK(test::compute_max_relative_error(GaussianNll::means(outputs), Matrix<double>{{900, 1100}}) <
        0.01);
  CHECK(test::compute_max_relative_error(GaussianNll::variances(outputs).cwiseSqrt(),
                                         Matrix<double>{{20, 40}}) < 0.1);

  Network<double> odd({1, 3}, {.output = Identity{}});
  CHECK_THROWS_ERROR("two outputs for each target", train(odd, data, {.cost = GaussianNll{}}));
}

TEST_CASE("A masked target has the gradient of a target that equals the output", "[vector_cost]") {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  const bool sigmoid = GENERATE(false, true);
  Network<double> net({3, 6, GENERATE(2, 11)},
                      {.output = sigmoid ? Activation<double>(Sigmoid{}) : Identity{}});
  const Cost<double> masked = sigmoid ? Cost<double>(Masked{CrossEntropy{}}) : Masked{Quadratic{}};
  Dataset<double> incomplete = test::make_random_data(net, 300);
  for (Index i = 0; i < incomplete.targets.size(); i += 3)
    incomplete.targets(i) = test::nan<double>;
  if (!sigmoid) {
    fit_scaling(net, incomplete, Masked{Quadratic{}});
    const auto row = incomplete.targets.row(0).array();
    CHECK(std::abs(target_scaling(net)->mean[0] - row.isNaN().select(0, row).sum() / 200) < 1e-12);
  }
  const Dataset<double> filled{incomplete.inputs,
                               incomplete.targets.array().isNaN().select(
                                   net.feedforward(incomplete.inputs), incomplete.targets)};
  CHECK(test::compute_max_relative_error(gradient(net, incomplete, masked).parameters(),
                                         gradient(net, filled).parameters()) < 1e-12);

  const double before = mean_cost(net, incomplete, masked);
  const History history =
      train(net, incomplete, {.epochs = 2, .cost = masked, .validation = incomplete});
  CHECK(*history.epochs.back().validation_cost < before);
  lbfgs(net, incomplete, {.iterations = 3, .cost = masked});
  CHECK(mean_cost(net, incomplete, masked) < *history.epochs.back().validation_cost);

  CHECK_THROWS_ERROR("must be finite", train(net, incomplete));
  incomplete.targets(1) = test::infinity<double>;
  CHECK_THROWS_ERROR("a missing target is a NaN", train(net, incomplete, {.cost = masked}));
  Network<double> classifier({3, 2}, {.output = Softmax{}});
  CHECK_THROWS_ERROR("cannot be masked",
                     Trainer<double>(classifier, {.cost = Masked{CrossEntropy{}}}));
}

TEST_CASE("GaussianNll omits masked targets", "[vector_cost]") {
  const Network<double> net({1, 2}, {.output = Identity{}});
  const Matrix<double> inputs{{0.5, 0.2}};
  CHECK(mean_cost(net, inputs, Matrix<double>{{3, test::nan<double>}}, Masked{GaussianNll{}}) ==
        mean_cost(net, inputs.col(0), Matrix<double>::Constant(1, 1, 3), GaussianNll{}) / 2);
}

// PerHead: a cost for each range of outputs.
#include <ffwd/io.hpp>
#include <ffwd/solvers.hpp>

#include "support/allocations.hpp"
#include "support/files.hpp"
#include "support/support.hpp"

namespace per_head {
namespace {

// The outputs are 3 of a Softmax, 2 of a Sigmoid, and 12 linear ones.
Network<double> make_network() {
  return {4, [](Node<double> x) {
            const auto trunk = x | Dense{6, Tanh{}};
            return concatenate(
                {trunk | Dense{3, Softmax{}}, trunk | Dense{2, Sigmoid{}}, trunk | Dense{12}});
          }};
}

// It has 16 targets, since GaussianNll takes one for two outputs.
auto make_cost() {
  return PerHead{Head{3, CrossEntropy{}, 2}, Head{2, Cost<double>{}}, Head{2, GaussianNll{}, 0.25},
                 Head{1, Masked{Quadratic{}}}, Head{9, Quadratic{}, 0.5}};
}

Dataset<double> make_data(Index sample_count) {
  Dataset<double> data{test::make_random_matrix<double>(4, sample_count),
                       3 * test::make_random_matrix<double>(16, sample_count, 2).array() + 5};
  for (Index i = 0; i < sample_count; ++i) {
    const auto x = data.inputs.col(i);
    data.targets.col(i).head(3) = Vector<double>::Unit(3, x[0] < -0.3 ? 0 : x[0] < 0.3 ? 1 : 2);
    data.targets.col(i).segment(3, 2) = (x.tail(2).array() > 0).cast<double>();
    if (i % 3 == 1) data.targets(6, i) = test::nan<double>;
  }
  return data;
}

// The cost of make_cost(), from its definition.
double compute_expected_cost(const Network<double>& net, const Dataset<double>& data) {
  const Eigen::ArrayXXd a = net.feedforward(data.inputs);
  const Eigen::ArrayXXd y = data.targets;
  const Eigen::ArrayXXd deviation =
      target_scaling(net) ? target_scaling(net)->deviation : Vector<double>::Ones(17);
  const Eigen::ArrayXXd error =
      (a.bottomRows(10) - y.bottomRows(10)) / deviation.bottomRows(10).replicate(1, a.cols());
  const double sum =
      -2 * (y.topRows(3) * a.topRows(3).log()).sum() -
      (y.middleRows(3, 2) > 0).select(a.middleRows(3, 2), 1 - a.middleRows(3, 2)).log().sum() +
      0.25 * (a.row(6) + (a.row(5) - y.row(5)).square() / a.row(6).exp()).sum() / 2 +
      error.row(0).isNaN().select(0, error.row(0)).square().sum() / 2 +
      0.5 * error.bottomRows(9).square().sum() / 2;
  return sum / static_cast<double>(a.cols());
}

}  // namespace

TEST_CASE("PerHead's cost matches its definition, and its gradient central differences",
          "[per_head]") {
  Network<double> net = make_network();
  const Dataset<double> data = make_data(GENERATE(1, 5, 300));
  if (data.inputs.cols() > 1 && GENERATE(true, false)) {
    fit_scaling(net, data, make_cost());
    CHECK(target_scaling(net)->deviation.head(5).isOnes());
    CHECK(target_scaling(net)->mean.tail(10).minCoeff() > 2);
  }
  const Gradient<double> actual = gradient(net, data, make_cost());
  CHECK(std::abs(actual.cost() / compute_expected_cost(net, data) - 1) < 1e-12);
  CHECK(std::abs(mean_cost(net, data, make_cost()) / actual.cost() - 1) < 1e-12);
  const Vector<double> step = 1e-6 * test::make_random_matrix<double>(net.parameter_count(), 1);
  const auto compute_cost_at = [&](const Vector<double>& parameters) {
    Network<double> moved = net;
    moved.set_parameters(parameters);
    return compute_expected_cost(moved, data);
  };
  const double change =
      (compute_cost_at(net.parameters() + step) - compute_cost_at(net.parameters() - step)) / 2;
  CHECK(std::abs(actual.parameters().dot(step) / change - 1) < 1e-6);

  const Vector<double> expected = net.parameters() - 0.1 * actual.parameters();
  Trainer<double>(net, {.cost = make_cost(), .optimizer = Sgd{.rate = 0.1}}).step(data);
  CHECK(test::compute_max_relative_error(net.parameters(), expected) < 1e-12);
}

TEST_CASE("Heads may divide one layer, in several ways for one network", "[per_head]") {
  const Network<double> net({2, 4, 5});
  const auto data = test::make_random_data(net, 20);
  for (const Cost<double>& cost : {Cost<double>(Quadratic{}), Cost<double>(CrossEntropy{})}) {
    for (const int count : {1, 3}) {
      const Gradient<double> actual =
          gradient(net, data, PerHead{Head{count, cost}, Head{5 - count, cost}});
      CHECK(test::compute_max_relative_error(actual.parameters(),
                                             gradient(net, data, cost).parameters()) < 1e-13);
    }
  }
  const PerHead mixed{Head{2, CrossEntropy{}}, Head{3, Huber{0.1}, 3}};
  CHECK(test::compute_max_relative_error(
            gradient(net, data, mixed).parameters(),
            test::compute_numerical_gradient(net, data, Cost<double>(mixed))) < 1e-6);
}

TEST_CASE("A head's cross-entropy is exact where its Softmax saturates", "[per_head]") {
  Network<double> net = make_network();
  net.weights(1).setZero();
  net.biases(1) = Eigen::Vector3d(2000, 0, -2000);
  Vector<double> target = Vector<double>::Unit(17, 2);
  const PerHead cost{Head{3, CrossEntropy{}}, Head{14, Quadratic{}, 0}};
  const Gradient<double> actual = net.backprop(Vector<double>::Ones(4), target, cost);
  CHECK(actual.cost() == 4000);
  CHECK(test::compute_max_relative_error(actual.biases(1), Eigen::Vector3d(1, 0, -1)) < 1e-15);
}

TEST_CASE("PerHead gives the same bits at any thread count, and its step allocates nothing",
          "[per_head]") {
  const Network<double> start({300, 300, 200}, {.output = Identity{}});
  const auto data = test::make_random_data(start, 300);
  const PerHead cost{Head{150, Huber{}, 0.5}, Head{50, Quadratic{}}};
  Network<double> serial = start;
  Network<double> parallel = start;
  Trainer<double> trainer(parallel, {.batch_size = 300, .cost = cost, .threads = 2});
  double loss = 0;
  CHECK(test::count_allocations([&] { loss = trainer.step(data); }).count == 0);
  CHECK(loss ==
        Trainer<double>(serial, {.batch_size = 300, .cost = cost, .threads = 1}).step(data));
  CHECK(std::abs(loss / mean_cost(start, data, cost) - 1) < 1e-12);
  CHECK(parallel.parameters() == serial.parameters());
}

TEST_CASE("PerHead trains with validation, checkpoints and L-BFGS", "[per_head]") {
  const Dataset<double> data = make_data(60);
  Network<double> start = make_network();
  fit_scaling(start, data, make_cost());
  const double initial_cost = compute_expected_cost(start, data);
  const test::TemporaryDirectory directory;
  TrainOptions<double> options{
      .batch_size = 16, .cost = make_cost(), .optimizer = Adam{.rate = 0.05}, .validation = data};
  Network<double> net = start;
  const History history = train(net, data, options, {.path = directory / "run"});
  const double final_cost = compute_expected_cost(load<double>(directory / "run"), data);
  CHECK(final_cost < initial_cost - 2);
  CHECK(std::abs(history.epochs.back().validation_cost.value_or(0) - final_cost) < 1e-10);
  CHECK(!history.epochs.back().validation_accuracy);
  options.cost = PerHead{Head{3, CrossEntropy{}}, Head{2, Cost<double>{}}, Head{2, GaussianNll{}},
                         Head{10, Masked{Quadratic{}}}};
  CHECK_THROWS_ERROR("differs in heads", train(net, data, options, {.path = directory / "run"}));

  lbfgs(start, data, {.iterations = 30, .cost = make_cost()});
  CHECK(compute_expected_cost(start, data) < initial_cost - 2);
}

TEST_CASE("A Softmax among other outputs has no default cost", "[per_head]") {
  Network<double> net = make_network();
  const Dataset<double> data{test::make_random_matrix<double>(4, 5), Matrix<double>::Zero(17, 5)};
  Trainer<double> trainer(net);  // It may serve a custom loop.
  CHECK_THROWS_ERROR("output 0 comes from a softmax among other outputs", trainer.step(data));
  CHECK(train(net, data, {.epochs = 1, .cost = Quadratic{}}).epochs.size() == 1);
}

TEST_CASE("PerHead refuses heads and options that do not fit", "[per_head]") {
  Network<double> net = make_network();
  Dataset<double> data = make_data(6);
  const auto make_trainer = [&](const Cost<double>& cost) { Trainer<double>(net, {.cost = cost}); };
  const Head rest{12, Quadratic{}};
  CHECK_THROWS_ERROR("head 1 has count 0", make_trainer(PerHead{rest, Head{0, Huber{}}}));
  CHECK_THROWS_ERROR("head 0's weight is -1", make_trainer(PerHead{Head{17, Huber{}, -1}}));
  CHECK_THROWS_ERROR("sum to 12; expected 17", make_trainer(PerHead{rest}));
  CHECK_THROWS_ERROR("head 0: count is 2; expected 3",
                     make_trainer(PerHead{Head{2, CrossEntropy{}}, Head{15, Huber{}}}));
  CHECK_THROWS_ERROR("head 1: CrossEntropy needs",
                     make_trainer(PerHead{Head{5, Huber{}}, Head{12, CrossEntropy{}}}));
  CHECK_THROWS_ERROR("includes a softmax", make_trainer(PerHead{Head{5, Cost<double>{}}, rest}));
  CHECK_THROWS_ERROR("itself a PerHead", make_trainer(PerHead{Head{17, make_cost()}}));
  CHECK_THROWS_ERROR("mask each head", make_trainer(Masked{make_cost()}));
  CHECK_THROWS_ERROR("per-head", levenberg_marquardt(net, data, {.cost = make_cost()}));
  CHECK_THROWS_ERROR(
      "per-head", train(net, data, {.cost = make_cost(), .class_weights = std::vector(17, 1.0)}));
  const Matrix<double> jacobians = Matrix<double>::Zero(17 * 4, 6);
  CHECK_THROWS_ERROR("PerHead",
                     train(net, data, {.cost = make_cost(), .target_jacobians = jacobians}));
  CHECK_THROWS_ERROR("have 15 rows",
                     mean_cost(net, data.inputs, data.targets.topRows(15), make_cost()));
  CHECK_THROWS_ERROR("labels or sparse",
                     mean_cost(net, data.inputs, std::vector(6, 1), PerHead{Head{17, Huber{}}}));
  data.targets(0, 4) += 0.5;
  data.targets.col(4).head(3) /= 3;
  CHECK_THROWS_ERROR("head 0: the targets of sample 4 sum", mean_cost(net, data, make_cost()));
  set_scaling(net, std::nullopt,
              Scaling<double>{Vector<double>::Ones(17), Vector<double>::Ones(17)});
  CHECK_THROWS_ERROR("target 0 has scaling mean 1", mean_cost(net, data, make_cost()));
}

}  // namespace per_head

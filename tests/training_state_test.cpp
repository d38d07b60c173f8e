// What a trainer or a network holds stays consistent under outliers and the caller's writes.
#include <Eigen/SparseCore>
#include <ffwd/conditions.hpp>
#include <ffwd/io.hpp>

#include "support/derivatives.hpp"
#include "support/files.hpp"
#include "support/support.hpp"

namespace training_state_test {

TEST_CASE("blend refuses networks that differ in more than their trained parameters",
          "[training_state]") {
  const std::vector<Layer<float>> layers{FourierFeatures{.count = 4}, {5, LeakyRelu{}}, Dense{2}};
  const Network<float> source(3, layers, 1);
  Network<float> target(3, layers, 2);
  CHECK_THROWS_ERROR("FourierFeatures", blend(target, source, 1));
  target = source;
  target.set_activation(0, LeakyRelu{0.5});
  CHECK_THROWS_ERROR("an activation", blend(target, source, 1));
  target = source;
  const Dataset<float> data = test::make_random_data(source, 9);
  fit_scaling(target, data);
  CHECK_THROWS_ERROR("scaling", blend(target, source, 0.5));
  clear_scaling(target);
  train(target, data);
  blend(target, source, 1);
  CHECK(target.feedforward(data.inputs) == source.feedforward(data.inputs));
}

TEST_CASE("Soap recovers from an outlier, and its checkpoint loads", "[training_state]") {
  const int outlier_step = GENERATE(0, 4, 7);
  const float outlier = GENERATE(1e9F, 1e11F, 1e18F);
  CAPTURE(outlier_step, outlier);
  Network<float> net({3, 8, 1}, {.hidden = Relu{}, .output = Identity{}});
  const Dataset<float> data = test::make_random_data(net, 16);
  Dataset<float> corrupted = data;
  corrupted.inputs(1, 3) = outlier;
  Trainer<float> trainer(net, {.optimizer = Soap{}});
  for (int step = 0; step < outlier_step; ++step) trainer.step(data);
  test::get_error_message([&] { trainer.step(corrupted); });
  for (int step = 0; step < 100; ++step) trainer.step(data);
  const test::TemporaryDirectory directory;
  save_checkpoint(trainer, directory / "run");
  CHECK_NOTHROW(load_checkpoint(trainer, directory / "run"));
}

struct OverflowingOptimizer {
  double rate = 0.1;
  static LayerMemory memory(LayerShape /*shape*/) { return {{{1, 1}}}; }
  template <class S>
  void direct(const LayerStep<S>& layer) const {
    layer.state(0).setConstant(test::infinity<S>);
  }
};

TEST_CASE("A checkpoint that could not be loaded does not replace a good one", "[training_state]") {
  Network<float> net({3, 2});
  Trainer<float> trainer(net, {.optimizer = OverflowingOptimizer{}});
  const test::TemporaryDirectory directory;
  save_checkpoint(trainer, directory / "run");
  trainer.step(test::make_random_data(net, 4));
  CHECK_THROWS_ERROR("not finite", save_checkpoint(trainer, directory / "run"));
  CHECK_NOTHROW(load_checkpoint(trainer, directory / "run"));
}

TEST_CASE("A write to an averaged network reaches the trained weights", "[training_state]") {
  Network<double> net({2, 1}, {.output = Identity{}});
  const Matrix<double> x = test::make_random_matrix<double>(2, 64);
  const Dataset<double> data{x, x.colwise().sum()};
  Trainer<double> trainer(net, {.optimizer = Sgd{.rate = 0.1}, .average = 0.99});
  double cost = 0;
  for (int step = 0; step < 2000; ++step) {
    cost = trainer.step(data);
    net.weights(0)(0, 0) = 0;
  }
  CHECK(std::abs(cost / mean_cost(net, data) - 1) < 0.01);
}

TEST_CASE("SparseAdam leaves the weights of all-zero inputs alone", "[training_state]") {
  const bool is_sparse = GENERATE(false, true);
  const bool is_scaled = GENERATE(false, true);
  const Index batch_size = GENERATE(8, 600);
  CAPTURE(is_sparse, is_scaled, batch_size);
  Network<float> net({6, 20, 2});
  Dataset<float> data = test::make_random_data(net, batch_size);
  if (is_scaled) fit_scaling(net, data.inputs);
  Eigen::SparseMatrix<float> sparse = data.inputs.sparseView();
  Trainer<float> trainer(net, {.optimizer = SparseAdam{}});
  trainer.step(data);
  data.inputs.row(4).setZero();
  for (Index i = 0; i < batch_size; ++i) sparse.coeffRef(4, i) = 0;  // a stored zero
  const Matrix<float> before = net.weights(0);
  is_sparse ? trainer.step(sparse, data.targets) : trainer.step(data);
  CHECK(net.weights(0).col(4) == before.col(4));
  CHECK((net.weights(0).col(5).array() != before.col(5).array()).all());
}

TEST_CASE("The first step that reads a non-finite weight throws", "[training_state]") {
  const float value = GENERATE(test::nan<float>, test::infinity<float>);
  const Index batch_size = GENERATE(1, 4, 32);
  const bool is_sparse = GENERATE(false, true);
  CAPTURE(value, batch_size, is_sparse);
  for (const Activation<float>& hidden : {Activation<float>(Relu{}), Activation<float>(Tanh{})}) {
    Network<float> net({300, 64, 4}, {.hidden = hidden});
    Dataset<float> data = test::make_random_data(net, batch_size, 0.1);
    data.inputs.row(5).setConstant(-1);
    const Eigen::SparseMatrix<float> sparse = data.inputs.sparseView();
    Trainer<float> trainer(net, {.optimizer = Sgd{}});
    trainer.step(data);
    net.weights(0)(2, 5) = value;
    CHECK_THROWS_ERROR("at (2, 5)",
                       is_sparse ? trainer.step(sparse, data.targets) : trainer.step(data));
  }
}

TEST_CASE("LayerNorm is exact for constant and huge rows", "[training_state]") {
  Network<float> net(256, {LayerNorm{}, Dense{256}});
  net.weights(0).setIdentity();
  CHECK(net.feedforward(Vector<float>::Constant(256, 98765.43F)).isZero(0));
  const Vector<double> x = test::make_random_matrix<double>(256, 1);
  const Vector<double> expected = 16 * (x.array() - x.mean()).matrix().normalized();
  for (const double scale : {1e20, 1e35})
    CHECK(test::compute_max_relative_error(net.feedforward(x * scale), expected) < 1e-5);
  CHECK_THROWS_ERROR("epsilon is 1e-50", Network<float>(4, {LayerNorm{1e-50}, Dense{1}}));
}

TEST_CASE("A branch of a condition that is not selected has no gradient", "[training_state]") {
  Network<double> net({1, 1}, {.output = Identity{}});
  net.weights(0).setOnes();
  const Matrix<double> points{{-4, 4}};
  const Condition clamped(points,
                          [](const auto& u, const auto&) { return sqrt(maximum(u(), 0)) - 1; });
  const Condition selected(
      points, [](const auto& u, const auto&) { return select(u() > 0, sqrt(u()), 0) - 1; });
  // The residual is 1 at x = 4, where its derivatives by the weight and the bias are 1 and 1/4.
  for (const Condition& condition : {clamped, selected})
    CHECK(test::compute_max_relative_error(
              test::compute_cost_and_gradient(net, {}, {condition}).second,
              Eigen::Vector2d(0.5, 0.125)) < 1e-12);
}

TEST_CASE("A condition with side effects is refused", "[training_state]") {
  Network<double> net({1, 4, 1}, {.hidden = Tanh{}, .output = Identity{}});
  const Matrix<double> points{{1, 2, 3}};
  Index call_count = 0;
  const Condition condition(
      points, [&](const auto& u, const auto&) { return u() - points(call_count++ % 3); });
  CHECK_THROWS_ERROR("it is traced", train(net, {condition}));
}

TEST_CASE("A condition may couple a thousand residuals", "[training_state]") {
  constexpr Index size = 1000;
  const Network<double> net({1, size}, {.output = Identity{}});
  const Matrix<double> points{{0.5}};
  const Condition condition(points, [](const auto& u, const auto&) {
    auto sum = u();
    for (Index i = 1; i < size; ++i) sum += u[i]();
    std::vector<decltype(sum)> residuals;
    for (Index i = 0; i < size; ++i) residuals.push_back(u[i]() * sum);
    return residuals;
  });
  const Vector<double> y = net.feedforward(points);
  const Vector<double> expected = (y * y.sum() * y.sum()).array() + y.squaredNorm() * y.sum();
  CHECK(test::compute_max_relative_error(
            test::compute_cost_and_gradient(net, {}, {condition}).second.tail(size), expected) <
        1e-10);
}

TEST_CASE("After a failed save, the error of a retry says how to resume", "[training_state]") {
  const test::TemporaryDirectory directory;
  const Network<float> initial({3, 4, 2});
  const Dataset<float> data = test::make_random_data(initial, 20);
  const test::fs::path path = directory / "run";
  const auto make_read_only = [&](const EpochReport&) {
    test::fs::permissions(path, test::fs::perms::owner_read);
  };
  Network<float> net = initial;
  CHECK_THROWS_ERROR("read-only",
                     train(net, data, {.epochs = 4}, {.path = path, .on_saved = make_read_only}));
  test::fs::permissions(path, test::fs::perms::owner_all);
  CHECK_THROWS_ERROR("or load() this file", train(net, data, {.epochs = 4}, {.path = path}));
  net = load<float>(path);
  train(net, data, {.epochs = 4}, {.path = path});
  Network<float> expected = initial;
  train(expected, data, {.epochs = 4});
  CHECK(net.parameters() == expected.parameters());
}

}  // namespace training_state_test

#include <cmath>

#include "support/allocations.hpp"
#include "support/support.hpp"

static_assert(!std::is_constructible_v<Trainer<float>, Network<float>>);
static_assert(std::is_nothrow_move_constructible_v<Trainer<float>>);

TEST_CASE("The mean over a partial batch uses its actual size", "[trainer]") {
  // With zero inputs only the bias learns: each step takes it halfway to the target.
  const Dataset<double> data{Matrix<double>::Zero(1, 3), Matrix<double>::Constant(1, 3, 8)};
  const auto get_bias_after_steps = [&](int batch_size) {
    Network<double> net({1, 1}, {.output = Identity{}});
    train(net, data, {.epochs = 1, .batch_size = batch_size, .optimizer = Sgd{.rate = 0.5}});
    return net.biases(0)(0);
  };
  CHECK(get_bias_after_steps(1) == 7);
  CHECK(get_bias_after_steps(2) == 6);
  CHECK(get_bias_after_steps(5) == 4);
  CHECK_THROWS_ERROR("batch_size is 0", get_bias_after_steps(0));
}

TEST_CASE("The L2 penalty is applied once, and not to the biases", "[trainer]") {
  Network<double> net({1, 1}, {.output = Identity{}});
  net.weights(0) << 2;
  net.biases(0) << 3;
  Trainer<double> trainer(net, {.optimizer = Sgd{.rate = 1}, .l2 = 0.25});
  CHECK(trainer.step(Matrix<double>::Zero(1, 2), Matrix<double>::Constant(1, 2, 3)) == 0);
  CHECK(net.weights(0)(0, 0) == 1.5);
  CHECK(net.biases(0)(0) == 3);
}

TEST_CASE("An epoch visits every sample once", "[trainer]") {
  Network<double> net({4, 6, 2});
  const auto data = test::make_random_data(net, 101);
  const double expected = mean_cost(net, data);
  CHECK(std::abs(
            Trainer<double>(net, {.batch_size = 7, .optimizer = Sgd{.rate = 1e-30}}).epoch(data) -
            expected) < 1e-13);
}

TEST_CASE("A trainer continues its run and a new trainer shuffles differently", "[trainer]") {
  const Network<float> start({4, 6, 2});
  const auto data = test::make_random_data(start, 50);
  TrainOptions<float> options{.epochs = 2, .batch_size = 4, .optimizer = Sgd{}};
  Network<float> single_run = start;
  train(single_run, data, options);

  options.epochs = 1;
  Network<float> resumed = start;
  Trainer<float> trainer(resumed, options);
  trainer.train(data);
  CHECK(trainer.train(data).epochs.at(0).epoch == 1);
  CHECK(test::flatten_parameters(resumed) == test::flatten_parameters(single_run));

  // At rate 1 the bias equals the last target that was visited.
  Network<float> net({1, 1}, {.output = Identity{}});
  const Matrix<float> targets = Eigen::RowVectorXf::LinSpaced(1000, 1, 1000);
  const auto last_target = [&] {
    train(net, Matrix<float>::Zero(1, 1000), targets,
          {.epochs = 1, .batch_size = 1, .optimizer = Sgd{.rate = 1}});
    return net.biases(0)(0);
  };
  CHECK(last_target() != last_target());
}

TEST_CASE("on_epoch can stop the run and write the weights", "[trainer]") {
  Network<float> net({40, 20, 1}, {.output = Identity{}});
  const Dataset<float> data{test::make_random_matrix<float>(40, 9), Matrix<float>::Zero(1, 9)};
  const History history =
      train(net, data, {.optimizer = Sgd{}, .on_epoch = [&](const EpochReport& report) {
                          net.weights(1).setZero();
                          net.biases(1).setZero();
                          return report.epoch == 1 ? Control::Stop : Control::Continue;
                        }});
  REQUIRE(history.epochs.size() == 2);
  CHECK(history.epochs[0].cost > 0);
  CHECK(history.epochs[1].cost == 0);
}

TEST_CASE("Invalid data is reported by index and changes nothing", "[trainer]") {
  const Index count = GENERATE(10, 30'000);  // validated in advance, and rolled back
  const Optimizer<float> optimizer = GENERATE(Optimizer<float>(Sgd{}), Optimizer<float>(Adam{}));
  Network<float> net({64, 12, 2});
  Network<float> reference_net = net;
  const auto valid_data = test::make_random_data(net, count, 0.1);
  Trainer<float> trainer(net, {.optimizer = optimizer});

  auto data = valid_data;
  data.inputs(3, 7) = test::infinity<float>;
  CHECK_THROWS_ERROR("inf at sample 7, feature 3", trainer.epoch(data));
  CHECK_THROWS_ERROR("inf at sample 7, feature 3", trainer.step(data));
  data = valid_data;
  data.targets(1, 2) = test::nan<float>;
  CHECK_THROWS_ERROR("nan at sample 2, output 1", trainer.train(data));
  data.targets(1, 2) = 300;
  CHECK_THROWS_ERROR(".output = Identity{}", trainer.train(data));
  CHECK_THROWS_ERROR("but targets have 3",
                     trainer.epoch(valid_data.inputs, valid_data.targets.leftCols(3)));
  CHECK_THROWS_ERROR("no samples",
                     trainer.step(valid_data.inputs.leftCols(0), valid_data.targets.leftCols(0)));

  trainer.epoch(valid_data);
  Trainer<float>(reference_net, {.optimizer = optimizer}).epoch(valid_data);
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(reference_net));
}

TEST_CASE("Invalid data that is read in place is reported by index and changes nothing",
          "[trainer]") {
  const Index count = GENERATE(1, 10, 6000);
  const Index width = GENERATE(3, 40);
  Network<float> net({131, width, 20}, {.hidden = Tanh{}, .output = Identity{}});
  const Network<float> start = net;
  const auto valid_data = test::make_random_data(net, count);
  Trainer<float> trainer(net, {.optimizer = Sgd{}});
  const std::string last = std::to_string(count - 1);

  auto data = valid_data;
  data.inputs(130, count - 1) = test::infinity<float>;  // which tanh would hide
  CHECK_THROWS_ERROR("inf at sample " + last + ", feature 130", trainer.step(data));
  data = valid_data;
  data.targets(19, count - 1) = test::nan<float>;
  CHECK_THROWS_ERROR("nan at sample " + last + ", output 19", trainer.step(data));
  CHECK_THROWS_ERROR("nan at sample " + last + ", output 19", trainer.epoch(data));
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(start));
}

TEST_CASE("Overlapping columns train as their copy does", "[trainer]") {
  const Vector<float> series = test::make_random_matrix<float>(1123, 1);
  const Eigen::Map<const Matrix<float>, 0, Eigen::OuterStride<>> windows(series.data(), 1024, 100,
                                                                         Eigen::OuterStride<>(1));
  const Matrix<float> targets = test::make_random_matrix<float>(1, 100);
  Network<float> net({1024, 8, 1}, {.output = Identity{}});
  Network<float> reference_net = net;
  Trainer<float>(net).step(windows, targets);
  Trainer<float>(reference_net).step(Matrix<float>(windows), targets);
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(reference_net));
}

TEST_CASE("Invalid options and weights are rejected", "[trainer]") {
  Network<float> net({64, 12, 2}, {.output = Softmax{}});
  Dataset<float> data = test::make_random_data(net, 4, 0);
  CHECK_THROWS_ERROR("epochs is -1", train(net, data, {.epochs = -1}));
  CHECK_THROWS_ERROR("l2 is -1", train(net, data, {.l2 = -1}));
  CHECK_THROWS_ERROR("threads is -2", train(net, data, {.threads = -2}));
  CHECK_THROWS_ERROR("sum to 2", train(net, data.inputs, Matrix<float>::Ones(2, 4)));

  Trainer<float> trainer(net, {.optimizer = Sgd{}});
  net.weights(0)(5, 9) = test::nan<float>;  // multiplies only zeros
  CHECK_THROWS_ERROR("weights(0) hold nan at (5, 9)", trainer.step(data));
  CHECK_THROWS_ERROR("weights(0) hold nan at (5, 9)", trainer.epoch(data));
  net = Network<float>({64, 13, 2});
  CHECK_THROWS_ERROR("architecture has changed", trainer.step(data));
}

TEMPLATE_TEST_CASE("A run that diverges leaves finite weights", "[trainer]", float, double) {
  const double density = GENERATE(1.0, 0.1);
  const double rate = GENERATE(1e6, 1e38, 1e300);
  Network<TestType> net({64, 20, 1}, {.hidden = Identity{}, .output = Identity{}});
  const auto data = test::make_random_data(net, 200, density);
  Trainer<TestType> trainer(net, {.batch_size = 4, .optimizer = Sgd{.rate = rate}});
  Network<TestType> reference_net = net;
  CHECK_THROWS_AS(trainer.train(data), Diverged);
  CHECK(test::flatten_parameters(net).allFinite());
  CHECK_THROWS_ERROR("lower the learning rate",
                     train(reference_net, data, {.optimizer = Sgd{.rate = rate, .momentum = 0.9}}));
  CHECK(test::flatten_parameters(reference_net).allFinite());
}

TEST_CASE("A step allocates nothing", "[trainer]") {
  const Sizes sizes =
      GENERATE(Sizes{2, 3, 1}, Sizes{784, 30, 10}, Sizes{16, 64, 64, 1}, Sizes{700, 600, 3});
  const Index batch_size = GENERATE(1, 10, 300);
  const Optimizer<float> optimizer = GENERATE(Optimizer<float>(Sgd{}), Optimizer<float>(Adam{}));
  Network<float> net(sizes, {.hidden = Relu{}});
  const auto data = test::make_random_data(net, batch_size, 0.1);
  Trainer<float> trainer(net, {.batch_size = batch_size, .optimizer = optimizer});
  CHECK(test::count_allocations([&] { trainer.step(data); }).count == 0);
  CHECK(test::count_allocations([&] {
          trainer.step(data.inputs.leftCols(batch_size / 2 + 1),
                       data.targets.leftCols(batch_size / 2 + 1));
        }).count == 0);
}

TEST_CASE("Denormals are flushed in a step and nowhere else", "[trainer]") {
  volatile float tiny = 1e-40F;
  Network<float> net({1, 1}, {.output = Identity{}});
  net.weights(0) << 1e-40F;
  train(net, Matrix<float>::Zero(1, 1), Matrix<float>::Zero(1, 1),
        {.epochs = 1, .on_epoch = [&](const EpochReport&) { CHECK(tiny * 2 > 0); }});
  CHECK(tiny * 2 > 0);
  CHECK((net.weights(0)(0, 0) == 0) == (detail::flushing_mode != 0));
}

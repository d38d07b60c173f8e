// Layerwise optimizers, and the exponential moving average (EMA) of the weights.
#include <Eigen/QR>
#include <ffwd/io.hpp>
#include <numeric>

#include "support/allocations.hpp"
#include "support/files.hpp"
#include "support/layered.hpp"
#include "support/support.hpp"

namespace {

// SOAP for one layer, in plain Eigen. Side 0 is the outputs', and side 1 the inputs'.
struct ReferenceSoap {
  Soap settings;
  Matrix<double> mean{}, square{}, sum[2]{}, basis[2]{};

  Matrix<double> direction(const Matrix<double>& g, int step) {
    if (step == 1) {
      mean = square = Matrix<double>::Zero(g.rows(), g.cols());
      for (const int side : {0, 1}) {
        const Index n = side == 0 ? g.rows() : g.cols();
        sum[side].setZero(n, n);
        basis[side].setIdentity(n, n);
      }
    }
    if (step % 4 == 1) {
      sum[0] = 0.92 * sum[0] + g * g.transpose();
      sum[1] = 0.92 * sum[1] + g.transpose() * g;
    }
    const Matrix<double> rotated = basis[0].transpose() * g * basis[1];
    mean = settings.beta1 * mean + (1 - settings.beta1) * rotated;
    square = settings.beta2 * square + (1 - settings.beta2) * rotated.cwiseAbs2();
    const Matrix<double> adam =
        mean.array() / (1 - std::pow(settings.beta1, step)) /
        ((square.array() / (1 - std::pow(settings.beta2, step))).sqrt() + settings.epsilon);
    Matrix<double> result = basis[0] * adam * basis[1].transpose();
    for (const int side : {0, 1}) {
      if (sum[side].rows() <= settings.largest_side &&
          (step < 2 * settings.refresh || step % settings.refresh == 0))
        update_basis(side);
    }
    return result;
  }

  void update_basis(int side) {
    const Matrix<double> power_iterate = sum[side] * basis[side];
    std::vector<Index> order(static_cast<std::size_t>(power_iterate.cols()));
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](Index i) { return -power_iterate.col(i).norm(); });
    const Matrix<double> sorted =
        power_iterate * Matrix<double>::NullaryExpr(
                            power_iterate.cols(), power_iterate.cols(), [&](Index i, Index j) {
                              return order[static_cast<std::size_t>(j)] == i ? 1.0 : 0.0;
                            });
    const Matrix<double> new_basis = sorted.householderQr().householderQ();
    const Matrix<double> c = basis[side].transpose() * new_basis;
    mean = side == 0 ? (c.transpose() * mean).eval() : mean * c;
    square = side == 0 ? (c.cwiseAbs2().transpose() * square).eval() : square * c.cwiseAbs2();
    basis[side] = new_basis;
  }
};

// Misuses LayerStep in the way that `fault_index` selects.
struct FaultyOptimizer {
  int fault_index;
  double rate = 0.1;

  LayerMemory memory(LayerShape layer) const { return {.scratch = {{layer.rows, layer.rows}}}; }
  void direct(const LayerStep<float>& layer) const {
    const Matrix<float> copy = layer.gradient();
    if (fault_index == 0) layer.state(0);
    if (fault_index == 1) layer.multiply(layer.scratch(0), layer.gradient(), layer.gradient());
    if (fault_index == 2) layer.multiply(layer.scratch(0), copy, copy.transpose());
    if (fault_index == 3) layer.multiply(layer.gradient(), layer.scratch(0), layer.gradient());
  }
};

}  // namespace

// Each rotated side has full rank, since the rest of a basis would be arbitrary.
TEST_CASE("Soap matches a reference implementation", "[soap]") {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  const auto [inputs, outputs, largest_side] = GENERATE(
      std::tuple(2, 3, 100), std::tuple(18, 19, 100), std::tuple(40, 6, 10), std::tuple(4, 21, 10));
  const Soap soap{.epsilon = 1e-6, .weight_decay = 0.1, .refresh = 2, .largest_side = largest_side};
  const double clip_norm = GENERATE(0.0, 0.05);
  Network<double> net({inputs, outputs}, {.output = Tanh{}});
  Network<double> plain = net;
  const auto data = test::make_random_data(net, 300);
  Trainer<double> trainer(net, {.optimizer = soap, .clip_norm = clip_norm});
  ReferenceSoap rule{soap};
  for (int step = 1; step <= 10; ++step) {
    trainer.step(data);
    Matrix<double> g = gradient(plain, data).parameters().reshaped(outputs, inputs + 1);
    if (clip_norm > 0) g *= std::fmin(1, clip_norm / (g.norm() + 1e-6));
    plain.set_parameters((1 - soap.rate * soap.weight_decay) * plain.parameters() -
                         soap.rate * rule.direction(g, step).reshaped());
  }
  CHECK(test::compute_max_relative_error(test::flatten_parameters(net),
                                         test::flatten_parameters(plain)) < 1e-7);
}

TEST_CASE("Soap without rotations equals Adam, for every layer type", "[soap]") {
  Network<double> net =
      test::make_layered_network<double>(GENERATE(range(0, test::layered_network_count)));
  Network<double> other = net;
  const auto data = test::make_random_data(net, 50);
  train(net, data,
        {.optimizer = Soap{.epsilon = 1e-6, .largest_side = 0}, .l2 = 0.01, .average = 0.5});
  train(other, data, {.optimizer = Adam{0.01, 0.95, 0.95, 1e-6}, .l2 = 0.01, .average = 0.5});
  CHECK(test::compute_max_relative_error(test::flatten_parameters(net),
                                         test::flatten_parameters(other)) < 1e-9);
}

TEST_CASE("Soap reaches a third of Adam's error in the same number of steps", "[soap]") {
  Dataset<float> data{test::make_random_matrix<float>(3, 2000)};
  data.targets = data.inputs.colwise().prod().array().exp();
  const auto error = [&](const Optimizer<float>& optimizer) {
    Network<float> net({3, 24, 24, 1}, {.hidden = Tanh{}, .output = Identity{}});
    train(net, data,
          {.epochs = 50, .batch_size = 64, .optimizer = optimizer, .schedule = OneCycle{}});
    return rmse(net, data);
  };
  CHECK(error(Soap{}) < error(Adam{.rate = 0.01}) / 3);
}

TEST_CASE("Soap skips frozen layers, allocates nothing, and bounds its memory", "[soap]") {
  Network<float> net({100'000, 4, 20, 2}, {.hidden = Tanh{}});
  const Network<float> start = net;
  const auto data = test::make_random_data(net, 8);
  std::optional<Trainer<float>> trainer;
  const TrainOptions<float> options{
      .batch_size = 8, .optimizer = Soap{.refresh = 2}, .layer_rates = {1, 0, 1}, .threads = 1};
  CHECK(test::count_allocations([&] { trainer.emplace(net, options); }).bytes < 200'000'000);
  CHECK(test::count_allocations([&] {
          for (int step = 0; step < 3; ++step) trainer->step(data);
        }).count == 0);
  CHECK(net.weights(0) != start.weights(0));
  CHECK(net.weights(1) == start.weights(1));
  CHECK(net.biases(1) == start.biases(1));
}

TEST_CASE("Misuse of LayerStep is reported", "[soap]") {
  Network<float> net({4, 3});
  const Network<float> start = net;
  const auto data = test::make_random_data(net, 5);
  CHECK_THROWS_ERROR("asks for state 0", train(net, data, {.optimizer = FaultyOptimizer{0}}));
  CHECK_THROWS_ERROR("cannot multiply 3 x 5 by 3 x 5",
                     train(net, data, {.optimizer = FaultyOptimizer{1}}));
  CHECK_THROWS_ERROR("only whole matrices", train(net, data, {.optimizer = FaultyOptimizer{2}}));
  CHECK_THROWS_ERROR("overwrite", train(net, data, {.optimizer = FaultyOptimizer{3}}));
  CHECK_THROWS_ERROR("Soap's refresh", train(net, data, {.optimizer = Soap{.refresh = 0}}));
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(start));
}

TEST_CASE("The network holds the moving average of the weights", "[soap]") {
  const Optimizer<double> optimizer =
      GENERATE(Optimizer<double>(Sgd{.rate = 0.5}), Optimizer<double>(Adam{.rate = 0.01}));
  Network<double> net({40, 20, 2});
  Network<double> plain = net;
  const auto data = test::make_random_data(net, 10, 0.1);
  double reported = 0;
  const bool by_epochs = GENERATE(false, true);
  TrainOptions<double> options{.optimizer = optimizer, .average = 0.8};
  if (by_epochs) options.validation = data;
  if (by_epochs)
    options.on_epoch = [&](const EpochReport& report) { reported = *report.validation_cost; };
  Trainer<double> trainer(net, options);
  Trainer<double> plain_trainer(plain, {.optimizer = optimizer});
  Vector<double> average = plain.parameters();
  for (int step = 1; step <= 60; ++step) {
    by_epochs ? trainer.epoch(data) : trainer.step(data);
    plain_trainer.step(data);
    average += std::fmax(0.2, 9.0 / (step + 8)) * (plain.parameters() - average);
  }
  CHECK(test::compute_max_relative_error(net.parameters(), average) < 1e-10);
  CHECK(test::compute_max_relative_error(net.parameters(), plain.parameters()) > 1e-4);
  if (by_epochs) CHECK(std::abs(reported - mean_cost(net, data)) < 1e-12);
  CHECK_THROWS_ERROR("average is 1", Trainer<double>(net, {.average = 1}));
}

TEST_CASE("Soap with an EMA resumes from a checkpoint bitwise identically", "[soap]") {
  const Network<float> start = test::make_layered_network<float>(0);
  const auto parts = split(test::make_random_data(start, 90));
  TrainOptions<float> options{.epochs = 5,
                              .batch_size = 9,
                              .optimizer = Soap{.refresh = 3},
                              .average = 0.9,
                              .validation = parts.validation,
                              .early_stopping = {.patience = 9}};
  Network<float> uninterrupted = start;
  train(uninterrupted, parts.train, options);
  const test::TemporaryDirectory directory;
  const Checkpoint pausing{.path = directory / "run",
                           .on_saved = [](const EpochReport&) { return Control::Stop; }};
  Network<float> net = start;
  for (int epoch = 0; epoch < 5; ++epoch) train(net = start, parts.train, options, pausing);
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(uninterrupted));
  CHECK(test::flatten_parameters(load<float>(pausing.path)) ==
        test::flatten_parameters(uninterrupted));
  options.average = 0;
  CHECK_THROWS_ERROR("differs in average", train(net, parts.train, options, pausing));
}

#include <cmath>

#include "support/allocations.hpp"
#include "support/support.hpp"

namespace {

// The negated parameter update of one SGD step with a learning rate of 1.
Matrix<double> compute_sgd_update(Network<double> net, const Dataset<double>& data,
                                  TrainOptions<double> options = {}) {
  const Matrix<double> before = test::flatten_parameters(net);
  options.optimizer = Sgd{.rate = 1};
  Trainer<double>(net, options).step(data);
  return before - test::flatten_parameters(net);
}

}  // namespace

TEST_CASE("Sample and class weights scale each sample's gradient", "[train_options]") {
  Network<double> net({5, 20, GENERATE(1, 3, 20)});
  if (net.output_size() > 1) net.set_activation(1, Softmax{});
  const Index classes = std::max<Index>(2, net.output_size());
  std::vector<Index> labels;
  TrainOptions<double> options;
  for (Index i = 0; i < 300; ++i) labels.push_back(i % classes);
  for (Index i = 0; i < 300; ++i) options.sample_weights.push_back(static_cast<double>(i % 7));
  for (Index i = 0; i < classes; ++i) options.class_weights.push_back(0.5 + static_cast<double>(i));
  const Dataset<double> data{test::make_random_matrix<double>(5, 300),
                             one_hot<double>(labels, classes).bottomRows(net.output_size())};

  Matrix<double> expected = 0 * test::flatten_parameters(net);
  double cost = 0;
  for (Index i = 0; i < 300; ++i) {
    const double weight =
        static_cast<double>(i % 7) * (0.5 + static_cast<double>(i % classes)) / 300;
    const auto one = net.backprop(data.inputs.col(i), data.targets.col(i));
    expected += weight * test::flatten_parameters(one);
    cost += weight * one.cost();
  }
  CHECK(test::compute_max_relative_error(compute_sgd_update(net, data, options), expected) < 1e-13);

  options.optimizer = Sgd{.rate = 1e-30};  // shuffled, each sample keeps its weight
  if (GENERATE(false, true)) options.transform = [](auto, auto, auto) {};
  CHECK(std::abs(Trainer<double>(net, options).epoch(data) - cost) < 1e-12 * cost);
  options.sample_weights.pop_back();
  CHECK_THROWS_ERROR("299 values but there are 300 samples", train(net, data, options));
  CHECK_THROWS_ERROR("class_weights has 99",
                     train(net, data, {.class_weights = std::vector(99, 1.0)}));
}

TEST_CASE("L1 and clipping follow their equations", "[train_options]") {
  Network<double> net({GENERATE(4, 900), 50, 2});
  const auto data = test::make_random_data(net, 200);
  const Matrix<double> gradient = compute_sgd_update(net, data);
  CHECK(
      test::compute_max_relative_error(compute_sgd_update(net, data, {.l1 = 0.1}),
                                       gradient + 0.1 * test::flatten_parameters(net).cwiseSign()) <
      1e-13);  // the biases are 0
  CHECK(test::compute_max_relative_error(compute_sgd_update(net, data, {.clip_norm = 1e3}),
                                         gradient) < 1e-13);
  CHECK(test::compute_max_relative_error(
            compute_sgd_update(net, data, {.l2 = 0.1, .clip_norm = 0.01}),
            0.01 * gradient / (gradient.norm() + 1e-6) + 0.1 * test::flatten_parameters(net)) <
        1e-12);
}

TEST_CASE("layer_rates scales each layer's update, and 0 freezes the layer", "[train_options]") {
  const Network<double> net({64, 20, 9, 2});
  const auto data = test::make_random_data(net, GENERATE(4, 400), 0.1);
  const std::vector<double> rates =
      GENERATE(std::vector{0.0, 0.5, 1.0}, std::vector{2.0, 0.0, 0.0});
  Matrix<double> expected = compute_sgd_update(net, data);
  expected.topRows(65 * 20) *= rates[0];
  expected.middleRows(65 * 20, 21 * 9) *= rates[1];
  expected.bottomRows(20) *= rates[2];
  CHECK(test::compute_max_relative_error(compute_sgd_update(net, data, {.layer_rates = rates}),
                                         expected) < 1e-13);
  CHECK(compute_sgd_update(net, data, {.l2 = 1, .layer_rates = {0, 0, 0}}).isZero(0));
  CHECK_THROWS_ERROR("there are 3 layers", compute_sgd_update(net, data, {.layer_rates = {1}}));
}

TEMPLATE_TEST_CASE("Dropout zeroes the requested fraction and preserves the mean",
                   "[train_options]", float, double) {
  using S = TestType;
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  const Index width = GENERATE(3, 100);
  Network<S> net({1, width, width}, {.hidden = Identity{}, .output = Identity{}});
  net.weights(0).setOnes();
  net.weights(1).setIdentity();
  const Matrix<S> ones = Matrix<S>::Ones(1, 30'000 / width);
  Trainer<S> trainer(net, {.optimizer = Sgd{.rate = 1}, .dropout = 0.25});
  Matrix<S> observed[2];
  for (Matrix<S>& outputs : observed) {
    trainer.step(ones,
                 [&](const auto& batch_outputs, auto&) { return (outputs = batch_outputs).sum(); });
    CHECK(std::abs((outputs.array() == 0).template cast<double>().mean() - 0.25) < 0.01);
    CHECK(std::abs(outputs.mean() - 1) < 0.015);
  }
  CHECK(std::abs((observed[0].array() + observed[1].array() == 0).template cast<double>().mean() -
                 0.0625) < 0.006);
  CHECK(net.feedforward(ones).isOnes());

  // A dropped unit receives no gradient.
  Vector<S> dropout_outputs;
  trainer.step(ones.col(0), [&](const auto& batch_outputs, auto& gradient) {
    dropout_outputs = batch_outputs;
    return gradient.setOnes().sum();
  });
  CHECK(net.biases(0) == -dropout_outputs);
}

TEST_CASE("Early stopping restores the best weights", "[train_options]") {
  // Training moves the bias toward 8, past the validation optimum of 6: 4, 6, 7, 7.5.
  Network<double> net({1, 1}, {.output = Identity{}});
  const Dataset<double> data{Matrix<double>{{0}}, Matrix<double>{{8}}};
  const Dataset<double> validation_data{Matrix<double>{{0}}, Matrix<double>{{6}}};
  const History history = train(net, data,
                                {.optimizer = Sgd{.rate = 0.5},
                                 .validation = validation_data,
                                 .early_stopping = {.patience = 2}});
  CHECK(net.biases(0)(0) == 6);
  CHECK(history.best_epoch == 1);
  REQUIRE(history.epochs.size() == 4);
  CHECK(history.epochs[0].validation_cost == 2);
  CHECK(!history.epochs[0].validation_accuracy);
  CHECK(history.epochs[3].epochs_left == 0);

  CHECK_THROWS_ERROR("needs held-out data", train(net, data, {.early_stopping = {.patience = 2}}));
  net.set_activation(0, Tanh{});
  const Dataset<double> soft_targets{Matrix<double>{{0}}, Matrix<double>{{0.5}}};
  CHECK_THROWS_ERROR("in the validation data: the targets",
                     train(net, soft_targets,
                           {.validation = soft_targets, .early_stopping = {2, Monitor::Accuracy}}));
}

TEST_CASE("Reports give the validation accuracy and can stop on it", "[train_options]") {
  Network<float> net({2, 8, 1});
  const Matrix<float> x = test::make_random_matrix<float>(2, 400);
  const auto parts = split(x, (x.row(0).array() > x.row(1).array()).cast<float>());
  const History history = train(net, parts.train,
                                {.epochs = 500,
                                 .optimizer = Adam{.rate = 0.02},
                                 .validation = parts.validation,
                                 .early_stopping = {5, Monitor::Accuracy}});
  CHECK(history.epochs.size() < 500);
  CHECK(
      history.epochs.at(static_cast<std::size_t>(history.best_epoch.value())).validation_accuracy ==
      accuracy(net, parts.validation));
  CHECK(accuracy(net, parts.validation) > 0.9);
}

TEST_CASE("A transform changes a copy of each batch", "[train_options]") {
  Network<double> net({3, 4, 1});
  const auto data = test::make_random_data(net, 10);
  const Transform<double> doubling = [](auto inputs, auto, std::uint64_t) { inputs *= 2; };
  CHECK(compute_sgd_update(net, data, {.transform = doubling}) ==
        compute_sgd_update(net, {2 * data.inputs, data.targets}));
  CHECK_THROWS_ERROR(
      "after the transform: targets hold 7",
      train(net, data, {.transform = [](auto, auto targets, auto) { targets(0, 0) = 7; }}));
}

TEST_CASE("Training on a batch source equals a loop of steps", "[train_options]") {
  Network<float> net({3, 4, 1});
  Network<float> reference_net = net;
  auto data = test::make_random_data(net, 12);
  const auto source = [&](Index index, Dataset<float>& batch) {
    if (index < 3)
      batch = {data.inputs.middleCols(4 * index, 4), data.targets.middleCols(4 * index, 4)};
    return index < 3;
  };
  CHECK(train(net, source, {.epochs = 2}).epochs.size() == 2);
  Trainer<float> trainer(reference_net);
  for (Index i = 0; i < 6; ++i)
    trainer.step(data.inputs.middleCols(i % 3 * 4, 4), data.targets.middleCols(i % 3 * 4, 4));
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(reference_net));

  data.inputs(2, 9) = test::nan<float>;
  CHECK_THROWS_ERROR("in batch 2: inputs hold nan at sample 1, feature 2", train(net, source));
  CHECK_THROWS_ERROR("no batch", train(net, [](Index, Dataset<float>&) { return false; }));
}

TEST_CASE("A step on a custom batch cost equals one on the built-in cost", "[train_options]") {
  Network<double> net({4, 20, 3}, {.output = GENERATE(Activation<double>(Softmax{}),
                                                      Activation<double>(Sigmoid{}))});
  const auto data = test::make_random_data(net, 500);
  const Matrix<double> expected =
      test::flatten_parameters(net) - compute_sgd_update(net, data, {.cost = Quadratic{}});
  Trainer<double> trainer(net, {.optimizer = Sgd{.rate = 1}});
  CHECK_THROWS_ERROR("gradients hold nan", trainer.step(data.inputs, [](auto, auto gradient) {
    return gradient(0, 0) = test::nan<double>;
  }));
  CHECK(trainer.step(data.inputs, [&](const auto& outputs, auto& gradient) {
    gradient = (outputs - data.targets) / 500;
    return 7;
  }) == 7);
  CHECK(test::compute_max_relative_error(test::flatten_parameters(net), expected) < 1e-14);
}

TEST_CASE("One-hot targets on a linear output need an explicit cost", "[train_options]") {
  Network<float> net({2, 3}, {.output = Identity{}});
  const Dataset<float> data{test::make_random_matrix<float>(2, 4), one_hot<float>({0, 1, 2, 1}, 3)};
  CHECK_THROWS_ERROR("Softmax", train(net, data));
  CHECK(train(net, data, {.cost = Quadratic{}}).epochs.size() == 10);
}

TEST_CASE("A step with every option allocates nothing", "[train_options]") {
  Network<float> net({300, 100, 2});
  const auto data = test::make_random_data(net, 32, 0.2);
  fit_scaling(net, data.inputs);
  Trainer<float> trainer(net, {.schedule = Cosine{.steps = 9},
                               .l1 = 1e-4,
                               .dropout = 0.1,
                               .clip_norm = 1,
                               .sample_weights = std::vector(32, 2.0),
                               .transform = [](auto, auto, auto) {}});
  CHECK(test::count_allocations([&] { trainer.step(data); }).count == 0);
}

TEST_CASE("An option that is set takes effect or is rejected", "[train_options]") {
  Network<float> net({2, 3, 1});
  const auto data = test::make_random_data(net, 4);
  const auto step_with_custom_cost = [&](const TrainOptions<float>& options) {
    Trainer<float>(net, options).step(data.inputs, [](auto, auto&) { return 0; });
  };
  const std::vector<double> ones(4, 1);
  CHECK_THROWS_ERROR("sample_weights is set", step_with_custom_cost({.sample_weights = ones}));
  CHECK_THROWS_ERROR("class_weights is set", step_with_custom_cost({.class_weights = {1, 2}}));
  CHECK_THROWS_ERROR("transform is set",
                     step_with_custom_cost({.transform = [](auto, auto, auto) {}}));
  CHECK_THROWS_ERROR("cost is set", step_with_custom_cost({.cost = Huber{}}));
  CHECK_THROWS_ERROR("validation is set", Trainer<float>(net, {.validation = data}).step(data));
  CHECK_THROWS_ERROR(
      "weights of its own",
      Trainer<float>(net, {.sample_weights = ones}).step(data.inputs, data.targets, ones));
  CHECK_THROWS_ERROR("early_stopping cannot",
                     Trainer<float>(net, {.validation = data, .early_stopping = {3}}).epoch(data));
  Network<float> shallow({2, 1});
  CHECK_THROWS_ERROR("no hidden units", train(shallow, data, {.dropout = 0.1}));

  std::optional<double> reported;
  Trainer<float>(
      net, {.validation = data,
            .on_epoch = [&](const EpochReport& report) { reported = report.validation_cost; }})
      .epoch(data);
  CHECK(reported == mean_cost(net, data));
}

TEST_CASE("A run that diverges keeps its best weights", "[train_options]") {
  Network<double> net({1, 1}, {.output = Identity{}});
  const Dataset<double> data{Matrix<double>{{0}}, Matrix<double>{{8}}};
  CHECK_THROWS_AS(train(net, data,
                        {.optimizer = Sgd{.rate = 0.5},
                         .schedule = [](Index step) { return step < 2 ? 1 : 1e100; },
                         .validation = data,
                         .early_stopping = {.patience = 9}}),
                  Diverged);
  CHECK(net.biases(0)(0) == 6);
  net.weights(0) << 1;
  CHECK_THROWS_ERROR("l2 (5) is too large",
                     train(net, data, {.epochs = 2000, .optimizer = Sgd{.rate = 0.5}, .l2 = 5}));
}

TEST_CASE("Alpha dropout preserves the mean and variance after Selu", "[train_options]") {
  Network<double> net(1, {{1, Selu{}}, {1, Identity{}}});
  net.weights(0) << 1;
  net.weights(1) << 1;
  detail::Random random(1);
  const Matrix<double> x = Matrix<double>::NullaryExpr(1, 100'000, [&] { return random.normal(); });
  Trainer<double>(net, {.dropout = 0.3}).step(x, [](auto outputs, auto&) {
    CHECK(std::abs(outputs.mean()) < 0.01);
    CHECK(std::abs(outputs.array().square().mean() - 1) < 0.02);
    return 0;
  });
}

TEST_CASE("A shape error names its likely cause", "[train_options]") {
  Network<float> net({3, 2}, {.output = Identity{}});
  const Matrix<float> x = test::make_random_matrix<float>(3, 5);
  CHECK_THROWS_ERROR("each output needs a row", train(net, x, x.row(0)));
  CHECK_THROWS_ERROR("each output needs a row", train(net, x.leftCols(2), x.topLeftCorner(1, 2)));
  CHECK_THROWS_ERROR("the output gradients have 4", input_gradient(net, x, x.topLeftCorner(2, 4)));
  CHECK_THROWS_ERROR(
      "the gradient is outputs x samples",
      Trainer<float>(net).step(x, [&](auto, auto& gradient) { return (gradient = x).sum(); }));
}

// BatchNorm, Dropout, Embedding, and dense layers without a bias.
#include <ffwd/conditions.hpp>

#include "support/support.hpp"

namespace training_layers_test {

using test::compute_max_relative_error;

// Visits the values of every tensor in PyTorch's order, with the tensor's index among the trained
// ones, or -1, and the value's index in the tensor.
template <class Visit>
void for_each_value(Network<double>& net, const Visit& visit) {
  for (Index trained_count = 0; const std::string& name : net.tensor_names()) {
    MatrixView<double> tensor = net.tensor(name);
    const Index number = name.contains("running") ? -1 : trained_count++;
    for (Index i = 0; i < tensor.size(); ++i) {
      visit(number == 0 ? tensor(i % tensor.rows(), i / tensor.rows())
                        : tensor(i / tensor.cols(), i % tensor.cols()),
            number, i);
    }
  }
}

TEST_CASE("Embedding, BatchNorm and Shared match PyTorch step for step", "[training_layers]") {
  // tests/recorded/record_training_layers.py printed these.
  const std::vector<double> recorded[] = {
#include "recorded/training_layers.inc"
  };
  const Optimizer<double> optimizers[] = {Sgd{.rate = 0.1}, Adam{.rate = 0.1, .epsilon = 1e-3},
                                          SparseAdam{.rate = 0.1, .epsilon = 1e-3}};
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  const int index = GENERATE(0, 1, 2);
  const double clip_norm = GENERATE(0, 1e9);  // Clipping materializes the full gradient.
  CAPTURE(index, clip_norm);
  const Shared<double> table{Embedding{7, 3}};
  const Shared<double> shared{Dense{4, Tanh{}}, BatchNorm{}};
  Network<double> net(3, [&](const Node<double>& x) {
    return concatenate({x.slice(0, 1) | table, x.slice(1, 1) | table, x.slice(2, 1)}) |
           Dense{.size = 4, .bias = false} | BatchNorm{.epsilon = 1e-3, .momentum = 0.3} | Relu{} |
           shared | shared | Dense{2, Softmax{}};
  });
  for_each_value(net, [](double& value, Index number, Index i) {
    if (number >= 0) value = std::sin(static_cast<double>(number + i));
  });
  Trainer<double> trainer(net, {.optimizer = optimizers[index], .clip_norm = clip_norm});
  for (int step = 0; step < 6; ++step) {
    Matrix<double> inputs(3, 5);
    std::vector<int> labels;
    for (int sample = step; sample < step + 5; ++sample) {
      inputs.col(sample - step) << sample % 3 + step % 4, sample * sample % 7, std::cos(sample);
      labels.push_back(sample % 2);
    }
    trainer.step(inputs, labels);
  }
  std::vector<double> actual;
  for_each_value(net,
                 [&](double value, Index /*number*/, Index /*i*/) { actual.push_back(value); });
  const auto to_vector = [](const std::vector<double>& values) {
    return ConstVectorView<double>(values.data(), std::ssize(values));
  };
  CHECK(compute_max_relative_error(to_vector(actual), to_vector(recorded[index])) < 1e-10);
}

TEST_CASE("BatchNorm uses the whole batch, at any thread count", "[training_layers]") {
  const Matrix<float> inputs = test::make_random_matrix<float>(70, 3001).array() + 1000;
  const Matrix<float> targets = test::make_random_matrix<float>(1, 3001, 2);
  const auto take_step = [&](int thread_count) {
    Network<float> net(70, {BatchNorm{.momentum = 1}, Dense{40}, BatchNorm{}, Dense{1}});
    Trainer<float>(net, {.threads = thread_count}).step(inputs, targets);
    return net;
  };
  const Network<float> net = take_step(1);
  const Vector<double> mean = inputs.cast<double>().rowwise().mean();
  const Vector<double> variance =
      (inputs.cast<double>().colwise() - mean).rowwise().squaredNorm() / 3000;
  CHECK(compute_max_relative_error(net.tensor("0.running_mean"), mean) < 1e-7);
  CHECK(compute_max_relative_error(net.tensor("0.running_var"), variance) < 1e-6);
  CHECK(take_step(3).feedforward(inputs) == net.feedforward(inputs));
}

TEST_CASE("The running statistics change only in a successful step of an unfrozen layer",
          "[training_layers]") {
  Network<double> net(3, {Dense{4}, BatchNorm{}, Dense{1}});
  auto data = test::make_random_data(net, 9);
  const auto has_initial_statistics = [&] { return net.tensor("2.running_mean").isZero(0); };
  gradient(net, data);
  train(net, data, {.epochs = 1, .layer_rates = {0, 1}});
  CHECK_THROWS_ERROR("BatchNorm needs at least 2", train(net, data, {.batch_size = 1}));
  CHECK_THROWS_ERROR("BatchNorm needs at least 2",
                     Trainer<double>(net).step(data.inputs.col(0), data.targets.col(0)));
  CHECK_THROWS_ERROR("diverged", Trainer<double>(net).step(data.inputs, 1e300 * data.targets));
  CHECK(has_initial_statistics());

  train(net, data, {.epochs = 1, .batch_size = 8});  // The last batch has one sample.
  CHECK(!has_initial_statistics());
  CHECK(net.tensor("2.running_var").allFinite());
}

TEST_CASE("A Predictor has the plan of the network without BatchNorm and Dropout",
          "[training_layers]") {
  Network<float> net(
      5, {Dense{.size = 16, .bias = false}, BatchNorm{}, Relu{}, Dropout{0.2}, Dense{2}});
  const auto data = test::make_random_data(net, 64);
  train(net, data, {.epochs = 3});
  Predictor<float> predictor(net);
  const Predictor<float> plain(Network<float>(5, {Dense{16, Relu{}}, Dense{2}}));
  CHECK(predictor.describe_plan(64) == plain.describe_plan(64));
  Matrix<float> outputs(2, 64);
  predictor(data.inputs, outputs);
  CHECK(compute_max_relative_error(outputs, net.feedforward(data.inputs)) < 1e-5);
  net.set_activation(0, Tanh{});
  CHECK_THROWS_ERROR("make a new Predictor", predictor.update(net));
  CHECK_THROWS_ERROR(".bias = false", net.biases(0));
}

TEST_CASE("Dropout scales what it keeps, and its gradient has the same mask", "[training_layers]") {
  constexpr Index size = 50;
  Network<double> net(size, [](const Node<double>& x) {
    return x * x.add_parameter("gain", size, 1) | Dropout{0.2};
  });
  const Matrix<double> inputs = Matrix<double>::Ones(size, 400);
  CHECK(net.feedforward(inputs) == inputs);
  Matrix<double> seen;
  Trainer<double>(net, {.optimizer = Sgd{.rate = 1}})
      .step(inputs, [&](const auto& outputs, auto& gradient) {
        gradient.setOnes();
        return (seen = outputs).sum();
      });
  CHECK((seen.array() == 0 || seen.array() == 1.25).all());
  CHECK(std::abs(seen.mean() - 1) < 0.015);  // 4 standard deviations
  CHECK(compute_max_relative_error(1 - net.tensor("gain").array(), seen.rowwise().sum()) < 1e-14);
  CHECK_THROWS_ERROR("probability is 1", Network<double>(2, {Dense{2}, Dropout{1}}));
}

TEST_CASE("Layers that act differently in training are refused with jets", "[training_layers]") {
  const Matrix<double> points = test::make_random_matrix<double>(1, 8);
  const std::vector<Condition> conditions{
      {points, [](const auto& u, const auto& /*x*/) { return u.d(0); }}};
  Network<double> dropping(1, {Dense{4, Tanh{}}, Dropout{}, Dense{1}});
  Network<double> normalizing(1, {Dense{4, Tanh{}}, BatchNorm{}, Dense{1}});
  CHECK_THROWS_ERROR("layer 1 is a Dropout", train(dropping, conditions));
  CHECK_THROWS_ERROR("layer 1 is a BatchNorm",
                     train(normalizing, points, points, {.target_jacobians = points}));
}

TEST_CASE("An invalid index is an Error that names the sample", "[training_layers]") {
  const float index = GENERATE(-1.0F, 10.0F, 2.5F, 1e20F);
  Network<float> net(3, [](const Node<float>& x) {
    return concatenate({x.slice(0, 1), x.slice(1, 2) | Embedding{10, 4}}) | Dense{1};
  });
  Dataset<float> data{test::make_random_matrix<float>(3, 700),
                      test::make_random_matrix<float>(1, 700)};
  data.inputs.bottomRows(2) = (5 * data.inputs.bottomRows(2).array() + 5).floor();
  fit_scaling(net, data);
  CHECK(net.feedforward(data.inputs).allFinite());
  Scaling<float> scaling = input_scaling(net).value();
  scaling.mean[2] = 1;
  CHECK_THROWS_ERROR("input 2 is an Embedding index", set_scaling(net, scaling));

  data.inputs(2, 654) = index;
  const Vector<float> parameters = net.parameters();
  Matrix<float> outputs(1, 700);
  CHECK_THROWS_ERROR("sample 654 has the Embedding index", net.feedforward(data.inputs));
  CHECK_THROWS_ERROR("sample 654", Predictor<float>(net)(data.inputs, outputs));
  CHECK_THROWS_ERROR("sample 654", gradient(net, data));
  CHECK_THROWS_ERROR("from 0 to 9", train(net, data));
  CHECK(net.parameters() == parameters);
}

TEST_CASE("The memory of an embedding's step does not depend on the row count",
          "[training_layers]") {
  const auto describe_step = [](Index row_count, const Optimizer<float>& optimizer) {
    Network<float> net(2, {Embedding{row_count, 8}, Dense{1}});
    return Trainer<float>(net, {.batch_size = 2048, .optimizer = optimizer}).describe_plan();
  };
  for (const Optimizer<float>& optimizer :
       {Optimizer<float>(Sgd{}), Optimizer<float>(SparseAdam{})}) {
    CHECK_THAT(describe_step(2000, optimizer), FFWD_CONTAINS("row-sparse"));
    CHECK(describe_step(2000, optimizer) == describe_step(20000, optimizer));
  }
}

}  // namespace training_layers_test

#include <atomic>
#include <ffwd/conditions.hpp>
#include <stdexcept>
#include <thread>

#include "support/layered.hpp"
#include "support/support.hpp"

namespace {

struct ThrowingActivation {
  std::atomic<int>* remaining_calls;

  double value(double z) const {
    if (--*remaining_calls < 0) throw std::domain_error("from a policy");
    return z;
  }
  double derivative(double /*z*/, double /*a*/) const { return 1; }
};

struct TestShape {
  Sizes sizes;
  Index batch_size;
  double density;
};

}  // namespace

TEMPLATE_TEST_CASE("Results are bitwise identical at any thread count", "[threads]", float,
                   double) {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  const TestShape shape =
      GENERATE(TestShape{{16, 64, 64, 1}, 700, 1}, TestShape{{500, 200, 10}, 40, 0.15},
               TestShape{{130, 530, 70, 3}, 50, 1}, TestShape{{3000, 3, 900}, 100, 0.5},
               TestShape{{900, 1100, 1}, 1, 0.1}, TestShape{{7000, 1, 1}, 150, 1},
               TestShape{{100, 700}, 1100, 0.3});
  const Optimizer<TestType> optimizer =
      GENERATE(Optimizer<TestType>(Sgd{}), Optimizer<TestType>(Adam{}));
  const bool uses_options = optimizer.name() == "adam" && GENERATE(false, true);
  const Network<TestType> initial_net(shape.sizes, {.hidden = Relu{}});
  const auto data = test::make_random_data(initial_net, shape.batch_size + shape.batch_size / 2 + 1,
                                           shape.density);
  const auto run = [&](int threads) {
    Network<TestType> net = initial_net;
    if (uses_options) fit_scaling(net, data.inputs);
    const double cost =
        Trainer<TestType>(net, {.batch_size = shape.batch_size,
                                .optimizer = optimizer,
                                .dropout = uses_options && net.depth() > 1 ? 0.2 : 0,
                                .clip_norm = uses_options ? 0.01 : 0,
                                .threads = threads})
            .epoch(data);
    return std::tuple(cost, test::flatten_parameters(net),
                      net.feedforward(data.inputs, {.threads = threads}));
  };
  const auto expected = run(1);
  for (const int threads : {2, 3, 16}) CHECK((run(threads) == expected));
}

TEST_CASE("Soap, weight averaging and a vector cost are independent of the thread count",
          "[threads]") {
  const Network<float> initial_net({9, 70, 50, 4}, {.hidden = Tanh{}, .output = Identity{}});
  const Dataset<float> data{test::make_random_matrix<float>(9, 1500),
                            test::make_random_matrix<float>(2, 1500, 2)};
  const auto run = [&](int threads) {
    Network<float> net = initial_net;
    train(net, data,
          {.epochs = 2,
           .batch_size = 700,
           .cost = GaussianNll{},
           .optimizer = Soap{.refresh = 3},
           .average = 0.9,
           .threads = threads});
    return test::flatten_parameters(net);
  };
  const auto expected = run(1);
  for (const int threads : {2, 16}) CHECK(run(threads) == expected);
}

TEST_CASE("An exception from a policy propagates to the caller", "[threads]") {
  std::atomic<int> remaining_calls = 0;
  Network<float> net({200, 400, 1}, {.hidden = ThrowingActivation{&remaining_calls}});
  const auto data = test::make_random_data(net, 256);
  Trainer<float> trainer(net, {.batch_size = 256, .threads = 2});
  for (const int call_count : {0, 60'000, 100'000}) {
    remaining_calls = call_count;
    CHECK_THROWS_AS(trainer.step(data), std::domain_error);
    CHECK_THROWS_AS(net.feedforward(data.inputs, {.threads = 2}), std::domain_error);
  }
  remaining_calls = 1'000'000;
  CHECK(trainer.step(data) > 0);
}

TEST_CASE("Threads can share a const network and options", "[threads]") {
  const Network<float> net({30, 200, 4}, {.output = Softmax{}});
  const auto data = test::make_random_data(net, 300);
  const TrainOptions<float> options{.epochs = 2, .batch_size = 300};
  const auto run = [&] {
    Network<float> copy = net;
    train(copy, data, options);
    return Matrix<float>(net.feedforward(data.inputs) + copy.feedforward(data.inputs));
  };
  Matrix<float> other_outputs;
  std::thread other_thread([&] { other_outputs = run(); });
  const Matrix<float> local_outputs = run();
  other_thread.join();
  CHECK(local_outputs == run());
  CHECK(other_outputs == local_outputs);
}

TEST_CASE("Copies of a Predictor are updated independently", "[threads]") {
  const Predictor<float> original(test::make_activation_network<float>(Identity{}));
  std::atomic<int> mismatch_count = 0;
  const auto run = [&](float weight) {
    Network<float> net = test::make_activation_network<float>(Identity{});
    net.weights(0) << weight;
    for (int i = 0; i < 200; ++i) {
      Predictor<float> local_predictor = original;
      float value[] = {1};
      local_predictor(value, value);
      local_predictor.update(net);
      local_predictor(value, value);
      if (value[0] != weight) ++mismatch_count;
    }
  };
  std::thread other_thread(run, 2.0F);
  run(3);
  other_thread.join();
  CHECK(mismatch_count == 0);
}

TEST_CASE("Networks with norms and skip connections are independent of the thread count",
          "[threads]") {
  const Network<float> initial_net =
      test::make_layered_network<float>(GENERATE(0, 1, 2, 3, 4), GENERATE(40, 300));
  const auto data = test::make_random_data(initial_net, 500);
  const auto run = [&](int threads) {
    Network<float> net = initial_net;
    train(net, data, {.epochs = 1, .batch_size = 400, .dropout = 0.1, .threads = threads});
    return std::pair(net.parameters(),
                     net.feedforward(data.inputs.leftCols(90), {.threads = threads}));
  };
  const auto expected = run(1);
  for (const int threads : {2, 3}) CHECK((run(threads) == expected));
}

TEST_CASE("Conditions and target Jacobians are independent of the thread count", "[threads]") {
  const Index width = GENERATE(40, 300);  // Threads split the batch, or each layer.
  const auto train_parameters = [&](int threads) {
    Network<float> net({3, width, width, 2}, {.hidden = Tanh{}, .output = Identity{}});
    const auto data = test::make_random_data(net, 600);
    const Condition wave(data.inputs.leftCols(500),
                         [](const auto& u, const auto&) { return u.dd(0, 0) - u[1].d(2); });
    train(net, data, wave,
          {.epochs = 1,
           .batch_size = 400,
           .threads = threads,
           .target_jacobians = data.inputs.replicate(2, 1)});
    return test::flatten_parameters(net);
  };
  CHECK(train_parameters(1) == train_parameters(3));
}

// Plans, as describe_plan() prints them, and the types that own them.
#include "support/allocations.hpp"
#include "support/support.hpp"

using Catch::Matchers::Contains;

TEST_CASE("A printed plan has each call's shape, kernel and fusion", "[plan]") {
  Network<float> net({300, 200, 3}, {.hidden = Relu{}, .output = Softmax{}});
  CHECK_THAT(net.describe_plan(64), Contains("dense, n = 200, k = 300, kernel: ") &&
                                        Contains("fused with: activation") &&
                                        !Contains("backward"));
  CHECK_THAT(Predictor<float>(net).describe_plan(),
             Contains("plan for 1 samples") && Contains("dense, n = 3, k = 200, kernel: small"));
  CHECK_THAT(Trainer<float>(net).describe_plan(),
             Contains("cross-entropy, n = 3, fused with: activation") &&
                 Contains("fused with: update") && !Contains("dropout"));
  CHECK_THAT(Trainer<float>(net, {.dropout = 0.1, .clip_norm = 1}).describe_plan(),
             Contains("dropout, n = 200") && !Contains("fused with: update"));
  CHECK_THROWS_ERROR("sample_count is 0", net.describe_plan(0));
}

TEST_CASE("A plan omits the gradients of frozen layers", "[plan]") {
  Network<float> net({300, 200, 100});
  const std::string plan = Trainer<float>(net, {.layer_rates = {0, 1}}).describe_plan();
  CHECK_THAT(plan, Contains("weight gradient, n = 100") && !Contains("weight gradient, n = 200") &&
                       !Contains("input gradient"));
}

TEST_CASE("A const network plans once for each batch size", "[plan]") {
  const Network<float> net({5, 7, 2});
  const Vector<float> x = Vector<float>::Ones(5);
  const auto count_calls = [&] {
    return test::count_allocations([&] { net.feedforward(x); }).count;
  };
  CHECK(count_calls() > 1);
  CHECK(count_calls() <= 1);  // the result
}

TEST_CASE("A trainer continues its run after a move, which allocates nothing", "[plan]") {
  Network<float> net({5, 7, 2});
  Network<float> twin = net;
  const Dataset<float> data = test::make_random_data(net, 20);
  Trainer<float> first(net);
  Trainer<float> unmoved(twin);
  first.step(data);
  unmoved.step(data);
  std::optional<Trainer<float>> second;
  CHECK(test::count_allocations([&] { second.emplace(std::move(first)); }).count == 0);
  CHECK(second->step(data) == unmoved.step(data));
  CHECK(net.parameters() == twin.parameters());
  CHECK_THROWS_ERROR("moved from", first.step(data));  // NOLINT(bugprone-use-after-move)
}

TEMPLATE_TEST_CASE("The kernels for one sample and the fused step agree with the general calls",
                   "[plan]", float, double) {
  using S = TestType;
  const test::IsaGuard cap(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  detail::Random random(5);
  for (std::uint64_t trial = 0; trial < 40; ++trial) {
    std::vector<Index> sizes(2 + random.draw_index(4));
    for (Index& size : sizes) size = random.draw_index(4) == 0 ? 1 : 1 + random.draw_index(16);
    const Activation<S> activations[] = {Identity{}, Tanh{}, Softplus{}};
    Network<S> net(sizes, {.hidden = activations[trial % 3], .output = activations[trial % 2]});
    Network<S> twin = net;
    const Index count = 1 + random.draw_index(4);
    const Matrix<S> x = test::make_random_matrix<S>(sizes.front(), count, trial);
    const Matrix<S> y = test::make_random_matrix<S>(sizes.back(), count, trial + 1).array().tanh();
    CAPTURE(sizes, count, trial);
    CHECK(test::compute_max_relative_error(Matrix<S>(net.feedforward(x.col(0))),
                                           Matrix<S>(net.feedforward(x.replicate(1, 9)).col(0))) <
          test::tolerance<S>);

    CHECK(test::compute_max_relative_error(
              Matrix<S>(net.backprop(x.col(0), y.col(0)).parameters()),
              Matrix<S>(gradient(net, x.col(0), y.col(0)).parameters())) < test::tolerance<S>);

    Trainer<S> fused(net, {.optimizer = Sgd{.rate = 0.1}});
    Trainer<S> unfused(twin, {.optimizer = Sgd{.rate = 0.1}});
    const std::vector<double> weights(static_cast<std::size_t>(count), 1);  // They prevent fusion.
    for (int step = 0; step < 2; ++step)
      CHECK(fused.step(x, y) == Approx(unfused.step(x, y, weights)).margin(1e-6));
    CHECK(test::compute_max_relative_error(Matrix<S>(net.parameters()),
                                           Matrix<S>(twin.parameters())) < test::tolerance<S>);
  }
  Network<S> net({2, 8, 1});
  const std::string plan = Trainer<S>(net, {.batch_size = 4, .cost = Quadratic{}}).describe_plan();
  CHECK(plan.contains("fused chain") ==
        (FFWD_X86 == 0 || detail::choose_isa() != detail::Isa::baseline));
}

TEST_CASE("A fused step checks every batch, and follows changes to the network", "[plan]") {
  Network<double> net({2, 4, 1});
  Trainer<double> trainer(net, {.cost = Quadratic{}, .optimizer = Sgd{.rate = 0.1}});
  const Matrix<double> x{{0.5, 1}, {-1, 2}};
  const Matrix<double> y{{0.25, 1}};
  for (int step = 0; step < 3; ++step) trainer.step(x, y);

  const Vector<double> parameters = net.parameters();
  CHECK_THROWS_ERROR("at sample 1, output 0 but a sigmoid output is never above 1",
                     trainer.step(x, Matrix<double>{{0.25, 1.5}}));
  CHECK_THROWS_ERROR("never below 0", trainer.step(x.col(0), Matrix<double>{{-0.5}}));
  CHECK_THROWS_ERROR("has label 2", trainer.step(x, std::vector{0, 2}));
  CHECK_THROWS_ERROR("inputs have 2 samples but targets have 1", trainer.step(x, y.col(0)));
  CHECK_THROWS_ERROR("inputs have 1 rows", trainer.step(y, y));
  CHECK_THROWS_ERROR("targets have 2 rows", trainer.step(x, x));
  CHECK(net.parameters() == parameters);

  const auto check_step_matches_gradient = [&] {
    const Vector<double> expected =
        net.parameters() - 0.1 * gradient(net, x, y, Quadratic{}).parameters();
    trainer.step(x, y);
    CHECK(net.parameters().isApprox(expected, 1e-12));
  };
  net.set_activation(0, Tanh{});
  check_step_matches_gradient();
  net.set_activation(1, Identity{});
  check_step_matches_gradient();
}

TEMPLATE_TEST_CASE(
    "A bound chain agrees with a batch, at any width and depth and with any activation", "[plan]",
    float, double) {
  using S = TestType;
  struct ScalarSoftsign {
    static double value(double z) { return z / (1 + std::abs(z)); }
    static double derivative(double /*z*/, double a) { return std::pow(1 - std::abs(a), 2); }
  };
  const test::IsaGuard cap(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  const Activation<S> activations[] = {Identity{}, Tanh{}, ScalarSoftsign{}, Softmax{}};
  detail::Random random(6);
  for (std::uint64_t trial = 0; trial < 60; ++trial) {
    std::vector<Index> sizes(trial == 0 ? 50 : 2 + random.draw_index(3));
    for (std::size_t l = 0; l < sizes.size(); ++l)
      sizes[l] = 1 + random.draw_index((l + trial) % 2 == 0 ? 200 : trial % 3 == 0 ? 4 : 20);
    Network<S> net(sizes, {.hidden = Tanh{}, .output = Identity{}, .seed = trial});
    net.set_parameters(net.parameters() +
                       test::make_random_matrix<S>(net.parameter_count(), 1, trial) / 50);
    Predictor<S> predictor(net);
    net.set_activation(0, activations[trial % 3]);
    if (sizes.back() > 1) net.set_activation(net.depth() - 1, activations[random.draw_index(4)]);
    predictor.update(net);
    CAPTURE(sizes, trial);
    CHECK_THAT(net.describe_plan(), Contains("bound chain"));

    const Vector<S> x = test::make_random_matrix<S>(sizes.front(), 1, trial);
    const Matrix<S> expected = net.feedforward(x.replicate(1, 9)).col(0);
    CHECK(test::compute_max_relative_error(Matrix<S>(net.feedforward(x)), expected) <
          test::tolerance<S>);
    Vector<S> outputs = Vector<S>::Constant(sizes.back() + 1, 7);
    predictor(x, outputs.head(sizes.back()));
    CHECK(test::compute_max_relative_error(Matrix<S>(outputs.head(sizes.back())), expected) <
          test::tolerance<S>);
    CHECK(outputs[sizes.back()] == 7);
  }
}

TEST_CASE("A step like the ones before it is still checked", "[plan]") {
  Network<float> net({2, 8, 1}, {.hidden = Tanh{}, .output = Identity{}});
  Trainer<float> trainer(net, {.schedule = OneCycle{.steps = 6}});
  const Matrix<float> x = Matrix<float>::Ones(2, 2);
  const Matrix<float> y = Matrix<float>::Constant(1, 2, 5);
  for (int step = 0; step < 3; ++step) trainer.step(x, y);
  const Vector<float> before = net.parameters();
  CHECK_THROWS_ERROR("inputs have 1 rows", trainer.step(y, y));
  CHECK_THROWS_ERROR("targets have 2 rows", trainer.step(x, x));
  CHECK_THROWS_ERROR("targets have 1", trainer.step(x, y.leftCols(1)));
  CHECK_THROWS_ERROR("targets hold inf", trainer.step(x, Matrix<float>(y * test::infinity<float>)));
  CHECK_THROWS_ERROR("inputs hold inf", trainer.step(Matrix<float>(x * test::infinity<float>), y));
  net.set_activation(1, Tanh{});
  CHECK_THROWS_ERROR("never above 1", trainer.step(x, y));
  CHECK(net.parameters() == before);
  net.set_activation(1, Identity{});
  for (int step = 0; step < 3; ++step) trainer.step(x, y);
  CHECK_THROWS_ERROR("has reached", trainer.step(x, y));
}

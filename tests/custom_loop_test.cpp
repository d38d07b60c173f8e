// The parts of a caller's own training loop: gradient(), Tape, clipping, apply(), blend() and
// ByLogits.
#include <Eigen/SparseCore>
#include <optional>

#include "support/allocations.hpp"
#include "support/layered.hpp"
#include "support/support.hpp"

TEST_CASE("A batch's gradient matches central differences", "[custom_loop]") {
  const int architecture_index = GENERATE(range(0, test::layered_network_count + 1));
  Network<double> net = architecture_index < test::layered_network_count
                            ? test::make_layered_network<double>(architecture_index, 5)
                            : Network<double>({3, 9, 4});
  Dataset<double> data = test::make_random_data(net, GENERATE(1, 450));
  if (data.inputs.cols() > 1) fit_scaling(net, 3 * data.inputs.array() + 1);
  const Gradient<double> actual = gradient(net, data);
  CHECK(std::abs(actual.cost() - mean_cost(net, data)) < 1e-12);
  CHECK(test::compute_max_relative_error(actual.parameters(),
                                         test::compute_numerical_gradient(net, data, {})) < 1e-6);

  const Index last = data.inputs.cols() - 1;
  Vector<double> derivatives(3);
  for (Index i = 0; i < 3; ++i) {
    const auto compute_cost_at = [&](double change) {
      return mean_cost(net, data.inputs.col(last) + change * Vector<double>::Unit(3, i),
                       data.targets.col(last));
    };
    derivatives[i] =
        (compute_cost_at(1e-6) - compute_cost_at(-1e-6)) / 2e-6 / static_cast<double>(last + 1);
  }
  CHECK(test::compute_max_relative_error(actual.inputs().col(last), derivatives) < 1e-6);
}

TEST_CASE("Applying a batch's gradient equals a step on that batch", "[custom_loop]") {
  Network<double> net = test::make_layered_network<double>(GENERATE(0, 2));
  Network<double> stepped = net;
  const auto data = test::make_random_data(net, 30);
  const TrainOptions<double> options{
      .optimizer = GENERATE(Optimizer<double>(Sgd{}), Optimizer<double>(Adam{.epsilon = 1e-4})),
      .schedule = Cosine{.steps = 5},
      .l2 = 0.01,
      .clip_norm = GENERATE(0.0, 0.01)};
  Trainer<double> applier(net, options);
  Trainer<double> stepper(stepped, options);
  for (int step = 0; step < 3; ++step) {
    applier.apply(gradient(net, data));
    stepper.step(data);
  }
  CHECK(test::compute_max_relative_error(test::flatten_parameters(net),
                                         test::flatten_parameters(stepped)) < 1e-12);
}

TEST_CASE("gradient and apply reject invalid data and inapplicable options", "[custom_loop]") {
  Network<float> net({2, 3, 1});
  const Network<float> start = net;
  const auto data = test::make_random_data(net, 5);
  const Gradient<float> g = gradient(net, data);
  Network<float> other({2, 4, 1});
  CHECK_THROWS_ERROR("different architecture", Trainer<float>(other).apply(g));
  CHECK_THROWS_ERROR("dropout is 0.1", Trainer<float>(net, {.dropout = 0.1}).apply(g));
  CHECK_THROWS_ERROR("average is set", Trainer<float>(net, {.average = 0.9}).apply(g));
  CHECK_THROWS_ERROR("cost is set", Trainer<float>(net, {.cost = Huber{}}).apply(g));
  CHECK_THROWS_ERROR("OnPlateau", Trainer<float>(net, {.schedule = OnPlateau{}}).apply(g));
  CHECK_THROWS_ERROR("targets have 2 rows", gradient(net, data.inputs, data.inputs));
  CHECK_THROWS_ERROR("inputs hold", gradient(net, data.inputs * test::nan<float>, data.targets));
  CHECK_THROWS_ERROR("call gradient()",
                     net.backprop(data.inputs.col(0), data.targets.col(0)).inputs());
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(start));
}

TEST_CASE("A ByLogits cost is exact where the output saturates", "[custom_loop]") {
  const bool softmax = GENERATE(true, false);
  Network<float> net({2, 3}, {.output = softmax ? Activation<float>(Softmax{}) : Sigmoid{}});
  net.biases(0) = Eigen::Vector3f(500, 0, -500);
  const Dataset<float> data{test::make_random_matrix<float>(2, 2), one_hot<float>({2, 1}, 3)};
  REQUIRE(net.feedforward(data.inputs)(2, 0) < 1e-30);
  const ByLogits cross_entropy{[&](auto outputs, auto logits, auto& derivatives) {
    CHECK(test::compute_max_relative_error(
              logits, (net.weights(0) * data.inputs).colwise() + net.biases(0)) < 1e-6);
    derivatives = (outputs - data.targets) / 2;
    return 1.0;
  }};
  CHECK(test::compute_max_relative_error(gradient(net, data.inputs, cross_entropy).parameters(),
                                         gradient(net, data).parameters()) < 1e-6);

  Network<float> stepped = net;
  Trainer<float>(stepped).step(data);
  Trainer<float>(net).step(data.inputs, cross_entropy);
  CHECK(test::compute_max_relative_error(test::flatten_parameters(net),
                                         test::flatten_parameters(stepped)) < 1e-6);

  net.set_activation(0, Tanh{});
  CHECK_THROWS_ERROR("ByLogits needs", gradient(net, data.inputs, cross_entropy));
}

TEST_CASE("A custom batch cost has the gradient of the equivalent built-in cost", "[custom_loop]") {
  const Network<double> net = test::make_layered_network<double>(GENERATE(0, 1));
  const auto data = test::make_random_data(net, 20);
  const Gradient<double> custom = gradient(net, data.inputs, [&](auto outputs, auto& derivatives) {
    derivatives = (outputs - data.targets) / 20;
    return (outputs - data.targets).squaredNorm() / 40;
  });
  const Gradient<double> built_in = gradient(net, data, Quadratic{});
  CHECK(std::abs(custom.cost() - built_in.cost()) < 1e-12);
  CHECK(test::compute_max_relative_error(custom.parameters(), built_in.parameters()) < 1e-12);
  CHECK(test::compute_max_relative_error(custom.inputs(), built_in.inputs()) < 1e-12);
}

TEST_CASE("blend interpolates the parameters", "[custom_loop]") {
  Network<float> target = test::make_layered_network<float>(3);
  Network<float> source = target;
  source.set_parameters(test::make_random_matrix<float>(source.parameter_count(), 1));
  const Vector<float> expected = 0.75F * target.parameters() + 0.25F * source.parameters();
  blend(target, source, 0.25);
  CHECK(test::compute_max_relative_error(target.parameters(), expected) < 1e-6);
  blend(target, source, 1);
  CHECK(target.parameters() == source.parameters());
  CHECK_THROWS_ERROR("from 0 to 1", blend(target, source, 1.5));
  CHECK_THROWS_ERROR("architectures must match",
                     blend(target, test::make_layered_network<float>(0), 0.5));
}

TEST_CASE("A tape's gradient matches central differences", "[custom_loop]") {
  Network<double> net =
      test::make_layered_network<double>(GENERATE(range(0, test::layered_network_count)), 5);
  const Index sample_count = GENERATE(1, 37);
  const Matrix<double> inputs = test::make_random_matrix<double>(3, sample_count);
  const Matrix<double> factors = test::make_random_matrix<double>(4, sample_count, 2);
  if (sample_count > 1) fit_scaling(net, 3 * inputs.array() + 1);
  const auto compute_cost = [&](const Network<double>& at, const Matrix<double>& x) {
    return at.feedforward(x).cwiseProduct(factors).sum();
  };
  const Tape<double> tape = record_forward(net, inputs);
  CHECK(test::compute_max_relative_error(tape.outputs(), net.feedforward(inputs)) < 1e-13);
  tape.backward(factors.cwiseAbs());  // It must leave the saved values intact.
  const Gradient<double> actual = tape.backward(factors);
  const Matrix<double> expected = test::compute_numerical_gradient(
      net, [&](const Network<double>& at) { return compute_cost(at, inputs); });
  CHECK(test::compute_max_relative_error(actual.parameters(), expected) < 1e-6);

  const Matrix<double> step = 1e-6 * test::make_random_matrix<double>(3, sample_count, 3);
  const double change = (compute_cost(net, inputs + step) - compute_cost(net, inputs - step)) / 2;
  CHECK(std::abs(actual.inputs().cwiseProduct(step).sum() / change - 1) < 1e-6);
  const Tape<double> input_tape = record_forward(net, inputs, {.parameter_gradients = false});
  CHECK(test::compute_max_relative_error(input_tape.backward(factors).inputs(), actual.inputs()) <
        1e-13);
}

TEST_CASE("A tape is unaffected by later changes to its network and inputs", "[custom_loop]") {
  std::optional<Network<double>> net(std::in_place, Sizes{40, 20, 2},
                                     NetworkOptions<double>{.output = Identity{}});
  const Matrix<double> original_inputs = test::make_random_matrix<double>(40, 30, 1, 0.2);
  const Matrix<double> factors = test::make_random_matrix<double>(2, 30);
  Matrix<double> inputs = original_inputs;
  Eigen::SparseMatrix<double> sparse_inputs = inputs.sparseView();
  std::vector<Tape<double>> tapes;
  std::vector<Gradient<double>> expected;
  const auto record = [&] {
    tapes.push_back(record_forward(*net, inputs));
    tapes.push_back(record_forward(*net, sparse_inputs));
    expected.push_back(gradient(*net, inputs, [&](auto /*outputs*/, auto& output_gradient) {
      output_gradient = factors;
      return 0.0;
    }));
  };
  record();
  net->weights(1)(1, 19) += 1;
  record();
  net->set_activation(0, Tanh{});
  record();
  fit_scaling(*net, inputs, 5 * factors);
  record();
  net.reset();
  inputs.setOnes();
  sparse_inputs *= 2;
  for (std::size_t i = 0; i < tapes.size(); ++i) {
    CAPTURE(i);
    const Gradient<double> actual = tapes[i].backward(factors);
    CHECK(test::compute_max_relative_error(actual.parameters(), expected[i / 2].parameters()) <
          1e-12);
    if (i % 2 == 0)
      CHECK(test::compute_max_relative_error(actual.inputs(), expected[i / 2].inputs()) < 1e-12);
  }
}

TEST_CASE("Tapes of an unchanged network share one copy of its parameters", "[custom_loop]") {
  const Network<float> net({300, 300, 1});
  const Vector<float> input = Vector<float>::Ones(300);
  const Tape<float> first = record_forward(net, input);
  CHECK(test::count_allocations([&] { record_forward(net, input); }).bytes < 300 * 300);
}

TEST_CASE("A tape reuses the workspace of a destroyed one", "[custom_loop]") {
  const Network<float> net({1, 100, 1});
  const Matrix<float> inputs = test::make_random_matrix<float>(1, 100);
  const auto record = [&] { record_forward(net, inputs); };
  CHECK(test::count_allocations(record).bytes > 4 * 100 * 100);
  CHECK(test::count_allocations(record).bytes < 100 * 100);
}

TEST_CASE("A tape refuses invalid arguments", "[custom_loop]") {
  const Network<float> net({2, 3, 1});
  const Matrix<float> inputs = test::make_random_matrix<float>(2, 5);
  CHECK_THROWS_ERROR("pass the transpose", record_forward(net, inputs.transpose()));
  CHECK_THROWS_ERROR("no samples", record_forward(net, inputs.leftCols(0)));
  CHECK_THROWS_ERROR("inputs hold", record_forward(net, inputs * test::nan<float>));
  Tape<float> tape = record_forward(net, inputs, {.parameter_gradients = false});
  CHECK_THROWS_ERROR("output_gradient is 2 x 5; expected 1 x 5", tape.backward(inputs));
  CHECK_THROWS_ERROR("output gradients hold", tape.backward(inputs.row(0) * test::nan<float>));
  CHECK_THROWS_ERROR("cost() is unavailable", tape.backward(inputs.row(0)).cost());
  CHECK_THROWS_ERROR("parameter_gradients was false", tape.backward(inputs.row(0)).norm());
  const Tape<float> moved = std::move(tape);
  CHECK_THROWS_ERROR("moved from", tape.outputs());  // NOLINT(bugprone-use-after-move)
}

TEST_CASE("The weighted sum of two batches' gradients is that of their union", "[custom_loop]") {
  const Network<double> net = test::make_layered_network<double>(GENERATE(0, 2));
  const auto data = test::make_random_data(net, 30);
  Gradient<double> sum = gradient(net, data.inputs.leftCols(10), data.targets.leftCols(10));
  Gradient<double> rest = gradient(net, data.inputs.rightCols(20), data.targets.rightCols(20));
  const Gradient<double> expected = gradient(net, data);
  sum *= 1.0 / 3;
  sum += rest *= 2.0 / 3;
  CHECK(test::compute_max_relative_error(rest.inputs(), expected.inputs().rightCols(20)) < 1e-13);
  CHECK(test::compute_max_relative_error(sum.parameters(), expected.parameters()) < 1e-13);
  CHECK(std::abs(sum.cost() - expected.cost()) < 1e-13);
  CHECK(std::abs(sum.norm() - expected.parameters().norm()) < 1e-13);
  CHECK_THROWS_ERROR("inputs() is unavailable", sum.inputs());
  CHECK_THROWS_ERROR("factor is inf", sum *= test::infinity<double>);
  CHECK_THROWS_ERROR("architectures must match", sum += gradient(Network<double>({3, 4}), data));
}

TEST_CASE("clip_gradient_norm scales several networks' gradients by one factor", "[custom_loop]") {
  const Network<double> first = test::make_layered_network<double>(0);
  const Network<double> second({2, 3, 1});
  const Gradient<double> g0 = gradient(first, test::make_random_data(first, 5));
  const Gradient<double> h0 = gradient(second, test::make_random_data(second, 5));
  const double norm = std::sqrt(g0.parameters().squaredNorm() + h0.parameters().squaredNorm());
  Gradient<double> g = g0;
  Gradient<double> h = h0;
  CHECK(std::abs(clip_gradient_norm({&g, &h}, 2 * norm) - norm) < 1e-13);
  CHECK(g.parameters() == g0.parameters());
  CHECK(std::abs(clip_gradient_norm(std::vector{&g, &h}, norm / 4) - norm) < 1e-13);
  CHECK(test::compute_max_relative_error(4 * g.parameters(), g0.parameters()) < 1e-5);
  CHECK(test::compute_max_relative_error(4 * h.parameters(), h0.parameters()) < 1e-5);
  CHECK(g.cost() == g0.cost());
  CHECK_THROWS_ERROR("max_norm is 0", clip_gradient_norm({&g}, 0));
  CHECK_THROWS_ERROR("gradients[1] is null or repeated", clip_gradient_norm({&g, &g}, 1));
  (h *= 1e300) *= 1e300;
  CHECK_THROWS_ERROR("gradients[1] is inf", clip_gradient_norm({&g, &h}, 1));
}

TEST_CASE("A Trainer that is moved keeps its optimizer state, and allocates nothing",
          "[custom_loop]") {
  Network<float> net({2, 3, 1});
  Network<float> expected = net;
  Network<float> other({4, 1});
  const auto data = test::make_random_data(net, 9);
  const TrainOptions<float> options{.schedule = Cosine{.steps = 4}, .dropout = 0.2};
  Trainer<float> unmoved(expected, options);
  std::optional<Trainer<float>> source(std::in_place, net, options);
  Trainer<float> assigned(other);
  CHECK(source->step(data) == unmoved.step(data));
  CHECK(test::count_allocations([&] { assigned = Trainer<float>(std::move(*source)); }).count == 0);
  CHECK_THROWS_ERROR("moved from", source->step(data));
  source.reset();
  CHECK(assigned.step(data) == unmoved.step(data));
  CHECK(net.parameters() == expected.parameters());
}

TEST_CASE("A tape in training mode takes the step of a Trainer with BatchNorm", "[custom_loop]") {
  const Shared<double> norm{BatchNorm{}};
  Network<double> net(3, {Dense{5}, norm, Tanh{}, Dense{5}, norm, Dense{2}});
  Network<double> expected = net;
  const auto data = test::make_random_data(net, 20);
  const TrainOptions<double> options{.optimizer = Sgd{.rate = 0.1}};
  for (int step = 0; step < 3; ++step) {
    const Tape<double> tape = record_forward(net, data.inputs, TrainingMode{step});
    tape.backward(data.targets);  // It must not update the statistics again.
    Trainer<double>(net, options).apply(tape.backward((tape.outputs() - data.targets) / 20));
    Trainer<double>(expected, options).step(data);
  }
  const Tape<double> inference = record_forward(net, data.inputs);
  CHECK(test::compute_max_relative_error(inference.outputs(), expected.feedforward(data.inputs)) <
        1e-13);
  for (const char* name : {"0.weight", "2.weight", "2.running_mean", "2.running_var"})
    CHECK(test::compute_max_relative_error(net.tensor(name), expected.tensor(name)) < 1e-13);
  const Gradient<double> actual = inference.backward(data.targets);
  CHECK(actual.tensor("0.weight") == actual.weights(0));
  CHECK_THROWS_ERROR("not trained", actual.tensor("2.running_mean"));
  CHECK_THROWS_ERROR("at least 2", record_forward(net, data.inputs.col(0), TrainingMode{0}));
}

TEST_CASE("A tape in training mode differentiates the dropout mask that its seed draws",
          "[custom_loop]") {
  Network<double> net(2, [](Node<double> x) {
    return concatenate({x.slice(0, 1) | Embedding{3, 2}, x.slice(1, 1)}) | Dense{20, Tanh{}} |
           Dropout{0.25} | BatchNorm{} | Dense{30} | Dropout{0.25};
  });
  Matrix<double> inputs = test::make_random_matrix<double>(2, 40);
  inputs.row(0) = (inputs.row(0).array() + 1).round();
  const Matrix<double> factors = test::make_random_matrix<double>(30, 40);
  const Tape<double> tape = record_forward(net, inputs, TrainingMode{1});
  CHECK(std::abs((tape.outputs().array() == 0).cast<double>().mean() - 0.25) < 0.05);
  CHECK(record_forward(net, inputs, TrainingMode{2}).outputs() != tape.outputs());
  CHECK((record_forward(net, inputs).outputs().array() != 0).all());

  const Vector<double> start = net.parameters();
  const Vector<double> step = 1e-6 * test::make_random_matrix<double>(start.size(), 1);
  const auto compute_cost_at = [&](const Vector<double>& parameters) {
    net.set_parameters(parameters);
    return record_forward(net, inputs, TrainingMode{1}).outputs().cwiseProduct(factors).sum();
  };
  const double change = (compute_cost_at(start + step) - compute_cost_at(start - step)) / 2;
  CHECK(std::abs(tape.backward(factors).parameters().dot(step) / change - 1) < 1e-6);
}

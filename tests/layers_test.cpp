#include <ffwd/io.hpp>
#include <ffwd/solvers.hpp>

#include "support/allocations.hpp"
#include "support/files.hpp"
#include "support/layered.hpp"
#include "support/support.hpp"

TEST_CASE("Every layer type's gradients match central differences", "[layers]") {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  const int architecture_index = GENERATE(0, 1, 2, 3, 4, 5, 6);
  const int width = GENERATE(3, 9);
  CAPTURE(architecture_index, width);
  Network<double> net = test::make_layered_network<double>(architecture_index, width);
  const auto data = test::make_random_data(net, 21);
  if (width == 3) fit_scaling(net, data.inputs);

  const Dataset<double> sample{data.inputs.col(20), data.targets.col(20)};
  CHECK(test::compute_max_relative_error(
            test::flatten_parameters(net.backprop(sample.inputs, sample.targets)),
            test::compute_numerical_gradient(net, sample, {})) < 1e-6);
  Network<double> stepped = net;
  Trainer<double>(stepped, {.optimizer = Sgd{.rate = 1}}).step(data);
  CHECK(test::compute_max_relative_error(
            test::flatten_parameters(net) - test::flatten_parameters(stepped),
            test::compute_numerical_gradient(net, data, {})) < 1e-6);

  const Vector<double> x = sample.inputs;
  const Matrix<double> h = 1e-6 * Matrix<double>::Identity(3, 3);
  const Matrix<double> jacobian =
      (net.feedforward(h.colwise() + x) - net.feedforward((-h).colwise() + x)) / 2e-6;
  CHECK(test::compute_max_relative_error(net.jacobian(x), jacobian) < 1e-6);
  CHECK(test::compute_max_relative_error(input_gradient(net, data.inputs, data.targets).col(20),
                                         jacobian.transpose() * sample.targets) < 1e-6);
}

TEST_CASE("Training steps with norms and skip connections match PyTorch's", "[layers]") {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
#include "recorded/layers.inc"
  Network<double> net(
      3, {Dense{5}, Residual{LayerNorm{}, Dense{7, Mish{}}, Dense{5}}, RmsNorm{}, HardSwish{},
          AppendInputs{}, Dense{6, Softsign{}}, LayerNorm{}, Clip{-1, 1}, Dense{2}});
  const auto make_iota = [](Index rows, Index cols) {
    return Eigen::ArrayXd::LinSpaced(rows * cols, 1, static_cast<double>(rows * cols))
        .reshaped(rows, cols)
        .eval();
  };
  net.set_parameters(make_iota(net.parameter_count(), 1).sin());
  Trainer<double> trainer(net, {.optimizer = AdamW{.rate = 0.05}, .clip_norm = 2});
  for (const auto& [cost, sum] : recorded) {
    CHECK(std::abs(trainer.step(make_iota(3, 10).cos(), make_iota(2, 10).sqrt()) - cost) < 1e-10);
    CHECK(std::abs((net.parameters().array() * make_iota(net.parameter_count(), 1).sqrt()).sum() -
                   sum) < 1e-8);
  }
}

TEST_CASE("Layers match their formulas", "[layers]") {
  const Matrix<double> x = test::make_random_matrix<double>(3, 7);
  const auto apply_layer = [&](const Layer<double>& layer, Index width) {
    Network<double> net(3, {layer, Dense{width}});
    net.weights(net.depth() - 1).setIdentity();
    return net.feedforward(x);
  };
  const Matrix<double> centred = x.rowwise() - x.colwise().mean();
  const auto divide_by_rms = [](const Matrix<double>& a) -> Matrix<double> {
    return a.array().rowwise() / (a.array().square().colwise().mean() + 1e-5).sqrt();
  };
  CHECK(test::compute_max_relative_error(apply_layer(LayerNorm{}, 3), divide_by_rms(centred)) <
        1e-14);
  CHECK(test::compute_max_relative_error(apply_layer(RmsNorm{}, 3), divide_by_rms(x)) < 1e-14);
  CHECK(test::compute_max_relative_error(apply_layer(Residual{Relu{}}, 3), x + x.cwiseMax(0)) <
        1e-15);
  CHECK(apply_layer(AppendInputs{}, 6) == x.replicate(2, 1));

  // A sine and its cosine determine the angle, which is linear in the inputs.
  Network<double> fourier(1, {FourierFeatures{.count = 500, .scale = 10}, Dense{1000}});
  fourier.weights(0).setIdentity();
  const Eigen::ArrayXd features = fourier.feedforward(Matrix<double>{{1e-3}});
  CHECK((features.head(500).square() + features.tail(500).square() - 1).abs().maxCoeff() < 1e-12);
  CHECK(std::abs(std::sqrt(features.head(500).asin().square().mean()) / (2e-3 * std::numbers::pi) -
                 10) < 1);
  CHECK(fourier.depth() == 1);
  CHECK(fourier.parameter_count() == 1001 * 1000);
}

TEST_CASE("A separate activation after a linear layer is merged into it", "[layers]") {
  const Network<float> listed(3, {Dense{8}, Relu{}, Dense{2}, Softmax{}}, 4);
  const Network<float> plain({3, 8, 2}, {.hidden = Relu{}, .output = Softmax{}, .seed = 4});
  std::ostringstream files[2];
  save(listed, files[0]);
  save(plain, files[1]);
  CHECK(files[0].str() == files[1].str());
  CHECK_THAT(files[0].str(), FFWD_CONTAINS(R"("ffwd.version":"1")"));
}

TEST_CASE("Invalid layers are rejected", "[layers]") {
  CHECK_THROWS_ERROR("takes 8 values but its branch gives 5",
                     Network<float>(3, {Dense{8}, Residual{Dense{5}}}));
  CHECK_THROWS_ERROR("needs a Dense", Network<float>(3, {Tanh{}}));
  CHECK_THROWS_ERROR("at least one layer",
                     Network<float>(3, {Dense{8}, Residual{std::vector<Layer<float>>()}}));
  CHECK_THROWS_ERROR("epsilon is 0", Network<float>(3, {Dense{3}, RmsNorm{0}}));
  CHECK_THROWS_ERROR("two or more values", Network<float>(3, {Dense{1}, LayerNorm{}}));
  CHECK_THROWS_ERROR("count of FourierFeatures",
                     Network<float>(3, {FourierFeatures{.count = 0}, Dense{1}}));
  Network<float> net({3, 1});
  CHECK_THROWS_ERROR("one column of 4", net.set_parameters(Vector<float>::Zero(5)));
  CHECK_THROWS_ERROR("must be finite",
                     net.set_parameters(Vector<float>::Constant(4, test::nan<float>)));
}

TEMPLATE_TEST_CASE("Layered networks predict the same through Predictor, without allocating",
                   "[layers]", float, double) {
  using S = TestType;
  const Network<S> net =
      test::make_layered_network<S>(GENERATE(0, 1, 2, 3, 4, 5, 6), GENERATE(5, 70));
  const auto data = test::make_random_data(net, 230);
  const Matrix<S> expected = net.feedforward(data.inputs);
  Predictor<S> predictor(net);
  Matrix<S> outputs(4, 230);
  Matrix<S> jacobian(4, 3);
  Network<S> trained = net;
  Trainer<S> trainer(trained, {.batch_size = 230, .dropout = net.depth() > 2 ? 0.1 : 0});
  CHECK(test::count_allocations([&] {
          predictor(data.inputs, outputs);
          predictor(data.inputs.col(7), outputs.col(7));
          predictor.jacobian(data.inputs.col(8), outputs.col(8), jacobian);
          trainer.step(data);
          predictor.update(trained);
        }).count == 0);
  CHECK(test::compute_max_relative_error(outputs, expected) < test::tolerance<S>);
  CHECK(jacobian == net.jacobian(data.inputs.col(8)));
}

TEST_CASE("Every optimizer and solver trains a layered network", "[layers]") {
  const Network<double> start = test::make_layered_network<double>(GENERATE(0, 2, 3), 4);
  const auto data = test::make_random_data(start, 12);
  const double before = mean_cost(start, data, Quadratic{});
  for (const Optimizer<double>& optimizer : std::vector<Optimizer<double>>{
           Sgd{0.1}, Sgd{0.01, 0.9}, Adam{}, AdamW{}, RmsProp{0.001}, AdaGrad{}, Rprop{}}) {
    Network<double> net = start;
    train(net, data, {.cost = Quadratic{}, .optimizer = optimizer});
    CHECK(mean_cost(net, data, Quadratic{}) < before);
  }
  Network<double> net = start;
  CHECK(lbfgs(net, data, {.iterations = 100, .cost = Quadratic{}}).epochs.back().cost <
        before / 10);
  net = start;
  CHECK(levenberg_marquardt(net, data, {.iterations = 30}).epochs.back().cost < before / 10);
}

TEST_CASE("The gradient under dropout matches central differences", "[layers]") {
  const Network<double> start = test::make_layered_network<double>(GENERATE(0, 1, 2, 3));
  const auto data = test::make_random_data(start, 9);
  const Vector<double> direction = test::make_random_matrix<double>(start.parameter_count(), 1);
  // Trainers made from the same weights drop the same units in their first step.
  const auto step = [&](double distance) {
    Network<double> net = start;
    Trainer<double> trainer(net, {.optimizer = Sgd{.rate = 1}, .dropout = 0.3});
    net.set_parameters(start.parameters() + distance * direction);
    const double cost = trainer.step(data);
    return std::pair(cost, (start.parameters() - net.parameters()).dot(direction));
  };
  CHECK(std::abs((step(1e-6).first - step(-1e-6).first) / 2e-6 / step(0).second - 1) < 1e-5);
  CHECK(step(0).first != mean_cost(start, data));
}

TEST_CASE("Slices and layer rates count dense layers", "[layers]") {
  const Network<double> net = test::make_layered_network<double>(0);
  const auto data = test::make_random_data(net, 5);
  REQUIRE(net.depth() == 6);
  CHECK(net.weights(1).rows() == 18);
  for (const Index boundary : {1, 3, 5})
    CHECK(test::compute_max_relative_error(
              net.slice(boundary, 6).feedforward(net.slice(0, boundary).feedforward(data.inputs)),
              net.feedforward(data.inputs)) < 1e-14);
  CHECK(net.slice(0, 2).output_size() == 18);
  CHECK_THROWS_ERROR("cannot slice at layer 2", net.slice(2, 6));
  CHECK_THROWS_ERROR("cannot slice at layer 1", test::make_layered_network<double>(2).slice(1, 3));

  Network<double> tuned = net.slice(0, 5);
  tuned.append(4, Softmax{});
  train(tuned, data, {.layer_rates = {0, 0, 0, 0, 0, 1}});
  CHECK(tuned.slice(0, 5).parameters() == net.slice(0, 5).parameters());
  train(tuned, data, {.layer_rates = {0, 1, 0, 0, 0, 0}});
  CHECK((tuned.slice(0, 5).parameters() - net.slice(0, 5).parameters()).cwiseAbs().count() ==
        2 * 9 + 10 * 18);
}

TEST_CASE("Layered networks round-trip through files and checkpoints", "[layers]") {
  const Network<float> start = test::make_layered_network<float>(GENERATE(0, 1, 2, 3, 4, 5, 6));
  const auto data = test::make_random_data(start, 40);
  const test::TemporaryDirectory directory;
  save(start, directory / "net");
  CHECK_THAT(test::read_file_bytes(directory / "net"), FFWD_CONTAINS(R"("ffwd.version":"2")"));
  CHECK(load<float>(directory / "net").feedforward(data.inputs) == start.feedforward(data.inputs));

  Network<float> uninterrupted = start;
  train(uninterrupted, data);
  for (const int epochs : {4, 10}) {
    Network<float> net = start;
    train(net, data, {.epochs = epochs}, {directory / "run", 10});
    CHECK((net.parameters() == uninterrupted.parameters()) == (epochs == 10));
  }
  CHECK(load<float>(directory / "run").feedforward(data.inputs) ==
        uninterrupted.feedforward(data.inputs));
}

#include "support/support.hpp"

TEST_CASE("A scaled network equals an unscaled network on standardised data", "[scaling]") {
  const Sizes sizes =
      GENERATE(Sizes{3, 9, 2}, Sizes{100, 5, 1}, Sizes{100, 40, 20}, Sizes{600, 100, 2});
  const double density = GENERATE(1.0, 0.2);  // Sparse inputs defer the centring.
  Network<double> unscaled(sizes, {.hidden = Tanh{}, .output = Identity{}});
  Network<double> scaled = unscaled;
  Dataset<double> raw = test::make_random_data(unscaled, 48, density);
  raw.inputs = 30 * raw.inputs.cwiseAbs();
  raw.inputs.row(1).array() += 1000;
  raw.inputs.row(2).setConstant(0.1);
  raw.targets = 500 * raw.targets.array() + 1e4;
  fit_scaling(scaled, raw);

  const auto standardize = [](const Matrix<double>& x) -> Matrix<double> {
    const Eigen::ArrayXXd centred = x.colwise() - x.rowwise().mean();
    const Eigen::ArrayXd deviation = centred.square().rowwise().mean().sqrt();
    return centred.colwise() / (deviation > 1e-9).select(deviation, 1);
  };
  const Dataset<double> data{standardize(raw.inputs), standardize(raw.targets)};
  CHECK(test::compute_max_relative_error(
            test::flatten_parameters(scaled.backprop(raw.inputs.col(3), raw.targets.col(3))),
            test::flatten_parameters(unscaled.backprop(data.inputs.col(3), data.targets.col(3)))) <
        1e-11);
  const TrainOptions<double> options{.epochs = 2, .batch_size = 48, .optimizer = Sgd{.rate = 0.05}};
  train(scaled, raw, options);
  train(unscaled, data, options);
  CHECK(test::compute_max_relative_error(test::flatten_parameters(scaled),
                                         test::flatten_parameters(unscaled)) < 1e-11);
  CHECK(std::abs(mean_cost(scaled, raw) - mean_cost(unscaled, data)) < 1e-10);

  const Scaling<double> output_scaling = target_scaling(scaled).value();
  const Matrix<double> expected =
      (output_scaling.deviation.asDiagonal() * unscaled.feedforward(data.inputs)).colwise() +
      output_scaling.mean;
  CHECK(test::compute_max_relative_error(scaled.feedforward(raw.inputs), expected) < 1e-12);
  CHECK(test::compute_max_relative_error(scaled.feedforward(raw.inputs.col(5)), expected.col(5)) <
        1e-12);
}

TEST_CASE("fit_scaling throws if a scaling exists or the output is bounded", "[scaling]") {
  Network<float> net({2, 1});
  const auto data = test::make_random_data(net, 9);
  CHECK_THROWS_ERROR("sigmoid output, which is bounded", fit_scaling(net, data));
  CHECK_THROWS_ERROR("inputs hold nan", fit_scaling(net, data.inputs * test::nan<float>));
  CHECK(!input_scaling(net));
  fit_scaling(net, data.inputs);
  CHECK_THROWS_ERROR("clear_scaling()", fit_scaling(net, data.inputs));
  clear_scaling(net);
  fit_scaling(net, data.inputs);
  CHECK_THROWS_ERROR("deviation not 0", set_scaling(net, Scaling<float>{Vector<float>::Zero(2),
                                                                        Vector<float>::Zero(2)}));
}

TEST_CASE("A feature that varies only by rounding error is treated as constant", "[scaling]") {
  const float value = GENERATE(0.3F, 1.0F, 1e12F);
  const float next = std::nextafter(std::nextafter(value, 2 * value), 2 * value);
  Network<float> net({1, 1});
  fit_scaling(net, Matrix<float>{{value, next, value, next}});
  CHECK((next - value) / input_scaling(net)->deviation[0] < 0.01F);
}

TEST_CASE("The weights of a constant feature are not updated, even among sparse inputs",
          "[scaling]") {
  Network<float> net({200, 40, 1});
  auto data = test::make_random_data(net, 256, 0.05);
  data.inputs.row(3).setConstant(0.7F);
  fit_scaling(net, data.inputs);
  const Vector<float> initial_weights = net.weights(0).col(3);
  train(net, data);
  CHECK(net.weights(0).col(3) == initial_weights);
}

TEST_CASE("A feature is standardised at any magnitude and offset", "[scaling]") {
  const auto [offset, spread] = GENERATE(table<double, double>(
      {{0, 1e-38}, {1.7e9, 0.01}, {0, 1e-300}, {-3e300, 1e299}, {1e100, 1e87}}));
  // Half of the values are offset + spread and half are offset − spread.
  Matrix<double> inputs(1, 100'000);
  for (Index i = 0; i < inputs.size(); ++i) inputs(i) = offset + (i % 2 == 0 ? spread : -spread);
  Network<double> net({1, 1});
  fit_scaling(net, inputs);
  const Scaling<double> scaling = input_scaling(net).value();
  CHECK(std::abs(scaling.mean[0] - offset) < 0.01 * spread);
  CHECK(std::abs(scaling.deviation[0] / spread - 1) < 0.01);
}

TEST_CASE("A constant double feature is centred exactly and not amplified", "[scaling]") {
  const double value = GENERATE(0.1, 1e-100 / 3, 1e100 / 3);
  Network<double> net({1, 1});
  fit_scaling(net, Matrix<double>::Constant(1, 100'000, value));
  CHECK(input_scaling(net)->mean[0] == value);
  CHECK(input_scaling(net)->deviation[0] >= 1);
}

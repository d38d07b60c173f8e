#include <Eigen/SparseCore>
#include <memory>

#include "support/allocations.hpp"
#include "support/support.hpp"

TEMPLATE_TEST_CASE("A predictor agrees with feedforward and allocates nothing", "[predictor]",
                   float, double) {
  using S = TestType;
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  const Sizes sizes =
      GENERATE(Sizes{2, 8, 1}, Sizes{16, 64, 64, 4}, Sizes{300, 1024, 70, 3}, Sizes{700, 40, 200});
  Network<S> net(sizes, {.hidden = Relu{}, .output = Identity{}});
  const auto data = test::make_random_data(net, 401, 0.4);
  if (net.output_size() == 3) net.set_activation(2, Softmax{});
  if (net.output_size() == 4) fit_scaling(net, data);
  const Matrix<S> expected = net.feedforward(data.inputs);

  Predictor<S> predictor(net);
  Matrix<S> outputs(expected.rows(), expected.cols());
  std::vector<S> one(static_cast<std::size_t>(net.output_size()));
  const std::vector<S> input(data.inputs.col(7).begin(), data.inputs.col(7).end());
  Matrix<S> jacobian(net.output_size(), net.input_size());
  Vector<S> gradient(net.input_size());
  CHECK(test::count_allocations([&] {
          predictor(data.inputs, outputs);
          predictor.jacobian(input, one, jacobian);
          predictor.input_gradient(input, one, gradient);
          predictor.update(net);
          predictor(input, one);
        }).count == 0);
  CHECK(test::compute_max_relative_error(outputs, expected) < test::tolerance<S>);
  CHECK(test::compute_max_relative_error(samples(one, one.size()), expected.col(7)) <
        test::tolerance<S>);
  CHECK(test::compute_max_relative_error(gradient, jacobian.transpose() * expected.col(7)) <
        test::tolerance<S>);
}

TEST_CASE("Derivatives with respect to the inputs match central differences", "[predictor]") {
  const Activation<double> output =
      GENERATE(Activation<double>(Identity{}), Activation<double>(Sigmoid{}),
               Activation<double>(Softmax{}), Activation<double>(LogSoftmax{}));
  const Sizes sizes = GENERATE(Sizes{1, 2}, Sizes{3, 9, 5, 2}, Sizes{20, 70, 11});
  Network<double> net(sizes, {.hidden = Tanh{}, .output = output});
  const auto data = test::make_random_data(net, 130);
  output.is<Identity>() ? fit_scaling(net, data) : fit_scaling(net, data.inputs);

  const Vector<double> x = data.inputs.col(129);
  const Matrix<double> h = 1e-6 * Matrix<double>::Identity(x.size(), x.size());
  const Matrix<double> expected =
      (net.feedforward(h.colwise() + x) - net.feedforward((-h).colwise() + x)) / 2e-6;
  CHECK(test::compute_max_relative_error(net.jacobian(x), expected) < 1e-7);
  CHECK(test::compute_max_relative_error(input_gradient(net, data.inputs, data.targets).col(129),
                                         expected.transpose() * data.targets.col(129)) < 1e-7);

  Vector<double> y(net.output_size());
  Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> row_major(y.size(),
                                                                                   x.size());
  Predictor<double>(net).jacobian(x, y, row_major);
  CHECK(test::compute_max_relative_error(row_major, expected) < 1e-7);
  CHECK(test::compute_max_relative_error(y, net.feedforward(x)) < 1e-14);
}

TEST_CASE("A predictor keeps its own weights until it is updated", "[predictor]") {
  auto net = std::make_unique<Network<float>>(test::make_activation_network<float>(Identity{}));
  Predictor<float> predictor(*net);
  Predictor<float> copy = predictor;
  const auto predict_at_one = [](Predictor<float>& predict) {
    float value[] = {1};
    predict(value, value);
    return value[0];
  };
  net->weights(0) << 5;
  CHECK(predict_at_one(predictor) == 1);
  CHECK(test::count_allocations([&] { predictor.update(*net); }).count == 0);
  net.reset();
  CHECK(predict_at_one(predictor) == 5);
  CHECK(predict_at_one(copy) == 1);

  CHECK_THROWS_ERROR("different architecture", predictor.update(Network<float>({1, 2})));
  std::vector<float> two(2);
  std::vector<float> three(3);
  CHECK_THROWS_ERROR("outputs hold 3 samples; expected 2", predictor(two, three));
  CHECK_THROWS_ERROR("one sample", predictor.jacobian(two, two, Matrix<float>(1, 1)));
}

TEST_CASE("A predictor for single samples allocates little more than the weights", "[predictor]") {
  const Sizes sizes = GENERATE(Sizes{2, 8, 1}, Sizes{8, 16, 1}, Sizes{16, 32, 32, 4});
  const Network<float> net(sizes, {.hidden = Tanh{}, .output = Identity{}});
  std::optional<Predictor<float>> retained;
  const auto allocations =
      test::count_allocations([&] { retained.emplace(net, PredictorOptions{.max_batch = 1}); });
  CHECK(allocations.bytes - allocations.freed_bytes <=
        4 * static_cast<std::size_t>(net.parameter_count()) + 8192);

  Predictor<float> predictor(net, {.max_batch = 1});
  const Matrix<float> x = test::make_random_matrix<float>(net.input_size(), 5, 1, 0.5);
  Matrix<float> y(net.output_size(), 5);
  predictor(Eigen::SparseMatrix<float>(x.sparseView()), y);
  CHECK(test::compute_max_relative_error(y, net.feedforward(x)) < 1e-6);
  CHECK(test::count_allocations([&] { predictor(x, y); }).count == 0);
  CHECK(test::compute_max_relative_error(y, net.feedforward(x)) < 1e-6);
  Matrix<float> hessian(x.rows(), x.rows());
  CHECK_THROWS_ERROR("no memory for Hessians", predictor.hessian(x.col(0), y.col(0), hessian));
}

#include <array>
#include <memory>

#include "support/allocations.hpp"
#include "support/support.hpp"

namespace {
template <class Net>
concept HasViews = requires(Net&& net) { std::forward<Net>(net).weights(0); };
}  // namespace

static_assert(HasViews<Network<float>&> && HasViews<const Network<float>&> &&
              !HasViews<Network<float>>);

TEST_CASE("A network is constructed from sizes or from layers", "[network]") {
  const std::size_t hidden = 30;
  const Network<float> net({784, hidden, 10});
  CHECK(net.depth() == 2);
  CHECK(net.input_size() == 784);
  CHECK(net.output_size() == 10);
  CHECK(net.parameter_count() == 785 * 30 + 31 * 10);
  CHECK(test::flatten_parameters(Network<float>(std::array{784U, 30U, 10U})) ==
        test::flatten_parameters(net));
  CHECK(test::flatten_parameters(Network<float>(784, {{hidden, Sigmoid{}}, {10, Sigmoid{}}})) ==
        test::flatten_parameters(net));
  CHECK(test::flatten_parameters(Network<float>({784, 30, 10}, {.seed = 1})) !=
        test::flatten_parameters(net));
}

TEST_CASE("Invalid architectures are rejected", "[network]") {
  CHECK_THROWS_ERROR("has 0 layers", Network<float>(std::vector{3}));
  CHECK_THROWS_ERROR("layer 0 has output size 0", Network<float>({3, 0, 1}));
  CHECK_THROWS_ERROR("size -2", Network<float>({3, -2}));
  CHECK_THROWS_ERROR("limit", Network<float>({1LL << 40, 1LL << 40}));
  CHECK_THROWS_ERROR("two or more", Network<float>({3, 1}, {.output = Softmax{}}));
  const test::IsaGuard isa("sse9");
  CHECK_THROWS_ERROR("FFWD_ISA is 'sse9'", Network<float>({1, 1}));
}

TEST_CASE("Initial weights have the variance of their scheme", "[network]") {
  const auto get_variance_ratio = [](const NetworkOptions<double>& options, double variance) {
    const Network<double> net({100, 300, 1}, options);
    CHECK(net.biases(0).isZero() == (options.init != Init::StandardNormal));
    return net.weights(0).squaredNorm() / 30'000 / variance;
  };
  CHECK(std::abs(get_variance_ratio({}, 2.0 / 400) - 1) < 0.03);
  CHECK(std::abs(get_variance_ratio({.hidden = Relu{}}, 2.0 / 100) - 1) < 0.03);
  CHECK(std::abs(get_variance_ratio({.init = Init::LeCun}, 1.0 / 100) - 1) < 0.03);
  CHECK(std::abs(get_variance_ratio({.init = Init::StandardNormal}, 1) - 1) < 0.03);
}

TEST_CASE("A network has value semantics", "[network]") {
  auto original = std::make_unique<Network<float>>(Sizes{3, 20, 2});
  Network<float> copy = *original;
  const Matrix<double> before = test::flatten_parameters(*original);
  train(copy, test::make_random_data(copy, 9));
  CHECK(test::flatten_parameters(*original) == before);
  original.reset();
  CHECK(train(copy, test::make_random_data(copy, 9)).epochs.size() == 10);

  const Network<float> moved = std::move(copy);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  CHECK_THROWS_ERROR("moved from", copy.feedforward(Vector<float>::Zero(3)));
}

TEST_CASE("Weight views are writable and reject a shape mismatch", "[network]") {
  Network<float> net({3, 2}, {.output = Identity{}});
  net.weights(0) = Matrix<float>{{1, 2, 3}, {4, 5, 6}};
  net.biases(0) << 10, 20;
  CHECK(net.feedforward(Vector<float>{{1, 0, -1}}) == Vector<float>{{8, 18}});
  Network<float> other({3, 2});
  other.weights(0) = net.weights(0);
  CHECK(other.weights(0) == net.weights(0));

  CHECK_THROWS_ERROR("3 x 2", net.weights(0) = Matrix<float>::Zero(3, 2));
  CHECK_THROWS_ERROR("1 x 2", net.biases(0) = Eigen::RowVectorXf::Zero(2));
  CHECK_THROWS_ERROR("5 x 1", net.biases(0) -= Vector<float>::Zero(5));
  CHECK_THROWS_ERROR("no layer 1", net.weights(1));
  CHECK_THROWS_ERROR("no layer -1", net.biases(-1));
}

TEST_CASE("feedforward accepts any expression and does not copy strided views", "[network]") {
  const Network<double> net({40, 20, 3});
  const Matrix<double> storage = test::make_random_matrix<double>(80, 4000);
  const Matrix<double> x = storage.topRows(40);
  const Matrix<double> rows = x.transpose();
  const Matrix<double> expected = net.feedforward(x);
  static_assert(std::is_same_v<decltype(net.feedforward(x.col(0))), Vector<double>>);
  CHECK(net.feedforward(storage.topRows(40)) == expected);
  CHECK(net.feedforward(rows.transpose()) == expected);
  CHECK(net.feedforward(x.array() * 1) == expected);
  CHECK(test::compute_max_relative_error(net.feedforward(rows.row(5).transpose()),
                                         expected.col(5)) < 1e-14);
  CHECK(net.feedforward(Matrix<double>(40, 0)).cols() == 0);
  CHECK(test::count_allocations([&] { net.feedforward(storage.topRows(40)); }).bytes <
        sizeof(double) * 40 * 4000 / 4);
  CHECK(test::count_allocations([&] { net.feedforward(rows.transpose()); }).bytes <
        sizeof(double) * 40 * 4000 / 4);

  CHECK_THROWS_ERROR("4000 rows; expected 40; samples are columns", net.feedforward(rows));
  CHECK_THROWS_ERROR("threads is -1", net.feedforward(x, {.threads = -1}));
}

TEST_CASE("Slices and appended layers keep the weights and the input scaling", "[network]") {
  Network<double> net({3, 20, 4, 2}, {.hidden = Tanh{}, .output = Identity{}});
  const auto data = test::make_random_data(net, 30);
  fit_scaling(net, data);
  const Matrix<double> embedding = net.slice(0, 2).feedforward(data.inputs);
  CHECK(test::compute_max_relative_error(net.slice(2, 3).feedforward(embedding),
                                         net.feedforward(data.inputs)) < 1e-14);

  Network<double> classifier = net.slice(0, 2);
  classifier.append(5, Softmax{});
  CHECK(classifier.slice(0, 2).feedforward(data.inputs) == embedding);
  CHECK(classifier.activation(2).is<Softmax>());
  classifier.set_activation(1, Relu{});
  CHECK(classifier.slice(0, 2).feedforward(data.inputs).minCoeff() == 0);

  CHECK_THROWS_ERROR("two or more", classifier.append(1, Softmax{}));
  CHECK(classifier.depth() == 3);
  CHECK_THROWS_ERROR("targets are scaled", net.set_activation(2, Sigmoid{}));
  CHECK_THROWS_ERROR("cannot slice", net.slice(1, 1));
}

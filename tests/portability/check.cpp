// Tests of the core guarantees, in one file that depends only on Eigen. run.sh builds it for each
// platform. Without exceptions it tests only prediction.
#include <cstdio>
#include <cstdlib>
#include <ffwd/ffwd.hpp>
#include <new>

using namespace ffwd;

namespace {

int failure_count = 0;
std::atomic<long> allocation_count = 0;

void check(bool passed, const char* description) {
  if (!passed) std::printf("FAILED: %s\n", description);
  failure_count += passed ? 0 : 1;
}

template <class S>
bool is_near(const Matrix<S>& a, const Matrix<S>& b) {
  const S error = (a - b).cwiseAbs().sum() / b.cwiseAbs().sum();
  return detail::is_finite(error) && error < (sizeof(S) == 4 ? S(2e-5) : S(1e-12));
}

template <class S>
Matrix<S> make_sparse_random_matrix(Index rows, Index cols) {
  detail::Random random(1);
  return Matrix<S>::NullaryExpr(
      rows, cols, [&] { return random.uniform() < 0.3 ? static_cast<S>(random.uniform()) : 0; });
}

template <class S>
void check_prediction(const Sizes& sizes) {
  const Network<S> net(sizes, {.hidden = Tanh{}, .output = Sigmoid{}, .init = Init::LeCun});
  const Matrix<S> x = make_sparse_random_matrix<S>(net.input_size(), 23);
  const Matrix<S> hidden =
      net.weights(0).lazyProduct(x).unaryExpr([](S z) { return std::tanh(z); });
  const Matrix<S> expected =
      net.weights(1).lazyProduct(hidden).unaryExpr([](S z) { return 1 / (1 + std::exp(-z)); });
  Predictor<S> predictor(net);
  Matrix<S> y(expected.rows(), expected.cols());
  const long initial_allocation_count = allocation_count;
  predictor(x, y);
  predictor(x.col(3), y.col(3));
  check(allocation_count == initial_allocation_count, "a Predictor allocates nothing");
  check(is_near(y, expected), "prediction agrees with Eigen");
}

template <class S>
void check_exp() {
  Network<S> net({1, 1}, {.output = Exponential{}});
  net.weights(0).setOnes();
  const Matrix<S> z = Vector<S>::LinSpaced(1001, -80, 80).transpose();
  const Matrix<S> ratio =
      net.feedforward(z).binaryExpr(z, [](S a, S x) { return a / std::exp(x); });
  check((ratio.array() - 1).abs().maxCoeff() < 8 * std::numeric_limits<S>::epsilon(),
        "exp is accurate");
}

// Returns the name of the precision that was used.
std::string_view check_int8() {
  Network<float> net({175, 80}, {.output = Identity{}});
  const Matrix<float> x = make_sparse_random_matrix<float>(175, 11).array() - 0.5F;
  Predictor<float> predictor(net, {.precision = Precision::Int8});
  Matrix<float> y(80, 11);
  predictor(x, y);
  const Matrix<float> expected = net.weights(0).lazyProduct(x);
  check((y - expected).norm() < 0.02F * expected.norm(), "int8 is within 2% of float");
  return predictor.precision().name();
}

// Under -ffast-math, an infinite intermediate value would make these NaN.
template <class S>
void check_saturation() {
  const auto get_output = [](const Activation<S>& activation, double z) {
    Network<S> net({1, 1}, {.output = activation});
    net.weights(0)(0, 0) = 1;
    const S output = net.feedforward(Vector<S>::Constant(1, static_cast<S>(z)))[0];
    return detail::is_finite(output) ? static_cast<double>(output) : 2;
  };
  check(get_output(Sigmoid{}, -1000) < 1e-37, "the sigmoid saturates");
  check(get_output(Tanh{}, -3e38) == -1, "tanh saturates");
}

#if FFWD_EXCEPTIONS
template <class S>
void check_training(const Sizes& sizes, Index batch_size) {
  Network<S> net(sizes, {.hidden = Elu{}, .output = Sigmoid{}});
  Dataset<S> data{make_sparse_random_matrix<S>(net.input_size(), batch_size),
                  make_sparse_random_matrix<S>(net.output_size(), batch_size)};
  Matrix<S> expected = net.weights(0);
  for (Index i = 0; i < batch_size; ++i)
    expected -= net.backprop(data.inputs.col(i), data.targets.col(i)).weights(0) /
                static_cast<S>(batch_size);
  Trainer<S> trainer(net, {.batch_size = batch_size, .optimizer = Sgd{.rate = 1}});
  const long initial_allocation_count = allocation_count;
  trainer.step(data);
  check(allocation_count == initial_allocation_count, "a step allocates nothing");
  check(is_near<S>(net.weights(0), expected), "a step agrees with the reference");

  Network<S> threaded_net = net;
  train(net, data, {.epochs = 2, .batch_size = batch_size, .dropout = 0.1, .threads = 1});
  train(threaded_net, data, {.epochs = 2, .batch_size = batch_size, .dropout = 0.1, .threads = 3});
  check(net.weights(0) == threaded_net.weights(0), "results are independent of the thread count");

  const auto get_training_error = [&](const TrainOptions<S>& options) -> std::string {
    try {
      train(net, data, options);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  };
  net.set_activation(1, Identity{});
  check(get_training_error({.epochs = 200, .optimizer = Sgd{.rate = 1e30}}).find("diverged") !=
            std::string::npos,
        "divergence is detected");
  std::memset(&data.inputs(1, 0), 0xFF, sizeof(S));  // a NaN that -ffast-math cannot optimise out
  check(get_training_error({}).find("feature 1") != std::string::npos, "a NaN input is detected");
}
#endif

// The second derivative of sin 2x is −4 sin 2x.
template <class S>
void check_hessian() {
  Network<S> net({1, 1}, {.output = Sine{2}});
  net.weights(0).setOnes();
  const Matrix<S> x = Matrix<S>::Constant(1, 1, S(0.4));
  check(is_near<S>(net.hessian(x), -4 * net.feedforward(x)),
        "the Hessian matches the analytic value");
}

template <class S>
void check_all() {
  check_exp<S>();
  check_saturation<S>();
  check_hessian<S>();
  for (const Sizes& sizes : {Sizes{3, 50, 1}, Sizes{70, 33, 10}, Sizes{300, 150, 19}}) {
    check_prediction<S>(sizes);
#if FFWD_EXCEPTIONS
    for (const Index batch_size : {1, 10, 131}) check_training<S>(sizes, batch_size);
#endif
  }
}

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocation_count;
  return std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}

int main() {
  check_all<float>();
  check_all<double>();

  // run.sh compares this line between builds.
  std::uint32_t order[5];
  detail::Random(7).permute(order);
  const Network<float> seeded({4, 4}, {.init = Init::StandardNormal, .seed = 7});
  std::printf("seed 7 gives %.6f and %u%u%u\n", static_cast<double>(seeded.weights(0)(3, 3)),
              order[0], order[1], order[2]);
  std::printf(
      "kernels: %s, and %s\n",
      std::array{"baseline", "avx2", "avx512"}[static_cast<std::size_t>(detail::choose_isa())],
      check_int8().data());
  return failure_count;
}

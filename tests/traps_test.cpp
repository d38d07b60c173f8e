// Simulation codes enable floating-point traps. Finite inputs must never raise one.
#include <cfenv>
#include <csignal>
#include <ffwd/c_export.hpp>
#include <ffwd/conditions.hpp>
#include <ffwd/io.hpp>
#include <ffwd/onnx.hpp>
#include <ffwd/solvers.hpp>
#include <ffwd/table.hpp>

#include "support/activations.hpp"
#include "support/child.hpp"
#include "support/files.hpp"
#include "support/support.hpp"

namespace {

constexpr int traps = FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO;

// Whether `work` ends, with or without an Error, and leaves the traps enabled.
bool survives(const std::function<void()>& work) {
  return test::run_in_child_process([&] {
    feenableexcept(traps);
    test::get_error_message(work);
    volatile double largest = Range::unbounded;
    std::signal(SIGFPE, [](int) { _exit(0); });
    largest = largest * 2;
    return false;
  });
}

}  // namespace

TEST_CASE("A call leaves the exception flags as they were", "[traps]") {
  if (!FFWD_X86) test::skip("only x86 keeps its flags with its mode");
  const Network<float> net({2, 8, 1}, {.hidden = Tanh{}});
  const Vector<float> x{{3e38F, 3e38F}};  // Its square overflows.
  Predictor<float> predictor(net);
  Vector<float> y(1);
  for (const int flags : {0, FE_DIVBYZERO}) {
    std::feclearexcept(FE_ALL_EXCEPT);
    std::feraiseexcept(flags);
    predictor(x, y);
    net.feedforward(x);
    CHECK(std::fetestexcept(traps) == flags);
  }
}

TEMPLATE_TEST_CASE("No entry point traps", "[traps]", float, double) {
  using S = TestType;
  if (!survives([] {})) test::skip("this processor cannot trap");
  const test::TemporaryDirectory folder;
  constexpr S most = std::numeric_limits<S>::max();
  const Matrix<S> x{{-100, 11, -800, most, 0}, {0, 11, 800, -most, 0}};
  for (const Activation<S>& activation : test::make_built_in_activations<S>()) {
    CAPTURE(activation.name());
    Network<S> net(2,
                   {{3, !activation.is_elementwise() ? Sigmoid{} : activation}, {2, activation}});
    const Dataset<S> mild{x.leftCols(3), one_hot<S>({0, 1, 0}, 2)};
    const Dataset<S> wild{x, one_hot<S>({0, 1, 0, 1, 1}, 2)};
    Matrix<S> y(2, 5);
    Matrix<S> slopes(2, 2);
    CHECK(survives([&] {
      Predictor<S> predictor(net);
      predictor(x, y);
      net.feedforward(x);
      input_gradient(net, x, wild.targets);
      for (Index i = 0; i < x.cols(); ++i) {
        net.feedforward(x.col(i));
        net.jacobian(x.col(i));
        net.hessian(x.col(i));
        predictor(x.col(i), y.col(0));
        predictor.jacobian(x.col(i), y.col(0), slopes);
        predictor.input_gradient(x.col(i), wild.targets.col(0), y.col(0));
        net.backprop(x.col(i), wild.targets.col(i));
      }
      save(net, folder / "net");
      load<float>(folder / "net");
      save_onnx(net, folder / "net.onnx");
      load_onnx<float>(folder / "net.onnx");
      to_c(net);
    }));
    for (const Dataset<S>& data : {mild, wild}) {
      CHECK(survives([&] {
        const TrainOptions<S> options{.epochs = 2,
                                      .schedule = OnPlateau{},
                                      .clip_norm = 1,
                                      .validation = data,
                                      .early_stopping = {.patience = 1}};
        test::get_error_message([&] { accuracy(net, data); });
        test::get_error_message([&] { mean_cost(net, data); });
        test::get_error_message([&] { r_squared(net, data), rmse(net, data); });
        test::get_error_message([&] { train(net, data, options); });
        test::get_error_message(
            [&] { Trainer<S>(net, {.optimizer = Sgd{.rate = 1e300}}).step(data); });
        test::get_error_message([&] { lbfgs(net, data, {.iterations = 3}); });
        test::get_error_message([&] { levenberg_marquardt(net, data, {.iterations = 3}); });
        fit_scaling(net, data.inputs);
      }));
    }
  }
}

TEST_CASE("Worker threads and file I/O do not trap", "[traps]") {
  if (!survives([] {})) test::skip("this processor cannot trap");
  const test::TemporaryDirectory folder;
  CHECK(survives([] {
    Network<float> net({200, 400, 1}, {.init = Init::StandardNormal});
    train(net, Matrix<float>::Constant(200, 512, 100), Matrix<float>::Ones(1, 512),
          {.epochs = 3, .batch_size = 512, .threads = 2});
  }));
  CHECK(survives([&] {
    Network<double> net({1, 1});
    net.weights(0) << 1e300;
    save(net, folder / "net");
    save_onnx(net, folder / "net.onnx");
    test::get_error_message([&] { load_onnx<float>(folder / "net.onnx"); });
    test::get_error_message([&] { Network<float>({1, 1}).feedforward(net.weights(0)); });
    load<float>(folder / "net");
  }));
  std::string text = "x,y\n";
  for (int i = 0; i < 20; ++i)
    text += detail::str_cat({i % 7 == 0 ? "" : "1e29", ",", i % 2, "\n", i, ",1\n"});
  const auto path = folder.write("table.csv", text);
  CHECK(survives([&] {
    std::ostringstream out;
    const TableModel model = Table(path, {.targets = {"y"}}).fit().model;
    model.predict_file(path, out);
    model.predict({{"x", ""}});
  }));
}

TEST_CASE("Derivatives in the cost, and a bad target, do not trap", "[traps]") {
  if (!survives([] {})) test::skip("this processor cannot trap");
  Network<float> net({2, 3, 2}, {.hidden = Silu{}, .output = Identity{}});
  Dataset<float> data = test::make_random_data(net, 5);
  data.inputs(0, 0) = -1e4;
  const Condition steep(data.inputs,
                        [](auto u, auto x) { return u.dd(0, 1) / (0 * x[0]) + ffwd::log(x[0]); });
  CHECK(survives([&] { train(net, data, {.target_jacobians = data.inputs.replicate(2, 1)}); }));
  CHECK(survives([&] { train(net, steep); }));
  CHECK(survives([&] { levenberg_marquardt(net, steep); }));
  data.targets(0, 0) = test::nan<float>;
  CHECK(survives([&] { Trainer<float>(net).step(data); }));
}

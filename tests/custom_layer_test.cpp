// A user's own layer, and check_gradient.
#include <ffwd/c_export.hpp>
#include <ffwd/conditions.hpp>
#include <ffwd/io.hpp>
#include <ffwd/solvers.hpp>

#include "support/files.hpp"
#include "support/support.hpp"

namespace custom_layer_test {

enum class Fault { None, InputGradient, TensorGradient };

// (W (a + offset))². Its two tensors differ in their row count.
struct Quadric {
  Index size = 3;
  double power_factor = 1;  // is not in parameters()
  Fault fault = Fault::None;

  auto parameters() { return std::tie(size); }
  Index output_size(Index /*input_size*/) const { return size; }
  std::vector<TensorSpec> tensors(Index input_size) const {
    return {{.name = "weight", .rows = size, .cols = input_size, .deviation = 0.5},
            {.name = "offset", .rows = input_size, .initial = 0.25}};
  }

  void forward(const auto& inputs, auto& outputs, const auto& tensors) const {
    outputs = (tensors[0] * (inputs.colwise() + tensors[1].col(0))).cwiseAbs2() * power_factor;
  }

  void backward(const auto& inputs, const auto& output_gradient, auto& input_gradient,
                const auto& tensors, auto& tensor_gradients) const {
    const Matrix<double> shifted = inputs.colwise() + tensors[1].col(0);
    const Matrix<double> delta =
        2 * power_factor * output_gradient.cwiseProduct(tensors[0] * shifted);
    input_gradient = tensors[0].transpose() * delta;
    tensor_gradients[0] = delta * shifted.transpose() * (fault == Fault::TensorGradient ? 1.01 : 1);
    tensor_gradients[1] = input_gradient.rowwise().sum();
    if (fault == Fault::InputGradient) input_gradient.row(0).setZero();
  }
};

struct Reversal {
  float slope = 1;

  Index output_size(Index input_size) const { return input_size; }
  void forward(const auto& inputs, auto& outputs) const { outputs = inputs.colwise().reverse(); }
  void backward(const auto& /*inputs*/, const auto& output_gradient, auto& input_gradient) const {
    input_gradient = slope * output_gradient.colwise().reverse();
  }
};

struct ForwardOnly {
  Index output_size(Index /*input_size*/) const { return 1; }
  void forward(const auto& inputs, auto& outputs) const { outputs = inputs.colwise().maxCoeff(); }
};

Network<double> make_network(const Quadric& layer) {
  const Shared<double> shared{layer};
  return Network<double>(2, {Dense{5, Tanh{}}, shared, Dense{5, Tanh{}}, shared, Dense{1}});
}

TEST_CASE("check_gradient accepts correct rules, and names a wrong one", "[custom_layer]") {
  const Matrix<double> inputs = test::make_random_matrix<double>(2, 20);
  CHECK(check_gradient(make_network({}), inputs) < 1e-7);
  CHECK_THROWS_ERROR("tensor '2.weight' differs",
                     check_gradient(make_network({.fault = Fault::TensorGradient}), inputs));
  CHECK_THROWS_ERROR("check Quadric::backward",
                     check_gradient(make_network({.fault = Fault::InputGradient}), inputs));
  CHECK_THROWS_ERROR(
      "the inputs differs",
      check_gradient(Network<double>(2, {Quadric{.fault = Fault::InputGradient}}), inputs));

  const auto check_in_float = [](float slope, int seed) {
    return check_gradient(
        Network<float>(
            6, {Dense{24, Relu{}}, Reversal{slope}, Dense{24, Relu{}}, Dense{3, Softmax{}}}, seed),
        test::make_random_matrix<float>(6, 1 + 10 * seed));
  };
  for (int seed = 0; seed < 6; ++seed) {
    CHECK(check_in_float(1, seed) < 0.05);
    CHECK_THROWS_ERROR("Reversal::backward", check_in_float(0.75F, seed));
  }
}

TEST_CASE("A user's layer trains under each kind of optimizer and solver", "[custom_layer]") {
  const Network<double> initial = make_network({.size = 4});
  const auto data = test::make_random_data(initial, 30);
  Network<double> net = initial;
  Trainer<double>(net, {.optimizer = Sgd{.rate = 1}}).step(data);
  CHECK(test::compute_max_relative_error(
            initial.parameters() - net.parameters(),
            test::compute_numerical_gradient(initial, data, Quadratic{})) < 1e-7);
  const double initial_cost = mean_cost(initial, data);
  train(net = initial, data, {.epochs = 10, .optimizer = Soap{}});
  CHECK(mean_cost(net, data) < initial_cost / 2);
  levenberg_marquardt(net = initial, data, {.iterations = 30});
  CHECK(mean_cost(net, data) < initial_cost / 50);
}

TEST_CASE("A user's layer is saved, and loads only as the same function", "[custom_layer]") {
  const test::TemporaryDirectory directory;
  const Network<double> initial = make_network({.size = 4});
  const auto data = test::make_random_data(initial, 30);
  Network<double> net = initial;
  train(net, data, {.epochs = 2});
  Network<double> resumed = initial;
  const auto pause = [](const EpochReport&) { return Control::Stop; };
  train(resumed, data, {.epochs = 2},
        Checkpoint{.path = directory / "run", .every = 1, .on_saved = pause});
  train(resumed = initial, data, {.epochs = 2}, Checkpoint{.path = directory / "run"});
  CHECK(resumed.parameters() == net.parameters());

  save(net, directory / "net");
  CHECK(load<double, Quadric>(directory / "net").feedforward(data.inputs) ==
        net.feedforward(data.inputs));
  CHECK_THROWS_ERROR("load<float, Quadric>", load<double>(directory / "net"));

  const Quadric doubled{.power_factor = 2};
  save(net = make_network(doubled), directory / "net");
  CHECK_THROWS_ERROR("computes different values", load<double, Quadric>(directory / "net"));
  CHECK(load<double>(directory / "net", {.own_layers = {doubled}}).feedforward(data.inputs) ==
        net.feedforward(data.inputs));
}

TEST_CASE("A rule that a user's layer lacks is refused by name", "[custom_layer]") {
  Network<double> net = make_network({});
  const auto data = test::make_random_data(net, 8);
  const Vector<double> x = data.inputs.col(0);
  const std::vector<Condition> conditions{
      {data.inputs, [](const auto& u, const auto& /*x*/) { return u.dd(0, 0); }}};
  Predictor<double> predictor(net);
  Matrix<double> hessian(2, 2);
  CHECK_THROWS_ERROR("'Quadric' has only", net.hessian(x));
  CHECK_THROWS_ERROR("'Quadric' has only",
                     predictor.hessian(x, Vector<double>::Ones(1).eval(), hessian));
  CHECK_THROWS_ERROR("'Quadric' has only", train(net, conditions));
  CHECK_THROWS_ERROR("'Quadric' has only", train(net, data, {.target_jacobians = data.inputs}));
  CHECK_THROWS_ERROR("cannot export the layer 'Quadric'", to_c(net, "m"));

  Network<double> pooled(2, {Dense{3}, ForwardOnly{}});
  Vector<double> output(1);
  Predictor<double>{pooled}(x, output);
  CHECK(std::abs(output[0] - (pooled.weights(0) * x).maxCoeff()) < 1e-14);
  CHECK_THROWS_ERROR("'ForwardOnly' cannot be differentiated", pooled.jacobian(x));
  CHECK_THROWS_ERROR("'ForwardOnly' cannot be differentiated", train(pooled, data));
}

}  // namespace custom_layer_test

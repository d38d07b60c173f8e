// Networks that are written as a function of their input.
#include <ffwd/conditions.hpp>
#include <ffwd/io.hpp>
#include <ffwd/solvers.hpp>
#include <optional>
#include <sstream>

#include "support/allocations.hpp"
#include "support/random_graph.hpp"
#include "support/support.hpp"

namespace graph_test {

using N = Node<double>;
using test::compute_max_relative_error;

template <class Function>
Network<double> make_network(Function function) {
  return Network<double>(6, function);
}

// Compares `gradient` with the central difference of compute_cost(net) in a random direction.
template <class ComputeCost>
void check_direction(Network<double> net, const Vector<double>& gradient,
                     const ComputeCost& compute_cost) {
  const Vector<double> start = net.parameters();
  const Vector<double> direction = test::make_random_matrix<double>(start.size(), 1, 7);
  const auto get_cost_at = [&](double distance) {
    net.set_parameters(start + distance * direction);
    return compute_cost(net);
  };
  const double expected = (get_cost_at(1e-7) - get_cost_at(-1e-7)) / 2e-7;
  CHECK(std::abs(gradient.dot(direction) - expected) < 1e-6 * gradient.norm() + 1e-10);
}

TEST_CASE("Each operation on nodes computes its formula", "[graph]") {
  const Shared<double> shared{Dense{2, Tanh{}}};
  Network<double> net = make_network([&](const N& x) {
    const N a = x.slice(0, 2);
    const N b = x.slice(2, 2);
    const N c = x.slice(5, 1);
    return concatenate({a + b, a - c, c * b, a / (b + 3), 1 - a * 2, -c, minimum(a, b),
                        maximum(0.1, a), reduce_sum(x), (a | shared) - (b | shared), a | Softmax{},
                        elementwise([](auto u, auto v) { return ffwd::exp(u) * v; }, a, c),
                        x.add_parameter("offset", 2, 0.5) + c});
  });
  const std::vector<std::string> names = net.tensor_names();
  REQUIRE(names.size() == 3);
  CHECK(net.parameter_count() == 8);
  net.tensor(names[1]) = Eigen::Vector2d(0.25, -0.5);
  net.tensor("offset")(1, 0) = 2;

  const Matrix<double> inputs = test::make_random_matrix<double>(6, 19);
  Matrix<double> expected(net.output_size(), inputs.cols());
  const auto apply_shared = [&](const Eigen::Array2d& v) -> Eigen::Array2d {
    return (net.weights(0) * v.matrix() + Eigen::Vector2d(0.25, -0.5)).array().tanh();
  };
  for (Index i = 0; i < inputs.cols(); ++i) {
    const Eigen::Array2d a = inputs.col(i).head(2);
    const Eigen::Array2d b = inputs.col(i).segment(2, 2);
    const double c = inputs(5, i);
    expected.col(i) << a + b, a - c, c * b, a / (b + 3), 1 - a * 2, -c, a.min(b), a.max(0.1),
        inputs.col(i).sum(), apply_shared(a) - apply_shared(b), a.exp() / a.exp().sum(),
        a.exp() * c, 0.5 + c, 2 + c;
  }
  CHECK(compute_max_relative_error(net.feedforward(inputs), expected) < 1e-14);
}

TEST_CASE("A function and a list of the same layers give the same network", "[graph]") {
  const Residual block{LayerNorm{}, Dense{5, Gelu{}}};
  const Shared<double> shared{Dense{5}};
  const Network<double> list(6, {Dense{5}, block, shared, Tanh{}, shared, AppendInputs{}, Dense{2}},
                             3);
  const Network<double> function(
      6,
      [&](const N& x) {
        return x | Dense{5} | block | shared | Tanh{} | shared | AppendInputs{} | Dense{2};
      },
      3);
  const Matrix<double> inputs = test::make_random_matrix<double>(6, 4);
  CHECK(list.depth() == 4);
  CHECK(function.tensor_names() == list.tensor_names());
  CHECK(function.feedforward(inputs) == list.feedforward(inputs));
}

TEST_CASE("An invalid graph is an Error that names the node and the sizes", "[graph]") {
  CHECK_THROWS_ERROR("* are node 1 (dense, size 4) and node 0 (input, size 6)",
                     make_network([](const N& x) { return (x | Dense{4}) * x; }));
  CHECK_THROWS_ERROR("slice(4, 3) of node 0 (input, size 6)",
                     make_network([](const N& x) { return x.slice(4, 3) | Dense{1}; }));
  CHECK_THROWS_ERROR("node 1 (dense), which reads node 0 (input, size 6): its size is 0",
                     make_network([](const N& x) { return x | Dense{0}; }));
  CHECK_THROWS_ERROR("name 'p', with sizes 6 and 1", make_network([](const N& x) {
                       const N first = x.add_parameter("p", 6);
                       return x * first + x.add_parameter("p", 1);
                     }));
  CHECK_THROWS_ERROR("name is '0.bias'",
                     make_network([](const N& x) { return x + x.add_parameter("0.bias", 6); }));
  CHECK_THROWS_ERROR("does not depend on node 1 (parameter p, size 2)",
                     make_network([](const N& x) {
                       x.add_parameter("p", 2);
                       return x | Dense{1};
                     }));
  CHECK_THROWS_ERROR("does not depend on node 1 (dense, size 2)", make_network([](const N& x) {
                       static_cast<void>(x | Dense{2});
                       return x | Dense{1};
                     }));
  CHECK_THROWS_ERROR("does not depend on the input",
                     make_network([](const N& x) { return x.add_parameter("p", 2); }));
  CHECK_THROWS_ERROR("constant inf", make_network([](const N& x) {
                       return minimum(x | Dense{1}, test::infinity<double>);
                     }));
  const Shared<double> shared{Dense{3}};
  CHECK_THROWS_ERROR("node 2 (dense), which reads node 1 (dense, size 3): it shares",
                     make_network([&](const N& x) { return x | shared | shared; }));

  std::optional<N> foreign;
  Network<double> net = make_network([&](const N& x) { return foreign.emplace(x) | Dense{1}; });
  const N& other = foreign.value();
  CHECK_THROWS_ERROR("node 0 (input, size 6) belongs to another network",
                     make_network([&](const N& x) { return x + other; }));
  CHECK_THROWS_ERROR("another network", make_network([&](const N& /*x*/) { return other; }));
  CHECK_THROWS_ERROR("after its network was constructed", other | Tanh{});
  CHECK_THROWS_ERROR("no tensor 'w'; expected one of 0.weight, 0.bias", net.tensor("w"));
}

TEST_CASE("add_parameter keeps the function and the tensor names", "[graph]") {
  Network<double> net({2, 5, 1}, {.hidden = Tanh{}, .output = Identity{}});
  const auto data = test::make_random_data(net, 8);
  fit_scaling(net, data);
  const Matrix<double> outputs = net.feedforward(data.inputs);
  net.add_parameter("viscosity", 1, 0.25);
  net.add_parameter("source", 3);
  CHECK(net.feedforward(data.inputs) == outputs);
  CHECK(net.tensor_names() == std::vector<std::string>{"viscosity", "source", "0.weight", "0.bias",
                                                       "2.weight", "2.bias"});
  CHECK_THROWS_ERROR("name 'source'", net.add_parameter("source", 1));
  train(net, data, {.epochs = 2, .optimizer = Adam{}});
  CHECK(net.tensor("viscosity")(0, 0) == 0.25);
  CHECK(net.slice(1, 2).parameter_count() == 6);
}

TEST_CASE("The derivatives of random graphs match central differences", "[graph]") {
  const int seed = GENERATE(Catch::Generators::range(0, 48));
  const test::IsaGuard isa(test::select_available_isa(seed));
  const bool has_batch_norm = seed % 2 == 0;
  Network<double> net =
      test::make_random_graph<double>(static_cast<std::uint64_t>(seed), has_batch_norm, false);
  CAPTURE(seed);
  const auto data = test::make_random_data(net, 5 + seed % 5 * 9);
  const Gradient<double> result = gradient(net, data, Quadratic{});
  check_direction(net, result.parameters(),
                  [&](const Network<double>& at) { return mean_cost(at, data, Quadratic{}); });

  // A step of rate 1 gives the gradient under batch statistics, with and without a fused update.
  const auto take_step = [&](Network<double>& at, double clip_norm) {
    return Trainer<double>(at, {.batch_size = 1,
                                .cost = Quadratic{},
                                .optimizer = Sgd{.rate = 1},
                                .clip_norm = clip_norm})
        .step(data);
  };
  Network<double> stepped = net;
  take_step(stepped, seed % 4 < 2 ? 0 : 1e9);
  check_direction(net, net.parameters() - stepped.parameters(),
                  [&](Network<double> at) { return take_step(at, 0); });

  const Vector<double> x = data.inputs.col(0);
  const Vector<double> h = 1e-6 * test::make_random_matrix<double>(3, 1, 5);
  const Vector<double> above = x + h;
  const Vector<double> below = x - h;
  CHECK((2 * net.jacobian(x) * h - net.feedforward(above) + net.feedforward(below)).norm() < 1e-12);
  CHECK((2 * net.hessian(x, 3) * h - (net.jacobian(above) - net.jacobian(below)).row(3).transpose())
            .norm() < 1e-11);

  const std::vector<Condition> conditions{{data.inputs, [](const auto& u, const auto& /*x*/) {
                                             return u[3].dd(0, 1) + u[0].d(2) * u[1]();
                                           }}};
  const auto take_condition_step = [&](Network<double>& at) {
    return train(at, conditions, {.epochs = 1, .batch_size = 64, .optimizer = Sgd{.rate = 1}})
        .epochs[0]
        .cost;
  };
  if (has_batch_norm) return;
  take_condition_step(stepped = net);
  check_direction(net, net.parameters() - stepped.parameters(),
                  [&](Network<double> at) { return take_condition_step(at); });
}

TEST_CASE("Random graphs agree across files, predictors, solvers and thread counts", "[graph]") {
  const int seed = GENERATE(Catch::Generators::range(100, 124));
  const test::IsaGuard isa(test::select_available_isa(seed));
  const Network<double> initial = test::make_random_graph<double>(static_cast<std::uint64_t>(seed));
  CAPTURE(seed);
  const auto data = test::make_random_data(initial, seed % 6 == 0 ? 3000 : 40);
  const auto train_on = [&](int thread_count) {
    Network<double> net = initial;
    train(net, data,
          {.epochs = 2,
           .batch_size = 2048,
           .cost = Quadratic{},
           .optimizer = Adam{},
           .threads = thread_count});
    return net;
  };
  Network<double> net = train_on(1);
  std::stringstream files[2];
  save(net, files[0]);
  save(train_on(3), files[1]);
  CHECK(files[0].str() == files[1].str());

  const Matrix<double> inputs = data.inputs.leftCols(37);
  const Matrix<double> expected = net.feedforward(inputs);
  const Network<double> loaded = load<double>(files[0]);
  CHECK(loaded.tensor_names() == net.tensor_names());
  CHECK(loaded.feedforward(inputs) == expected);

  Predictor<double> predictor(initial);
  Matrix<double> outputs(4, inputs.cols());
  Matrix<double> jacobian(4, 3);
  Matrix<double> hessian(3, 3);
  const Vector<double> weights = Vector<double>::Unit(4, 3);
  CHECK(test::count_allocations([&] {
          predictor.update(loaded);
          predictor(inputs, outputs);
          predictor.jacobian(inputs.col(0), outputs.col(0), jacobian);
          predictor.hessian(inputs.col(0), weights, hessian);
        }).count == 0);
  CHECK(compute_max_relative_error(outputs, expected) < 1e-12);
  CHECK((jacobian - net.jacobian(inputs.col(0))).norm() < 1e-11);
  CHECK((hessian - net.hessian(inputs.col(0), 3)).norm() < 1e-11);

  if (net.parameter_count() > 250) return;
  const Dataset<double> subset{inputs, data.targets.leftCols(inputs.cols())};
  const double initial_cost = mean_cost(net, subset, Quadratic{});
  const SolverOptions<double> options{.iterations = 3, .cost = Quadratic{}};
  const History history =
      seed % 2 == 0 ? lbfgs(net, subset, options) : levenberg_marquardt(net, subset, options);
  CHECK(history.epochs.back().cost < initial_cost);
  CHECK(std::abs(history.epochs.back().cost - mean_cost(net, subset, Quadratic{})) < 1e-12);
}

TEST_CASE("A file has version 3 only if an earlier one cannot describe it", "[graph]") {
  const auto get_bytes = [](const Network<double>& net) {
    std::stringstream file;
    save(net, file);
    return file.str();
  };
  CHECK_THAT(get_bytes(make_network([](const N& x) { return x | Dense{2}; })),
             FFWD_CONTAINS(R"("ffwd.version":"1")"));
  CHECK_THAT(get_bytes(make_network([](const N& x) { return x * (x | Dense{6}); })),
             FFWD_CONTAINS(R"("ffwd.version":"2")"));
  CHECK_THAT(get_bytes(make_network([](const N& x) { return reduce_sum(x | Dense{6}); })),
             FFWD_CONTAINS(R"("ffwd.version":"3")"));
}

}  // namespace graph_test

#include <ffwd/onnx.hpp>

#include "support/exported_graphs.hpp"
#include "support/files.hpp"
#include "support/graph.hpp"
#include "support/layered.hpp"
#include "support/support.hpp"

TEMPLATE_TEST_CASE("An ONNX round trip preserves every kind of layer", "[onnx_branches]", float,
                   double) {
  using S = TestType;
  const test::TemporaryDirectory directory;
  const int architecture_index = GENERATE(0, 1, 2, 3, 4, 5, 6);
  CAPTURE(architecture_index);
  Network<S> net = test::make_layered_network<S>(architecture_index);
  const auto data = test::make_random_data(net, 20);
  if (architecture_index % 2 == 0) fit_scaling(net, data.inputs);
  save_onnx(net, directory / "net.onnx");
  const Network<S> copy = load_onnx<S>(directory / "net.onnx");
  CHECK(test::compute_max_relative_error(copy.feedforward(data.inputs),
                                         net.feedforward(data.inputs)) < 2e-6);
  CHECK(input_scaling(copy).has_value() == (architecture_index % 2 == 0));
  // Fourier features are imported as an ordinary dense layer.
  if (architecture_index != 2) CHECK(copy.parameter_count() == net.parameter_count());
}

TEMPLATE_TEST_CASE("An ONNX round trip preserves the function of a graph", "[onnx_branches]", float,
                   double) {
  using S = TestType;
  const test::TemporaryDirectory directory;
  const int index = GENERATE(range(0, test::exported_graph_count + 1));
  CAPTURE(index);
  const bool has_embedding = index == test::exported_graph_count;
  Network<S> net =
      has_embedding ? test::make_embedding_graph<S>() : test::make_exported_graph<S>(index);
  Matrix<S> inputs = test::make_random_matrix<S>(3, 20);
  if (has_embedding) inputs.topRows(2) = (4 * inputs.topRows(2).array().abs().min(S{1})).round();
  fit_scaling(net, inputs);
  save_onnx(net, directory / "net.onnx");
  const Network<S> copy = load_onnx<S>(directory / "net.onnx");
  CHECK(test::compute_max_relative_error(copy.feedforward(inputs), net.feedforward(inputs)) < 2e-6);
  if (has_embedding) CHECK(copy.parameter_count() == net.parameter_count());
}

TEST_CASE("A dense layer has a bias only if the graph adds one", "[onnx_branches]") {
  const test::TemporaryDirectory directory;
  const Network<float> net(3, {Dense{.size = 5, .activation = Tanh{}, .bias = false}, Dense{2}});
  save_onnx(net, directory / "net.onnx");
  CHECK(load_onnx<float>(directory / "net.onnx").parameter_count() == 3 * 5 + 5 * 2 + 2);
}

TEST_CASE("A shared tensor is exported once", "[onnx_branches]") {
  const test::TemporaryDirectory directory;
  const Shared<float> layer{Dense{64, Tanh{}}};
  save_onnx(Network<float>(64, [&](const Node<float>& x) { return x | layer | layer | layer; }),
            directory / "net.onnx");
  CHECK(test::fs::file_size(directory / "net.onnx") < sizeof(float) * 64 * 64 * 3 / 2);
}

namespace onnx_branches_test {

using Z = const test::GraphValue&;
using Column = Eigen::Array4d;

// z is the input of four values, times the identity.
template <class BuildFormula>
Network<double> load_graph(const BuildFormula& build) {
  test::Graph graph;
  graph.input_shape = {0, 4};
  build({&graph,
         graph.node("MatMul", {"x", graph.constant({1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1},
                                                   {4, 4})})});
  return load_onnx<double>(graph.file());
}

test::GraphValue slice(Z z, int start, int end, int step = 1, int axis = 1) {
  return z("Slice",
           {z.integers({start}), z.integers({end}), z.integers({axis}), z.integers({step})});
}
test::GraphValue mean(Z z, int axis = -1) {
  return z("ReduceMean", {}, {{"axes", std::vector{axis}}});
}
test::GraphValue reduce(Z z, const std::string& op) {
  return z(op, {}, {{"axes", std::vector{-1}}});
}
test::GraphValue make_unit_values(Z z) {
  return {z.graph, z.graph->constant({1, -2, 3, 0.5F}, {4})};
}

TEST_CASE("Selection and merge operators compute the expected values", "[onnx_branches]") {
  const Column x(0.5, -1, 2, -3);
  const Column unit_values(1, -2, 3, 0.5);
  const auto check_formula = [&](const Eigen::ArrayXd& expected, test::GraphValue (*build)(Z)) {
    CHECK(test::compute_max_relative_error(load_graph(build).feedforward(x.matrix()), expected) <
          1e-7);
  };
  check_formula(x.reverse(), [](Z z) { return slice(z, -1, -100, -1); });
  check_formula(x({1, 3}), [](Z z) { return slice(z, 1, 1000, 2); });
  check_formula(x({3, 0, 0}),
                [](Z z) { return z("Gather", {z.integers({-1, 0, 0})}, {{"axis", 1}}); });
  check_formula(x({1, 3}),
                [](Z z) { return slice(z("Reshape", {z.integers({-1, 2, 2})}), 1, 2, 1, 2); });
  check_formula(x.head(3), [](Z z) { return z("Split", {z.integers({3, 1})}, {{"axis", 1}}, 2); });
  check_formula(x * x[2], [](Z z) { return z * slice(z, 2, 3); });
  check_formula(x / x.sum(), [](Z z) { return z("Div", {z("ReduceSum", {z.integers({1})})}); });
  check_formula(x / x.matrix().norm(), [](Z z) {
    return z("Div", {reduce(z, "ReduceL2")("Clip", {z.number(1e-12F)})("Expand", {z("Shape")})});
  });
  check_formula(x - x.minCoeff(), [](Z z) { return z - reduce(z, "ReduceMin"); });
  check_formula(x * x.head(3).maxCoeff(),
                [](Z z) { return z * reduce(slice(z, 0, 3), "ReduceMax"); });
  check_formula(x.min(x.reverse()), [](Z z) { return z("Min", {slice(z, -1, -100, -1)}); });
  check_formula(x.max(unit_values), [](Z z) { return z("Max", {make_unit_values(z)}); });
  check_formula(unit_values / x, [](Z z) { return make_unit_values(z)("Div", {z}); });
  check_formula(x[0] * unit_values, [](Z z) { return slice(z, 0, 1) * make_unit_values(z); });
  check_formula((Eigen::ArrayXd(8) << unit_values.square(), x).finished(), [](Z z) {
    return make_unit_values(z)("Pow", 2)("Expand", {z("Shape")})("Concat", {z}, {{"axis", 1}});
  });
  check_formula(x * unit_values / unit_values.matrix().norm(), [](Z z) {
    return z * make_unit_values(z)("Div", {reduce(make_unit_values(z), "ReduceL2")});
  });
  check_formula(x - x.mean(), [](Z z) { return z - mean(z); });
  check_formula((x < 0).select(unit_values * x, x),
                [](Z z) { return z("PRelu", {make_unit_values(z)}); });
  check_formula((x + unit_values * x.tanh()) / 2,
                [](Z z) { return z("Mean", {z("Tanh") * make_unit_values(z)}); });
  check_formula(x / std::sqrt(x.square().mean() + 0.25) * unit_values + unit_values, [](Z z) {
    return z * (mean(z * z) + 0.25F)("Pow", -0.5F) * make_unit_values(z) + make_unit_values(z);
  });
  check_formula(
      (x - x.mean()) / std::sqrt((x - x.mean()).square().mean() + 0.25) * unit_values,
      [](Z z) { return z("LayerNormalization", {make_unit_values(z)}, {{"epsilon", 0.25F}}); });
}

TEST_CASE("Selecting or merging across the batch is rejected", "[onnx_branches]") {
  CHECK_THROWS_ERROR("indexes the batch axis",
                     load_graph([](Z z) { return slice(z, 0, 1, 1, 0); }));
  CHECK_THROWS_ERROR("Concat does not concatenate",
                     load_graph([](Z z) { return z("Concat", {z}, {{"axis", 0}}); }));
  CHECK_THROWS_ERROR("exactly one sample", load_graph([](Z z) { return mean(z, 0); }));
  CHECK_THROWS_ERROR("changes the order", load_graph([](Z z) { return z("Transpose"); }));
  CHECK_THROWS_ERROR("different shapes", load_graph([](Z z) { return z + slice(z, 0, 2); }));
  CHECK_THROWS_ERROR("exactly one sample", load_graph([](Z z) { return z("ReduceMean"); }));
  CHECK_THROWS_ERROR("different shapes",
                     load_graph([](Z z) { return z("Expand", {z.integers({3, 4})}); }));
}

TEST_CASE("An embedding's indices must be inputs of the graph", "[onnx_branches]") {
  const auto look_up = [](Z z) {
    return make_unit_values(z)("Gather", {z("Cast", {}, {{"to", 7}})});
  };
  CHECK_THROWS_ERROR("Gather has computed indices", load_graph(look_up));
  test::Graph graph;
  look_up({&graph, "x"});
  CHECK(load_onnx<float>(graph.file()).feedforward(Eigen::Vector2f(3, 1)) ==
        Eigen::Vector2f(0.5, -2));
}

TEST_CASE("Constant folding is limited by the size of the file", "[onnx_branches]") {
  CHECK_THROWS_ERROR("constant values; the limit is", load_graph([](Z z) {
                       return z +
                              reduce(z.number(1)("Expand", {z.integers({1 << 30})}), "ReduceMax");
                     }));
}

TEST_CASE("Real graphs with several outputs require .outputs, and can be trained",
          "[onnx_branches]") {
  if (test::get_test_data_directory().empty()) {
    test::skip("FFWD_TEST_DATA is not set");
    return;
  }
  const auto path = test::get_test_data_directory() / "graphs/unity_3dball.onnx";
  CHECK_THROWS_ERROR("'continuous_actions', 'deterministic_continuous_actions'",
                     load_onnx<float>(path));
  CHECK_THROWS_ERROR("RandomNormalLike",
                     load_onnx<float>(path, {.outputs = {"continuous_actions"}}));
  CHECK_THROWS_ERROR("no output 'actions'", load_onnx<float>(path, {.outputs = {"actions"}}));
  auto net = load_onnx<float>(path, {.outputs = {"deterministic_continuous_actions"}});
  CHECK(net.depth() == 3);
  const auto data = test::make_random_data(net, 64);
  const double initial_cost = mean_cost(net, data);
  train(net, data, {.epochs = 20});
  CHECK(mean_cost(net, data) < initial_cost / 2);
}

}  // namespace onnx_branches_test

TEST_CASE("An RMS norm whose mean has rank 0 is imported", "[onnx_branches]") {
  const auto net =
      load_onnx<double>(FFWD_TESTS_DIRECTORY "/faults/onnx_branches/unbatched_rms.onnx");
  const Eigen::Vector2d expected(-0.5727165, -0.1579421);  // from ONNX Runtime
  CHECK(test::compute_max_relative_error(net.feedforward(Eigen::Vector4d(1, -2, 3, 0.5)),
                                         expected) < 1e-6);
}

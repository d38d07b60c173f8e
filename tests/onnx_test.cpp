#include <ffwd/onnx.hpp>

#include "support/activations.hpp"
#include "support/files.hpp"
#include "support/graph.hpp"
#include "support/support.hpp"

namespace onnx_test {

using Z = const test::GraphValue&;
using BuildFormula = test::GraphValue (*)(Z);

// Imports a graph in which z is the input times the identity matrix, and the output is build(z).
Network<double> load_formula(BuildFormula build, test::Graph graph = {}) {
  build({&graph, graph.node("MatMul", {"x", graph.constant({1, 0, 0, 1}, {2, 2})})});
  return load_onnx<double>(graph.file());
}

test::GraphValue get_batch_size(Z z) { return z("Shape")("Gather", {z.integers({0})}); }
test::GraphValue to_float(Z z) { return z("Cast", {}, {{"to", 1}}); }
test::GraphValue to_integer(Z z) { return z("Cast", {}, {{"to", 7}}); }

test::GraphValue add_batch_norm(Z z, const test::Graph::Attributes& attributes, int outputs = 1) {
  const test::GraphValue tiny{z.graph, z.graph->constant({0x1p-20F, 0x1p-20F}, {2})};
  return z("BatchNormalization", {tiny, tiny, tiny, tiny}, attributes, outputs);
}

// z is the symbolic input of load_formula(), and x is its value.
#define FORMULA(...) [](Z z) { return __VA_ARGS__; }
#define REFERENCE(...) [](double x) -> double { return __VA_ARGS__; }

TEST_CASE("An activation is identified by its structure, in any equivalent form", "[onnx]") {
  const struct {
    std::string_view name;
    BuildFormula build;
    double (*value)(double);
  } cases[] = {
      {"relu", FORMULA((z + z("Abs")) * 0.5F), REFERENCE(std::fmax(x, 0))},
      {"relu", FORMULA(z * to_float(z("Greater", 0))), REFERENCE(std::fmax(x, 0))},
      {"relu", FORMULA(z("Relu")("Relu") * 2), REFERENCE(2 * std::fmax(x, 0))},
      {"relu", FORMULA(z("Min", 0)), REFERENCE(std::fmin(x, 0))},
      {"relu", FORMULA(z("Clip", {z.number(0), z.number(3.4028235e38F)})),
       REFERENCE(std::fmax(x, 0))},
      {"leaky-relu", FORMULA(z("Max", {z * 0.25F})), REFERENCE(LeakyRelu{0.25}.value(x))},
      {"leaky-relu", FORMULA(z("Relu") - z("Neg")("Relu") * 3), REFERENCE(LeakyRelu{3}.value(x))},
      {"elu", FORMULA(z("Relu") + (z("Exp") + -1)("Min", 0)), REFERENCE(Elu{}.value(x))},
      {"elu", FORMULA(z("Greater", 0)("Where", {z("Elu"), z("Elu") * 2})),
       REFERENCE(Elu{2}.value(x))},
      {"sigmoid", FORMULA((z("Neg")("Exp") + 1)("Reciprocal")), REFERENCE(Sigmoid{}.value(x))},
      {"sigmoid", FORMULA((z * 0x1p-30F)("Sigmoid")), REFERENCE(Sigmoid{}.value(x * 0x1p-30))},
      {"tanh", FORMULA(z("Tanh")("Clip", {z.number(-1), z.number(1)})), REFERENCE(std::tanh(x))},
      {"tanh", FORMULA(z("Tanh") + 0x1p-30F), REFERENCE(std::tanh(x) + 0x1p-30)},
      {"silu", FORMULA(z * (z * 4096)("Sigmoid")), REFERENCE(x * Sigmoid{}.value(4096 * x))},
      {"gelu", FORMULA(z * 0.5F * (z.number(1) - (z * -0.70710678F)("Erf"))),
       REFERENCE(Gelu{}.value(x))},
      {"gelu-tanh", FORMULA(z * 0.5F * (((z + z("Pow", 3) * 0.044715F) * 0.7978846F)("Tanh") + 1)),
       REFERENCE(GeluTanh{}.value(x))},
      {"softplus", FORMULA(z("Greater", 40)("Where", {z, z("Softplus")})),
       REFERENCE(Softplus{}.value(x))},
      {"clip", FORMULA(z("Min", 6)), REFERENCE(std::fmin(x, 6))},
      // A function that is not one activation is decomposed into several layers.
      {"exponential", FORMULA(z("Exp")("Min", 0x1p100F)),
       REFERENCE(std::fmin(std::exp(x), 0x1p100))},
      {"sigmoid", FORMULA(z("Sigmoid")("Max", 0x1p-90F)),
       REFERENCE(std::fmax(Sigmoid{}.value(x), 0x1p-90))},
      {"identity", FORMULA(z("Tanh") + z * 0x1p-20F), REFERENCE(std::tanh(x) + x * 0x1p-20)},
      {"relu", FORMULA(z("Relu")("Sin")("Mish")),
       REFERENCE(Mish{}.value(std::sin(std::fmax(x, 0))))},
      // An attribute of zero differs from an absent one.
      {"relu", FORMULA(z("LeakyRelu", {}, {{"alpha", 0.0F}})), REFERENCE(std::fmax(x, 0))},
      {"relu", FORMULA(z("Elu", {}, {{"alpha", 0.0F}})), REFERENCE(std::fmax(x, 0))},
      {"relu", FORMULA(z("Clip", {}, {{"min", 0.0F}})), REFERENCE(std::fmax(x, 0))},
      {"identity", FORMULA(z("Swish", {}, {{"alpha", 0.0F}})), REFERENCE(x / 2)},
      {"identity", FORMULA(add_batch_norm(z, {{"epsilon", 0.0F}})),
       REFERENCE((x - 0x1p-20) * 0x1p-10 + 0x1p-20)},
      // Constants are computed in their own type.
      {"identity", FORMULA(z * to_float(to_integer(z.number(-2.75F)))), REFERENCE(-2 * x)},
      {"identity", FORMULA(z * to_float(z.integers({49})("Div", {z.integers({49})}))),
       REFERENCE(x)},
      {"identity", FORMULA(z * (z.number(0x1p30F) + 1 + -0x1p30F + 2)), REFERENCE(2 * x)},
      {"identity", FORMULA(z("Reshape", {get_batch_size(z)("Concat", {z.integers({-1})})})),
       REFERENCE(x)}};
  for (std::size_t row = 0; row < std::size(cases); ++row) {
    CAPTURE(row);
    const auto [name, build, value] = cases[row];
    const Network<double> net = load_formula(build);
    CHECK(net.activation(0).name() == name);
    for (const double magnitude : {0.0, 1e-9, 1e-4, 0.3, 2.0, 50.0, 1e4, 1e9}) {
      const Eigen::Vector2d x(magnitude, -magnitude);
      CAPTURE(x);
      CHECK(test::compute_max_relative_error(net.feedforward(x),
                                             Eigen::Vector2d(x.unaryExpr(value))) < 1e-12);
    }
  }
}

TEST_CASE("A function that only resembles an activation keeps its own formula", "[onnx]") {
  const struct {
    BuildFormula build;
    double (*value)(double);
  } cases[] = {
      {FORMULA(z * ((z * 0.7071F)("Erf") + 1)), REFERENCE(x * (std::erf(x * double{0.7071F}) + 1))},
      {FORMULA(z("Greater", 5)("Where", {z, z("Softplus")})),
       REFERENCE(x > 5 ? x : Softplus{}.value(x))},
      {FORMULA(z("Greater", 0)("Where", {z + 1, z.number(0)})), REFERENCE(x > 0 ? x + 1 : 0)},
      {FORMULA(z("Sigmoid") * to_float(z("Abs")("Greater", 0))),
       REFERENCE(x == 0 ? 0 : Sigmoid{}.value(x))},
      {FORMULA(to_float(z("LessOrEqual", 0)) + to_float(z("Equal", 2)) * 3),
       REFERENCE(x <= 0   ? 1
                 : x == 2 ? 3
                          : 0)},
      {FORMULA((z("Exp") + 1)("Log")), REFERENCE(std::log(std::exp(x) + 1))},
      {FORMULA(z("Erf")), REFERENCE(std::erf(x))},
      {FORMULA(z("Cos")), REFERENCE(std::cos(x))},
      {FORMULA(z("Relu")("Pow", 2)), REFERENCE(x > 0 ? x * x : 0)},
      {FORMULA(z("Pow", 5)), REFERENCE(std::pow(x, 5))},
      {FORMULA(z("Abs")("Pow", 1.5F)), REFERENCE(std::pow(std::abs(x), 1.5))},
      {FORMULA((z * z + 1)("Pow", -3)), REFERENCE(std::pow(x * x + 1, -3))}};
  for (std::size_t row = 0; row < std::size(cases); ++row) {
    const Network<double> net = load_formula(cases[row].build);
    for (const double magnitude : {0.0, 1e-9, 0.12, 0.3, 2.0, 6.0, 50.0}) {
      CAPTURE(row, magnitude);
      const Eigen::Vector2d x(magnitude, -magnitude);
      CHECK(test::compute_max_relative_error(
                net.feedforward(x), Eigen::Vector2d(x.unaryExpr(cases[row].value))) < 1e-12);
    }
  }
}

TEST_CASE("A graph that cannot be imported exactly is rejected with its operator", "[onnx]") {
  const std::pair<const char*, BuildFormula> cases[] = {
      // Formulas.
      {"Pow requires a constant exponent", FORMULA(z("Pow", {z}))},
      {"Where has a constant that is not finite",
       FORMULA(z("Greater", 0)("Where", {z, z.number(std::numeric_limits<float>::infinity())}))},
      // Training.
      {"BatchNormalization is in training mode", FORMULA(add_batch_norm(z, {}, 3))},
      {"BatchNormalization is in training mode",
       FORMULA(add_batch_norm(z, {{"training_mode", 1}}))},
      {"Dropout is in training mode", FORMULA(z("Dropout", {}, {{"is_test", 0}}))},
      // Integers.
      {"Cast converts to data type 7", FORMULA(to_integer(z))},
      {"Pow computes with values that are not", FORMULA(z.integers({2})("Pow", {z}))},
      {"Div produces the integer inf", FORMULA(z * z.integers({1})("Div", {z.integers({0})}))},
      // The batch.
      {"Add uses the batch size", FORMULA(get_batch_size(z) + z.integers({1}))},
      {"Pow uses the batch size", FORMULA(z("Pow", {get_batch_size(z)}))},
      {"Gather uses the batch size", FORMULA(z.integers({1, 2})("Gather", {get_batch_size(z)}))},
      {"Unsqueeze uses the batch size", FORMULA(z("Unsqueeze", {get_batch_size(z)}))},
      {"Softmax reduces over the batch", FORMULA(z("Softmax", {}, {{"axis", 0}}))},
      {"Softmax reduces over the batch", FORMULA(z("Flatten", {}, {{"axis", 0}})("Softmax"))},
      {"Softmax reduces over the batch", FORMULA(z("Reshape", {z.integers({-1})})("Softmax"))},
      {"Softmax reduces over the batch",
       FORMULA(z("PRelu", {{z.graph, z.graph->constant({2}, {1, 1, 1})}})("Softmax", {},
                                                                          {{"axis", 1}}))},
      {"Reshape mixes the samples", FORMULA(z("Reshape", {z.integers({2, -1})}))},
      {"Unsqueeze follows a Squeeze", FORMULA(z("Squeeze")("Unsqueeze", {z.integers({1})}))},
      {"no output but the label", FORMULA(z("ArgMax"))},
      // Attributes, inputs and outputs that must not be ignored.
      {"Add has the attribute 'axis'", FORMULA(z("Add", {z}, {{"axis", 0}}))},
      {"MatMul has the attribute 'transB'", FORMULA(z("MatMul", {z}, {{"transB", 1}}))},
      {"wrong type for its attribute 'alpha'", FORMULA(z("Elu", {}, {{"alpha", 2}}))},
      {"Relu has 2 inputs", FORMULA(z("Relu", 1))},
      {"Relu has 2 outputs", FORMULA(z("Relu", {}, {}, 2))},
      {"Clip has 'min' both as an attribute and",
       FORMULA(z("Clip", {z.number(0)}, {{"min", 1.0F}}))},
      {"Scaler is not supported in the domain", FORMULA(z("Scaler"))},
      {"Reshape changes the number",
       FORMULA(z("Reshape", {z.integers({0, 2})}, {{"allowzero", 1}}))},
      {"Gather has the axis or index 1; expected",
       FORMULA(z("Shape")("Gather", {z.integers({1})}, {{"axis", 1}}))}};
  for (const auto& rejection : cases)
    CHECK_THROWS_ERROR(rejection.first, load_formula(rejection.second));

  test::Graph graph;
  graph.opset = 6;
  CHECK_THROWS_ERROR("is in training mode", load_formula(FORMULA(add_batch_norm(z, {})), graph));
  graph.input_type = 7;
  CHECK_THROWS_ERROR("not floating-point", load_formula(FORMULA(z), graph));

  // Two samples of six values, in rows of four, would use different elements of the constant.
  test::Graph rows;
  rows.input_shape = {2, 6};
  rows.node("Mul",
            {rows.node("Reshape", {"x", rows.integers({3, 4})}), rows.constant({1, 2, 3, 4}, {4})});
  CHECK_THROWS_ERROR("does not broadcast to one sample", load_onnx<float>(rows.file()));
}

TEST_CASE("A formula that doubles with each node is imported without being expanded", "[onnx]") {
  const auto build_exponential_formula = [](Z z) {
    test::GraphValue y = z;
    for (int i = 0; i < 200; ++i) y = y("Sin") - y * y;
    return y;
  };
  const Eigen::Vector2d x(0.5, 0.25);
  Eigen::Array2d expected = x;
  for (int i = 0; i < 200; ++i) expected = expected.sin() - expected.square();
  CHECK(test::compute_max_relative_error(load_formula(build_exponential_formula).feedforward(x),
                                         expected) < 1e-12);
}

#undef FORMULA
#undef REFERENCE

}  // namespace onnx_test

TEST_CASE("Regression graphs agree with ONNX Runtime, or are rejected", "[onnx]") {
  const test::fs::path directory = FFWD_TESTS_DIRECTORY "/faults/onnx";
  const std::map<std::string, std::vector<double>> recorded{
#include "recorded/onnx_faults.inc"
  };
  const std::map<std::string, std::string> rejected{
      {"batch_size_as_value", "Cast uses the batch size as a value"},
      {"castlike_int", "CastLike converts to data type"},
      {"rank_grows_softmax", "Softmax reduces over the batch"},
      {"torch_bn_train13", "BatchNormalization is in training mode"}};
  for (const auto& entry : test::fs::directory_iterator(directory)) {
    const std::string name = entry.path().stem().string();
    CAPTURE(name);
    if (rejected.contains(name)) {
      CHECK_THROWS_ERROR(rejected.at(name), load_onnx<float>(entry.path()));
      continue;
    }
    const auto net = load_onnx<float>(entry.path());
    const Matrix<double> rows = samples(recorded.at(name), net.input_size() + net.output_size());
    for (const auto& row : rows.colwise()) {
      const Vector<float> x = row.head(net.input_size()).cast<float>();
      CAPTURE(x);
      // The tolerance is relative to each output, so that a missing lower bound of 1e-8 fails.
      const Eigen::ArrayXd expected = row.tail(net.output_size());
      const Eigen::ArrayXd y = net.feedforward(x).cast<double>();
      CHECK(((y - expected).abs() <= 5e-5 * expected.abs()).all());
    }
  }
}

TEMPLATE_TEST_CASE(
    "An ONNX round trip preserves the scaling exactly, so training continues identically", "[onnx]",
    float, double) {
  using S = TestType;
  const test::TemporaryDirectory directory;
  const Index width = GENERATE(1, 3);
  const Activation<S> output = GENERATE(Activation<S>(Identity{}), Activation<S>(LeakyRelu{0.25}));
  CAPTURE(width, output.name());
  Network<S> net(width, {{5, Tanh{}}, {width, output}});
  net.biases(1).setConstant(S{0.125});
  Dataset<S> data{test::make_random_matrix<S>(width, 40, 1).array() * 7 + 300,
                  test::make_random_matrix<S>(width, 40, 2).array() * 900 + 5000};
  fit_scaling(net, data);
  save_onnx(net, directory / "net.onnx");
  Network<S> copy = load_onnx<S>(directory / "net.onnx");
  for (const auto scaling : {input_scaling<S>, target_scaling<S>}) {
    CHECK(scaling(copy).value().mean == scaling(net).value().mean);
    CHECK(scaling(copy).value().deviation == scaling(net).value().deviation);
  }
  for (Network<S>* network : {&net, &copy}) Trainer<S>(*network, {.optimizer = Sgd{}}).epoch(data);
  CHECK(test::compute_max_relative_error(test::flatten_parameters(copy),
                                         test::flatten_parameters(net)) == 0);
}

TEMPLATE_TEST_CASE("An ONNX round trip preserves every activation and the scaling", "[onnx]", float,
                   double) {
  using S = TestType;
  const test::TemporaryDirectory directory;
  for (const Activation<S>& activation : test::make_built_in_activations<S>()) {
    CAPTURE(activation.name());
    Network<S> net(3, {{5, Tanh{}}, {4, activation}});
    const auto data = test::make_random_data(net, 20);
    activation.range().is_bounded() ? fit_scaling(net, data.inputs) : fit_scaling(net, data);
    net.class_names = {"a", "b", "c", ""};
    net.notes = {{"key", "value"}};
    save_onnx(net, directory / "net.onnx");
    const Network<S> copy = load_onnx<S>(directory / "net.onnx");
    CHECK(copy.activation(1).name() == activation.name());
    CHECK(std::ranges::equal(copy.activation(1).parameters(), activation.parameters(),
                             [](double a, double b) { return std::abs(a - b) < 1e-7; }));
    CHECK(test::compute_max_relative_error(copy.feedforward(data.inputs),
                                           net.feedforward(data.inputs)) < 2e-6);
    CHECK(copy.class_names == net.class_names);
    CHECK(copy.notes == net.notes);
  }
}

TEST_CASE("Normalization is folded into the weights, and dropout is removed", "[onnx]") {
  test::Graph g;
  const auto pair = [&](float a, float b) { return g.constant({a, b}, {2}); };
  std::string y = g.node(
      "Gemm", {g.node("Sub", {"x", pair(1, 2)}), g.constant({1, 2, 3, 4}, {2, 2}), pair(1, -1)},
      {{"transB", 1}});
  y = g.node("BatchNormalization", {y, pair(2, 3), pair(0.5F, 0), pair(1, 1), pair(4, 9)});
  y = g.node("Dropout", {g.node("Relu", {y})});
  g.node("Add", {pair(10, 20), g.node("MatMul", {y, g.constant({1, 2, 3, 4}, {2, 2})})});
  const auto net = load_onnx<double>(g.file());
  CHECK(net.depth() == 2);
  // (2, 3) → (1, 1) → (4, 6) → (3.5, 5) → (18.5, 27) → (28.5, 47)
  CHECK(test::compute_max_relative_error(net.feedforward(Eigen::Vector2d(2, 3)),
                                         Eigen::Vector2d(28.5, 47)) < 1e-5);
}

TEST_CASE("An unsupported or truncated graph is rejected", "[onnx]") {
  test::Graph g;
  const std::string z = g.node("MatMul", {"x", g.constant({1, 2, 3, 4}, {2, 2})});
  const auto [op, second, reason] = GENERATE(table<std::string, std::string, std::string>(
      {{"Conv", "", "operator Conv"},
       {"MatMul", "x", "MatMul requires input 1 to be a constant"},
       {"Gather", "x", "Gather requires input 0 to be a constant"}}));
  std::vector<std::string> inputs{z};
  if (!second.empty()) inputs.push_back(second);
  g.node(op, inputs);
  const std::vector<char> file = g.file();
  CHECK_THAT(test::get_error_message([&] { load_onnx<float>(file); }), FFWD_CONTAINS(reason));
  for (std::size_t size = 0; size < file.size(); ++size)
    CHECK_THROWS_ERROR("cannot load", load_onnx<float>(std::span(file).first(size)));
}

TEST_CASE("External data is read only from inside the model's directory", "[onnx]") {
  const test::TemporaryDirectory directory;
  const std::string ones("\0\0\x80\x3F\0\0\x80\x3F", 8);
  directory.write("model/weights", ones);
  const auto outside = directory.write("outside", ones);
  const auto write_model = [&](const std::string& location) {
    test::Graph g;
    g.node("MatMul", {"x", g.constant({}, {2, 1}, location)});
    const std::vector<char> file = g.file();
    return directory.write("model/net.onnx", {file.begin(), file.end()});
  };
  CHECK(load_onnx<float>(write_model("weights")).feedforward(Eigen::Vector2f(2, 3))(0) == 5);
  CHECK_THROWS_ERROR("is missing", load_onnx<float>(write_model("gone")));
  CHECK_THROWS_ERROR("outside the model's directory", load_onnx<float>(write_model("../outside")));
  CHECK_THROWS_ERROR("outside the model's directory",
                     load_onnx<float>(write_model(outside.string())));
#ifndef _WIN32
  test::fs::create_symlink(outside, directory / "model" / "link");
  CHECK_THROWS_ERROR("outside the model's directory", load_onnx<float>(write_model("link")));
#endif
}

TEST_CASE("Real models agree with ONNX Runtime", "[onnx]") {
  if (test::get_test_data_directory().empty()) {
    test::skip("FFWD_TEST_DATA is not set");
    return;
  }
  const auto directory = test::get_test_data_directory() / "onnx";
  const std::map<std::string, std::vector<double>> recorded{
#include "recorded/onnx_outputs.inc"
  };
  for (const auto& [name, outputs] : recorded) {
    CAPTURE(name);
    const auto net = load_onnx<float>(directory / name);
    const Vector<float> x = Vector<float>::NullaryExpr(
        net.input_size(), [](Index i) { return static_cast<float>(i * 7 % 11) / 16; });
    CHECK(test::compute_max_relative_error(net.feedforward(x), samples(outputs, outputs.size())) <
          1e-5);
  }
  CHECK(load_onnx<float>(directory / "skl_scaler_binary_heart.onnx").class_names.size() == 2);
  CHECK_THROWS_ERROR("DynamicQuantizeLinear",
                     load_onnx<float>(directory / "skl_quantized_unsupported.onnx"));
}

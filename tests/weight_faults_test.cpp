// Weight files that are ambiguous, or have tensors that belong to no layer. The expected
// outputs are those of PyTorch or NumPy, for inputs of 1 and ReLU hidden layers.
#include <ffwd/io.hpp>
#include <ffwd/onnx.hpp>

#include "support/files.hpp"
#include "support/support.hpp"

namespace weight_faults_test {

// An absolute `name` is returned unchanged.
test::fs::path get_path(const test::fs::path& name) {
  return test::fs::path(FFWD_TESTS_DIRECTORY "/faults/weights") / name;
}

Network<double> load_chain(const test::fs::path& name, LoadOptions<double> options = {}) {
  options.hidden = Relu{};
  options.output = Identity{};
  return load<double>(get_path(name), options);
}

double compute_error(const Network<double>& net, double expected, Index output_index = 0) {
  const double output = net.feedforward(Vector<double>::Ones(net.input_size()))(output_index);
  return std::abs(output - expected) / std::max(1.0, std::abs(expected));
}

constexpr double tolerance = 1e-6;

TEST_CASE("Feature statistics are applied or ignored only on request", "[weight_faults]") {
  const std::string checkpoint = "with_normalisation.pth";
  CHECK_THROWS_ERROR("no layer uses 'x_mean' [8], 'x_std' [8]", load_chain(checkpoint));
  CHECK_THROWS_ERROR("no layer uses 'x_std'",
                     load_chain(checkpoint, {.input_scaling = {"x_mean"}}));
  CHECK(compute_error(load_chain(checkpoint, {.input_scaling = {"x_mean", "x_std"}}), 2.56953) <
        tolerance);
  CHECK(compute_error(load_chain(checkpoint, {.ignore = {"x_mean", "x_std"}}), 0.38271385) <
        tolerance);
  CHECK_THROWS_ERROR("'x' in .ignore matches no tensor", load_chain(checkpoint, {.ignore = {"x"}}));
  CHECK_THROWS_ERROR(
      "'x' in .target_scaling matches no tensor",
      load_chain(checkpoint, {.input_scaling = {"x_mean", "x_std"}, .target_scaling = {"x"}}));

  const std::string buffers = "buffer_scaler.pth";
  CHECK_THROWS_ERROR("no layer uses 'mean' [6], 'std' [6]", load_chain(buffers));
  CHECK_THROWS_ERROR("no layer uses 'mean' [6], 'std' [6]",
                     load_chain(buffers, {.layers = {"net"}}));
  CHECK_THROWS_ERROR("not a vector of 1 or 3",
                     load_chain(buffers, {.target_scaling = {"mean", "std"}}));
  CHECK(compute_error(load_chain(buffers, {.input_scaling = {"mean", "std"}}), 0.5538595) <
        tolerance);
  Network<double> net({6, 8, 8, 3}, {.hidden = Relu{}, .output = Identity{}});
  const Vector<double> initial_parameters = net.parameters();
  CHECK_THROWS_ERROR("no layer uses", load_weights(net, get_path(buffers), {.layers = {"net"}}));
  CHECK_THROWS_ERROR("not a vector",
                     load_weights(net, get_path(buffers), {.target_scaling = {"mean", "std"}}));
  CHECK(net.parameters() == initial_parameters);
  load_weights(net, get_path(buffers), {.input_scaling = {"mean", "std"}});
  CHECK(compute_error(net, 0.5538595) < tolerance);
}

TEST_CASE("Two state dicts are not chained, and tied layers are kept", "[weight_faults]") {
  CHECK_THROWS_ERROR("2 state dicts ('model', 'ema')", load_chain("model_and_ema.pth"));
  CHECK(compute_error(load_chain("model_and_ema.pth", {.layers = {"ema"}}), 0.38271385) <
        tolerance);
  CHECK(compute_error(load_chain("tied.safetensors"), 0.03976448) < tolerance);
}

TEST_CASE("An ambiguous layer order has to be specified", "[weight_faults]") {
  const auto check_file = [](const char* name, const std::vector<std::string>& layers,
                             double expected) {
    CAPTURE(name);
    CHECK_THROWS_ERROR("do not determine their order", load_chain(name));
    CHECK(compute_error(load_chain(name, {.layers = layers}), expected) < tolerance);
  };
  check_file("size_names.pth", {"fc_4_2", "fc_2_4"}, 0.10431823);
  check_file("inserted_layer.pth", {"fc1", "fc3", "fc2", "fc4"}, -0.29926914);
  check_file("definition_order.pth", {"inp", "first", "second", "out"}, 0.009244487);
  CHECK_THROWS_ERROR("do not form one chain",
                     load_chain("inserted_layer.pth", {.layers = {"fc4", "fc1"}}));

  const Residual block{Dense{8, Relu{}}, Dense{8}};
  Network<double> net(4, {Dense{8}, block, block, Dense{1}});
  CHECK_THROWS_ERROR("do not determine their order",
                     load_weights(net, get_path("module_lists.pth")));
  load_weights(net, get_path("module_lists.pth"),
               {.layers = {"stem", "first.0", "second.0", "first.1", "second.1", "head"}});
  CHECK(compute_error(net, 0.19894631) < tolerance);
}

TEST_CASE("Square matrices whose names imply no layout need .layout", "[weight_faults]") {
  CHECK_THROWS_ERROR(".layout = MatrixLayout::InputsByOutputs",
                     load_chain("square_transposed.npz"));
  CHECK(
      compute_error(load_chain("square_transposed.npz", {.layout = MatrixLayout::InputsByOutputs}),
                    -0.58169917) < tolerance);
  CHECK_THROWS_ERROR("has the wrong shape",
                     load_chain("row_biases.npz", {.layout = MatrixLayout::OutputsByInputs}));
}

TEST_CASE("Variants of one state dict give the same outputs", "[weight_faults]") {
  const std::string name = GENERATE("numpy_weight_suffix.npz", "row_biases.npz", "mixed_order.npz",
                                    "big_endian.npz", "no_crc.pth", "attributes.pth");
  CAPTURE(name);
  CHECK(test::compute_max_relative_error(load_chain(name).feedforward(Eigen::Vector4d::Ones()),
                                         Eigen::Vector3d(-0.40726763, 0.016824797, 0.2074491)) <
        tolerance);
}

TEST_CASE("An unsupported layer is rejected with its cause", "[weight_faults]") {
  for (const auto& [name, cause] : {std::pair("weight_norm.pth", "'2' has a parametrization"),
                                    {"spectral_norm.pth", "'2' has a parametrization"},
                                    {"pruned.pth", "'2' is pruned"},
                                    {"batch_norm.safetensors", "'1' is a batch normalization"}}) {
    const std::string message = test::get_error_message([&] { load_chain(name); });
    CHECK_THAT(message, FFWD_CONTAINS(cause) && !FFWD_CONTAINS(".layers"));
  }
  Network<double> net(6, {Dense{8}, LayerNorm{}, Dense{3}});
  CHECK_THROWS_ERROR("batch normalization", load_weights(net, get_path("batch_norm.safetensors")));
}

TEST_CASE("load_weights restores the untrained tensors of ffwd's own file", "[weight_faults]") {
  const auto make_network = [](std::uint64_t seed, double epsilon) {
    return Network<double>(3, {FourierFeatures{4}, Dense{8}, RmsNorm{epsilon}, Dense{2}}, seed);
  };
  Network<double> saved = make_network(1, 1e-5);
  const Dataset<double> data = test::make_random_data(saved, 9);
  fit_scaling(saved, data);
  const test::TemporaryDirectory directory;
  save(saved, directory / "net");

  Network<double> net = make_network(2, 1e-5);
  CHECK_THROWS_ERROR("no layer uses 'input_scaling.deviation'",
                     load_weights(net, directory / "net", {.layers = {"0", "2", "4", "6"}}));
  load_weights(net, directory / "net");
  CHECK(net.feedforward(data.inputs) == saved.feedforward(data.inputs));
  net = make_network(2, 1e-3);
  CHECK_THROWS_ERROR("has epsilon 0.001; expected 1e-05", load_weights(net, directory / "net"));
}

TEST_CASE("The epsilon of an imported RMS norm has to be specified", "[weight_faults]") {
  Network<double> net(4, {Dense{16}, RmsNorm{}, Dense{1}});
  CHECK_THROWS_ERROR("does not record the epsilon of '1'", load_weights(net, get_path("rms.pth")));
  CHECK_NOTHROW(load_weights(net, get_path("rms.pth"), {.accept_default_epsilon = true}));
  net = Network<double>(4, {Dense{16}, RmsNorm{1.1920929e-7}, Dense{1}});
  load_weights(net, get_path("rms.pth"));
  CHECK(std::abs(net.feedforward(Eigen::Vector4d::Constant(0.01))(0) - 0.65576518) < tolerance);
}

TEST_CASE("Real checkpoints load, or are rejected by format", "[weight_faults]") {
  if (test::get_test_data_directory().empty()) test::skip("FFWD_TEST_DATA is not set");
  const test::fs::path directory =
      test::fs::absolute(test::get_test_data_directory()) / "checkpoints";
  CHECK_THROWS_ERROR("no layer uses 'u_mean' [40], 'u_std' [40]", load_chain(directory / "bar.pt"));
  CHECK(compute_error(load_chain(directory / "bar.pt", {.target_scaling = {"u_mean", "u_std"}}),
                      0.3649321, 39) < tolerance);
  CHECK(compute_error(load_chain(directory / "sabba.npz"), -0.32418350) < tolerance);
  CHECK(compute_error(load_chain(directory / "csc311.npz"), -29.698015) < tolerance);
  CHECK_THROWS_ERROR("do not form one chain", load_chain(directory / "ppo.zip"));
  CHECK(compute_error(load_chain(directory / "ppo.zip",
                                 {.layers = {"mlp_extractor.policy_net", "action_net"}}),
                      1.8547931) < tolerance);
  CHECK_THROWS_ERROR("a Keras model; export it", load_chain(directory / "churn.keras"));
  CHECK_THROWS_ERROR("a Keras .h5 model; export it", load_chain(directory / "scour.h5"));
  CHECK_THROWS_ERROR("TensorFlow Lite model; export it", load_chain(directory / "sine.tflite"));
  CHECK_THROWS_ERROR("TensorFlow Lite model", load_onnx<float>(directory / "sine.tflite"));
}

}  // namespace weight_faults_test

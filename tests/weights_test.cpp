#include <ffwd/io.hpp>

#include "support/allocations.hpp"
#include "support/files.hpp"
#include "support/support.hpp"

namespace weights_test {

// record_weights.py wrote these files.
test::fs::path get_corpus_path(const std::string& name) {
  return FFWD_TESTS_DIRECTORY "/fuzz/corpus/" + name;
}

Network<float> load_chain(const std::string& name, const std::vector<std::string>& layers = {}) {
  return load<float>(get_corpus_path(name),
                     {.hidden = Relu{}, .output = Identity{}, .layers = layers});
}

// sin(first), sin(first + 1), ..., in row-major order.
Matrix<double> make_sine_matrix(double first, Index rows, Index cols) {
  return Eigen::ArrayXd::LinSpaced(rows * cols, first, first + static_cast<double>(rows * cols - 1))
      .sin()
      .reshaped<Eigen::RowMajor>(rows, cols);
}

TEST_CASE("A state dict loads, alone or in a larger dict, with any strides", "[weights]") {
  const std::string name = GENERATE("torch/views", "torch/checkpoint", "torch/bad-actor-critic",
                                    "npz/named", "npz/unnamed");
  CAPTURE(name);
  const Network<float> net =
      name.ends_with("critic") ? load_chain(name, {"actor"}) : load_chain(name);
  CHECK(test::compute_max_relative_error(net.weights(0), make_sine_matrix(1, 3, 2)) < 1e-7);
  CHECK(test::compute_max_relative_error(net.biases(0), make_sine_matrix(7, 3, 1)) < 1e-7);
  CHECK(test::compute_max_relative_error(net.weights(1), make_sine_matrix(10, 1, 3)) < 1e-7);
  CHECK(test::compute_max_relative_error(net.biases(1), make_sine_matrix(13, 1, 1)) < 1e-7);
}

TEST_CASE("A file that is not plain weights is rejected with instructions for converting it",
          "[weights]") {
  CHECK_THROWS_ERROR("torch.save(model.state_dict(), path)", load_chain("torch/bad-module"));
  CHECK_THROWS_ERROR("torch.jit.load(path).state_dict()", load_chain("torch/bad-script"));
  CHECK_THROWS_ERROR("before 1.6", load_chain("torch/bad-legacy"));
  CHECK_THROWS_ERROR("2 state dicts ('actor', 'critic')", load_chain("torch/bad-actor-critic"));
  CHECK_THROWS_ERROR("load_weights", load_chain("torch/bad-normed"));
  CHECK_THROWS_ERROR("'0' [3 x 2], '2' [1 x 3]", load<float>(get_corpus_path("torch/views")));
  for (const char* name : {"npz/bad-bomb", "torch/bad-expanded"})
    CHECK(test::count_allocations([&] {
            CHECK_THROWS_ERROR("would unpack", load_chain(name));
          }).bytes < 1'000'000);

  std::string bytes = test::read_file_bytes(get_corpus_path("npz/unnamed"));
  bytes[bytes.find("NUMPY") + 130] ^= 1;
  CHECK_THROWS_ERROR("is corrupt", load<float>(std::span(bytes)));
  CHECK_THROWS_ERROR("truncated", load<float>(std::span(bytes).first(500)));
}

TEST_CASE("load_weights matches layers by shape and order, and rejects unmatched layers",
          "[weights]") {
  Network<float> net(2, {Dense{3}, Residual{LayerNorm{}, Dense{3, Relu{}}, Dense{3}}, Dense{1}});
  const auto view = net.weights(2);
  CHECK_THROWS_ERROR("'up' may run before or after 'down'",
                     load_weights(net, get_corpus_path("torch/bad-normed")));
  load_weights(net, get_corpus_path("torch/bad-normed"),
               {.layers = {"stem", "up", "down", "head", "norm"}});
  CHECK(test::compute_max_relative_error(net.weights(1), make_sine_matrix(10, 3, 3)) < 1e-7);
  CHECK(test::compute_max_relative_error(view, make_sine_matrix(22, 3, 3)) < 1e-7);
  CHECK(test::compute_max_relative_error(net.parameters().segment(9, 6),
                                         make_sine_matrix(38, 6, 1)) < 1e-7);

  Network<float> plain({2, 3, 3, 1});
  const Vector<float> initial_parameters = plain.parameters();
  CHECK_THROWS_ERROR("for 1 of the layers 'up' [3 x 3], 'down'",
                     load_weights(plain, get_corpus_path("torch/bad-normed")));
  CHECK_THROWS_ERROR("3 inputs and 3 outputs, but the file has weights for 0",
                     load_weights(plain, get_corpus_path("torch/views")));
  CHECK(plain.parameters() == initial_parameters);
  load_weights(plain, get_corpus_path("torch/bad-normed"), {.layers = {"stem", "down", "head"}});
  CHECK(test::compute_max_relative_error(plain.weights(1), make_sine_matrix(22, 3, 3)) < 1e-7);
}

}  // namespace weights_test

TEST_CASE("load_weights fills embeddings, batch norms, shared layers and free parameters",
          "[weights]") {
  struct Variant {
    const char* parameter_name = "offset";
    bool head_has_bias = true;
    Layer<double> first_norm = BatchNorm{};
  };
  const auto make_network = [](const Variant& variant) {
    return Network<double>(4, [&](Node<double> x) {
      const Shared<double> recurrence{Dense{6, Tanh{}}};
      const auto features = concatenate({x.slice(0, 1) | Embedding{5, 2}, x.slice(1, 3)});
      const auto hidden = features | Dense{.size = 4, .bias = false} | variant.first_norm | Relu{} |
                          Dropout{} | Dense{6} | BatchNorm{.epsilon = 1e-3} | recurrence |
                          recurrence;
      const auto first_head = hidden | Dense{.size = 2, .bias = variant.head_has_bias};
      return concatenate(
          {first_head + x.add_parameter(variant.parameter_name, 2), hidden | Dense{2}});
    });
  };
  const std::string path = FFWD_TESTS_DIRECTORY "/recorded/graph_weights.pth";
  const WeightOptions options{.layers = {"table", "body", "recurrence", "head1", "head2"}};
#include "recorded/graph_weights.inc"
  const Matrix<double> inputs{{0, 4, 2}, {0.5, 1, -2}, {-1, 1, 0}, {2, -0.25, 1}};
  Network<double> net = make_network({});
  net.set_parameters(Vector<double>::Constant(net.parameter_count(), 7));
  CHECK_THROWS_ERROR("run in parallel", load_weights(net, path));
  load_weights(net, path, options);
  CHECK(test::compute_max_relative_error(net.feedforward(inputs), recorded_outputs) < 1e-13);

  const test::TemporaryDirectory directory;
  save(net, directory / "model");
  Network<double> copy = make_network({});
  load_weights(copy, directory / "model");
  CHECK(copy.feedforward(inputs) == net.feedforward(inputs));

  const auto load_variant = [&](const Variant& variant) {
    Network<double> other = make_network(variant);
    WeightOptions variant_options = options;
    if (variant.parameter_name != std::string_view("offset")) variant_options.ignore = {"offset"};
    load_weights(other, path, variant_options);
  };
  CHECK_THROWS_ERROR("no tensor for the parameter 'bias'",
                     load_variant({.parameter_name = "bias"}));
  CHECK_THROWS_ERROR("cannot use tensor 'head1.bias'", load_variant({.head_has_bias = false}));
  CHECK_THROWS_ERROR("'body.1' [4] (batch normalization)",
                     load_variant({.first_norm = LayerNorm{}}));
}

struct CustomGain {
  static Index output_size(Index input_size) { return input_size; }
  static std::vector<TensorSpec> tensors(Index input_size) {
    return {{.name = "gain", .rows = input_size, .cols = 1, .initial = 1}};
  }
  void forward(const auto& inputs, auto& outputs, const auto& values) const {
    outputs = values[0].col(0).asDiagonal() * inputs;
  }
};

TEST_CASE("load_weights rejects a custom layer with parameters by name", "[weights]") {
  Network<float> net(2, {Dense{3}, CustomGain{}, Dense{1}});
  CHECK_THROWS_ERROR("custom layer 'CustomGain'",
                     load_weights(net, FFWD_TESTS_DIRECTORY "/fuzz/corpus/torch/views"));
}

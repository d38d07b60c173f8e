#include <ffwd/io/model_io.hpp>
#include <ffwd/mnist.hpp>

#include "support/files.hpp"
#include "support/support.hpp"

#if defined(__linux__)
#include <sys/resource.h>

#include <csignal>
#endif

namespace {

struct ScaledSoftsign {
  double half_saturation = 1;
  auto parameters() { return std::tie(half_saturation); }
  double value(double z) const { return z / (half_saturation + std::abs(z)); }
  double derivative(double z, double /*a*/) const {
    return half_saturation / std::pow(half_saturation + std::abs(z), 2);
  }
};

// `gain` is not saved, so only sampled values distinguish two instances.
struct Gain {
  double gain = 1;
  double value(double z) const { return gain * z; }
  double derivative(double /*z*/, double /*a*/) const { return gain; }
};

template <class S>
Network<S> make_full_network() {
  Network<S> net(3, {{37, LeakyRelu{0.3}}, {130, Sine{1.0 / 3}}, {2, Identity{}}}, 5);
  net.biases(1) = test::make_random_matrix<S>(130, 1);
  fit_scaling(net, test::make_random_data(net, 9));
  net.class_names = {"na\xC3\xAFve", "\"\n"};
  net.notes = {{"ffwd.checksum", "the user's own"}, {"units", "m/s"}};
  return net;
}

template <class S>
std::string serialize(const Network<S>& net) {
  std::ostringstream out;
  save(net, out);
  return out.str();
}

struct StoredTensor {
  std::string name;
  std::vector<int> shape;
  std::vector<std::uint16_t> bits;
};

// A safetensors file of 16-bit tensors, with no padding.
std::string make_foreign_file(const std::vector<StoredTensor>& tensors,
                              const std::string& type = "F16") {
  nlohmann::json header;
  std::string data;
  for (const StoredTensor& tensor : tensors) {
    const std::size_t begin = data.size();
    for (const std::uint16_t bits : tensor.bits)
      data += {static_cast<char>(bits & 0xFF), static_cast<char>(bits >> 8)};
    header[tensor.name] = {
        {"dtype", type}, {"shape", tensor.shape}, {"data_offsets", {begin, data.size()}}};
  }
  std::string length(8, '\0');
  detail::encode<std::uint64_t>(header.dump().size(), length.data());
  return length + header.dump() + data;
}

}  // namespace

TEMPLATE_TEST_CASE("A round trip is bit-exact", "[model_io]", float, double) {
  using S = TestType;
  const Network<S> net = make_full_network<S>();
  const Matrix<S> x = test::make_random_matrix<S>(3, 5);
  const test::TemporaryDirectory directory;
  save(net, directory / "net.safetensors");
  const std::string bytes = serialize(net);
  std::istringstream concatenated(bytes + bytes);
  for (const Network<S>& copy : {load<S>(directory / "net.safetensors"), load<S>(std::span(bytes)),
                                 load<S>(concatenated), load<S>(concatenated)}) {
    CHECK(copy.feedforward(x) == net.feedforward(x));
    CHECK(copy.class_names == net.class_names);
    CHECK(copy.notes == net.notes);
    CHECK(serialize(copy) == bytes);
  }
  using Other = std::conditional_t<sizeof(S) == 4, double, float>;
  CHECK(test::compute_max_relative_error(
            load<Other>(std::span(bytes)).feedforward(x.template cast<Other>()),
            net.feedforward(x)) < 1e-5);
}

TEST_CASE("The files of format version 1 load", "[model_io]") {
  for (const std::string name : {"v1-model", "v1-checkpoint"}) {
    const auto net = load<double>(FFWD_TESTS_DIRECTORY "/recorded/" + name + ".safetensors");
    CHECK(net.activation(0).parameters() == std::vector{0.25});
    CHECK(net.class_names == std::vector<std::string>{"only"});
    CHECK(net.notes.at("made") == "for the tests");
    // (3, 8) is standardised to (1, 3), the hidden layer gives (7.5, -0.75), and the last
    // one 14.25.
    CHECK(net.feedforward(Eigen::Vector2d(3, 8))(0) == 14.25 * 4 + 10);
  }
}

TEST_CASE("A user-defined activation loads only when it is passed", "[model_io]") {
  const Network<float> net(2, {{3, ScaledSoftsign{2.5}}, {1, Gain{3}}});
  const std::string text = serialize(net);
  const std::span bytes(text);
  CHECK_THROWS_ERROR("load<float, ScaledSoftsign>", load<float>(bytes));
  CHECK_THROWS_ERROR("'Gain' that was passed computes different values",
                     load<float, ScaledSoftsign, Gain>(bytes));
  const Eigen::Vector2f x(1, -2);
  CHECK(load<float, ScaledSoftsign>(bytes, {.own = {Gain{3}}}).feedforward(x) ==
        net.feedforward(x));
}

TEST_CASE("A corrupt file is rejected with the cause", "[model_io]") {
  const std::string bytes = serialize(Network<float>({2, 3, 1}));
  const auto get_load_error = [](const std::string& file) {
    return test::get_error_message([&] { load<float>(std::span(file)); });
  };
  for (std::size_t i = 1; i < bytes.size(); ++i) {
    std::string altered = bytes;
    altered[i] ^= 4;
    CHECK_THAT(get_load_error(altered), FFWD_CONTAINS("cannot load"));
    CHECK_THAT(get_load_error(bytes.substr(0, i)), FFWD_CONTAINS("truncated"));
  }
  std::string newer = bytes;
  newer[newer.find("ffwd.version") + 15] = '4';
  CHECK_THAT(get_load_error(newer), FFWD_CONTAINS("format version 4"));
  CHECK_THAT(get_load_error(bytes + "x"), FFWD_CONTAINS("trailing bytes"));
  CHECK_THAT(get_load_error("<!doctype html>"), FFWD_CONTAINS("HTML"));
  CHECK_THAT(get_load_error(std::string(40, '\x7F')), FFWD_CONTAINS("16 MiB"));
  CHECK_THROWS_ERROR("nowhere", load<float>("nowhere"));
}

TEST_CASE("A failed save leaves the previous file intact", "[model_io]") {
  const test::TemporaryDirectory directory;
  const auto path = directory.write("net", "the old bytes");
  Network<float> net({100, 100});
#if defined(__linux__)
  rlimit original{};
  getrlimit(RLIMIT_FSIZE, &original);
  const rlimit small_limit{1000, original.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small_limit);
  const std::string error = test::get_error_message([&] { save(net, path); });
  setrlimit(RLIMIT_FSIZE, &original);
  CHECK_THAT(error, FFWD_CONTAINS("too large"));
#endif
  net.notes["name"] = "\xFF";
  CHECK_THROWS_ERROR("UTF-8", save(net, path));
  net.weights(0)(1, 2) = test::nan<float>;
  CHECK_THROWS_ERROR("must be finite", save(net, path));
  CHECK(test::read_file_bytes(path) == "the old bytes");
  CHECK(std::distance(test::fs::directory_iterator(directory.path()), {}) == 1);
}

TEST_CASE("A decimal-comma locale changes no byte", "[model_io]") {
  const std::string original = serialize(make_full_network<double>());
  const test::DecimalCommaLocale locale;
  CHECK(serialize(make_full_network<double>()) == original);
  CHECK(serialize(load<double>(std::span(original))) == original);
}

TEST_CASE("Foreign files load when the activations are specified", "[model_io]") {
  const auto load_bytes =
      [](const std::string& file,
         const LoadOptions<float>& options = {.hidden = Identity{}, .output = Identity{}}) {
        return load<float>(std::span(file), options);
      };
  // In F16 these are 1, 2, -0.5 and 2^-24.
  const std::vector<std::uint16_t> square{0x3C00, 0x4000, 0xB800, 0x0001};
  const Eigen::Matrix2f values{{1, 2}, {-0.5F, 0x1p-24F}};
  const std::string torch = make_foreign_file({{"10.weight", {1, 2}, {0x3C00, 0x3C00}},
                                               {"2.weight", {2, 2}, square},
                                               {"2.bias", {2}, {0, 0x4000}}});
  const Network<float> net = load_bytes(torch);
  CHECK(net.weights(0) == values);
  CHECK(net.biases(0) == Eigen::Vector2f(0, 2));
  const Network<float> keras = load_bytes(make_foreign_file({{"dense/kernel", {2, 2}, square}}));
  CHECK(keras.weights(0) == values.transpose());
  const Network<float> bfloat =
      load_bytes(make_foreign_file({{"weight", {1, 1}, {0xC020}}}, "BF16"));
  CHECK(bfloat.weights(0)(0, 0) == -2.5F);

  CHECK_THROWS_ERROR("does not name its activations", load_bytes(torch, {}));
  const std::string unordered = make_foreign_file(
      {{"hidden.weight", {2, 2}, {0, 0, 0, 0}}, {"input.weight", {2, 2}, square}});
  CHECK_THROWS_ERROR("list them in execution order in .layers", load_bytes(unordered));
  const Network<float> ordered =
      load_bytes(unordered, {.activations = {Relu{}, Tanh{}}, .layers = {"input", "hidden"}});
  CHECK(ordered.weights(0) == values);
  CHECK_THROWS_ERROR(
      "'1.weight' [2] belongs to a normalization",
      load_bytes(make_foreign_file({{"0.weight", {2, 2}, square}, {"1.weight", {2}, {0, 0}}})));
  CHECK_THROWS_ERROR(
      "no layer uses 'step' [1]",
      load_bytes(make_foreign_file({{"0.weight", {2, 2}, square}, {"step", {1}, {0}}})));
  CHECK_THROWS_ERROR("but not both",
                     load_bytes(torch, {.hidden = Relu{}, .activations = {Relu{}, Relu{}}}));
  CHECK_THROWS_ERROR("leave out .layers", load_bytes(serialize(net), {.layers = {"0"}}));
  CHECK_THROWS_ERROR("must be finite",
                     load_bytes(make_foreign_file({{"weight", {1, 1}, {0x7C00}}})));
}

TEST_CASE("Numbered names order the layers of a file that records no order", "[model_io]") {
  // The weights of the layers are 0.5, 1, 2, ... in the order of `names`.
  const auto load_scalar_chain = [](const std::vector<std::string>& names) {
    std::vector<StoredTensor> tensors;
    for (const std::string& name : names)
      tensors.push_back(
          {name, {1, 1}, {static_cast<std::uint16_t>(0x3800 + 0x400 * tensors.size())}});
    const std::string bytes = make_foreign_file(tensors);
    return load<float>(std::span(bytes), {.hidden = Relu{}, .output = Relu{}});
  };
  using Names = std::vector<std::string>;
  for (const Names& names :
       {Names{"dense/kernel:0", "dense_1/kernel:0", "dense_2/kernel:0", "dense_10/kernel:0"},
        Names{"net.0.linear.weight", "net.1.linear.weight", "net.2.weight"},
        Names{"block1.0.weight", "block1.2.weight", "block2.0.weight", "block2.2.weight"}}) {
    const Network<float> net = load_scalar_chain(names);
    for (Index l = 0; l < std::ssize(names); ++l)
      CHECK(net.weights(l)(0, 0) == std::ldexp(0.5F, static_cast<int>(l)));
  }
  CHECK_THROWS_ERROR("do not determine their order",
                     load_scalar_chain({"fc1.weight", "fc2.weight", "fc.weight"}));
}

TEST_CASE("The search for the layer order is bounded", "[model_io]") {
  // Two towers of 40 layers have C(80, 40) interleavings, and none is followed by both heads.
  std::vector<StoredTensor> tensors;
  for (const std::string tower : {"actor", "critic"}) {
    for (int i = 0; i < 40; ++i)
      tensors.push_back({tower + std::to_string(i) + ".weight", {1, 1}, {0}});
    tensors.push_back({tower + "_head.weight", {2, 1}, {0, 0}});
  }
  const std::string bytes = make_foreign_file(tensors);
  CHECK_THROWS_ERROR("in .layers",
                     load<float>(std::span(bytes), {.hidden = Relu{}, .output = Relu{}}));
}

TEST_CASE("Real safetensors models load, and a data set in that format is rejected", "[model_io]") {
  if (test::get_test_data_directory().empty()) {
    test::skip("FFWD_TEST_DATA is not set");
    return;
  }
  const auto directory = test::get_test_data_directory() / "safetensors";
  const auto net = load<float>(directory / "dfdx_mnist_mlp.safetensors",
                               {.hidden = Relu{}, .output = Softmax{}});
  CHECK(accuracy(net, load_mnist<float>(test::get_test_data_directory() / "mnist").test) > 0.9);
  CHECK_THROWS_ERROR("not a network", load<float>(directory / "not_a_model_mnist14.safetensors"));
}

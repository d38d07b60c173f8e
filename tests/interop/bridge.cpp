// Exposes the library to test scripts.
//
//   ffwd-bridge make DIR      writes models with each activation, layer and scalar, in each format
//   ffwd-bridge run MODEL     prints the outputs for the inputs that it reads, a sample on a line
//   ffwd-bridge jacobian MODEL  prints their Jacobians, an output on a line
//   ffwd-bridge tune MODEL    trains toward altered outputs, and prints final cost / initial cost
//   ffwd-bridge regress MODEL  the same under the quadratic cost, in place of the default
//   ffwd-bridge fill WEIGHTS OUT [ARGUMENT...]  calls load_weights on a ReLU chain with the layer
//       sizes that it reads, and saves it. An argument is the name of a layer, --batch-norm for one
//       on the inputs, --ignore=NAME, or --input-scaling= or --target-scaling=MEAN,DEVIATION
#include <ffwd/c_export.hpp>
#include <ffwd/io/model_io.hpp>
#include <ffwd/onnx.hpp>
#include <iomanip>
#include <iostream>
#include <iterator>

#include "support/activations.hpp"
#include "support/exported_graphs.hpp"
#include "support/layered.hpp"

template <class S>
ffwd::Scaling<S> make_scaling(int size) {
  return {ffwd::Vector<S>::LinSpaced(size, -1, 2), ffwd::Vector<S>::LinSpaced(size, 2, 3)};
}

template <class S>
void save_all(ffwd::Network<S> net, const std::string& stem) {
  net.class_names = {"plain", "\"*/ ?\?/\n#error\\", "%s@$~", "na\xC3\xAFve"};
  net.notes = {{"*/", "\n#error"}};
  save(net, stem + ".safetensors");
  save_onnx(net, stem + ".onnx");
  save_c(net, stem + ".h", "model", {.jacobian = true});
}

// The outputs are those that c_functions.c expects, and then a parameter, since a network needs
// one.
template <class S>
ffwd::Network<S> make_elementary_functions() {
  return ffwd::Network<S>(1, [](const ffwd::Node<S>& x) {
    return ffwd::concatenate({elementwise([](auto z) { return ffwd::exp(z); }, x),
                              elementwise([](auto z) { return ffwd::expm1(z); }, x),
                              elementwise([](auto z) { return ffwd::log(z); }, x),
                              elementwise([](auto z) { return ffwd::log1p(z); }, x),
                              elementwise([](auto z) { return ffwd::tanh(z); }, x),
                              elementwise([](auto z) { return ffwd::erfc(z); }, x),
                              x | ffwd::Sigmoid{}, x.add_parameter("unused", 1)});
  });
}

template <class S>
void write_models(const std::filesystem::path& directory, const std::string& scalar) {
  for (const ffwd::Activation<S>& activation : test::make_built_in_activations<S>()) {
    if (sizeof(S) == 4 && activation.is_elementwise() &&
        !activation.template is<ffwd::Identity>()) {
      ffwd::Network<S> single_unit(1, {{1, activation}});
      single_unit.weights(0).setOnes();
      save_c(single_unit, (directory / activation.name()).string() + ".bare.h", "model");
    }
    for (const bool scaled : {false, true}) {
      const bool is_softmax = activation.name().ends_with("softmax");
      ffwd::Network<S> net(3, {{9, is_softmax ? ffwd::Tanh{} : activation}, {4, activation}});
      net.biases(0).setLinSpaced(-1, 1);
      if (scaled)
        set_scaling(
            net, make_scaling<S>(3),
            activation.range().is_bounded() ? std::nullopt : std::optional(make_scaling<S>(4)));
      save_all(net, (directory / activation.name()).string() + (scaled ? ".scaled." : ".plain.") +
                        scalar);
    }
  }
  for (int architecture_index = 0; architecture_index < test::layered_network_count;
       ++architecture_index) {
    ffwd::Network<S> net = test::make_layered_network<S>(architecture_index);
    if (architecture_index % 2 == 0) set_scaling(net, make_scaling<S>(3));
    save_all(net, (directory / "layered").string() + std::to_string(architecture_index) +
                      ".layered." + scalar);
  }
  for (int index = 0; index < test::exported_graph_count; ++index)
    save_all(test::make_exported_graph<S>(index),
             (directory / "layered_graph").string() + std::to_string(index) + ".layered." + scalar);
  save_all(test::make_embedding_graph<S>(), (directory / "embedding.indices.").string() + scalar);
  save_c(make_elementary_functions<S>(), directory / ("functions." + scalar + ".h"), "model");
}

void run_command(std::string_view command, const std::string& path) {
  auto net = path.ends_with(".onnx") ? ffwd::load_onnx<double>(path) : ffwd::load<double>(path);
  const std::vector<double> inputs(std::istream_iterator<double>(std::cin), {});
  const ffwd::Matrix<double> x = ffwd::samples(inputs, net.input_size());
  std::cout << std::setprecision(17);
  if (command == "run") {
    std::cout << net.feedforward(x).transpose() << '\n';
  } else if (command == "jacobian") {
    for (ffwd::Index i = 0; i < x.cols(); ++i) std::cout << net.jacobian(x.col(i)) << '\n';
  } else {
    const ffwd::Matrix<double> y = net.feedforward(x);
    const ffwd::Dataset<double> data{x, 0.7 * y + 0.3 * y.rowwise().reverse()};
    const double initial_cost = (y - data.targets).squaredNorm();
    ffwd::TrainOptions<double> options{.epochs = 200, .optimizer = ffwd::Adam{.rate = 3e-4}};
    if (command == "regress") options.cost = ffwd::Quadratic{};
    train(net, data, options);
    std::cout << (net.feedforward(x) - data.targets).squaredNorm() / initial_cost << '\n';
  }
}

void fill_chain(const std::string& weights_path, const std::string& output_path,
                const std::vector<std::string>& arguments) {
  std::vector<ffwd::Layer<double>> layers;
  ffwd::WeightOptions options;
  for (const std::string& argument : arguments) {
    const std::string value = argument.substr(argument.find('=') + 1);
    const ffwd::ScalingNames names{value.substr(0, value.find(',')),
                                   value.substr(value.find(',') + 1)};
    if (argument == "--batch-norm")
      layers.emplace_back(ffwd::BatchNorm{});
    else if (argument.starts_with("--input-scaling="))
      options.input_scaling = names;
    else if (argument.starts_with("--target-scaling="))
      options.target_scaling = names;
    else
      (argument.starts_with("--ignore=") ? options.ignore : options.layers).push_back(value);
  }
  const std::vector<ffwd::Index> sizes(std::istream_iterator<ffwd::Index>(std::cin), {});
  for (std::size_t i = 1; i + 1 < sizes.size(); ++i) layers.emplace_back(sizes[i], ffwd::Relu{});
  layers.emplace_back(ffwd::Dense{sizes.back()});
  ffwd::Network<double> net(sizes.front(), layers);
  load_weights(net, weights_path, options);
  save(net, output_path);
}

int main(int argc, char** argv) try {
  if (argc >= 4 && std::string_view(argv[1]) == "fill") {
    fill_chain(argv[2], argv[3], {argv + 4, argv + argc});
    return 0;
  }
  if (argc != 3)
    throw ffwd::Error(
        "usage: ffwd-bridge make DIR | run|jacobian|tune|regress MODEL | fill WEIGHTS OUT "
        "[ARGUMENT...]");
  if (std::string_view(argv[1]) == "make") {
    write_models<float>(argv[2], "float");
    write_models<double>(argv[2], "double");
    const ffwd::Network<float> norm(256, {ffwd::LayerNorm{}, ffwd::Dense{12}});
    save(norm, std::string(argv[2]) + "/norm.weights");
    save_c(norm, std::string(argv[2]) + "/norm.h", "model");
    save(ffwd::Network<float>(100, {{128, ffwd::Relu{}}, {96, ffwd::Tanh{}}}),
         std::string(argv[2]) + "/wide.weights");
  } else {
    run_command(argv[1], argv[2]);
  }
} catch (const ffwd::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

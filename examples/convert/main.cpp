// ffwd-convert: converts a model between formats, or describes it.
#include <ffwd/io/model_io.hpp>
#include <ffwd/onnx.hpp>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include <ffwd/ffwd.hpp>
#include "common/model_files.hpp"
#include "common/program.hpp"
#include "convert/describe.hpp"
#include "convert/table_models.hpp"

namespace {

using ffwd::detail::to_printable;

struct Flags {
  std::string in;
  std::string out;
  std::vector<std::string> activations;
  std::vector<std::string> layers;
  std::string input_scaling;
  std::string target_scaling;
  std::vector<std::string> ignore;
  std::string layout;
  std::vector<std::string> outputs;
  std::string name;
  std::string weights;
  bool jacobian = false;
};

// Returns the built-in activation `name`, with its default parameters.
template <class S>
ffwd::Activation<S> find_activation(const std::string& name) {
  std::vector<ffwd::Activation<S>> activations;
  std::apply([&](auto... policies) { activations = {policies...}; },
             ffwd::detail::BuiltInActivations{});
  std::string names;
  for (const auto& activation : activations) {
    if (activation.name() == ffwd::detail::to_lowercase(name)) return activation;
    names += " " + std::string(activation.name());
  }
  throw ffwd::Error("--activations has '" + to_printable(name) + "'; expected one of" + names);
}

// Parses "MEAN,DEVIATION", the value of `flag`.
ffwd::ScalingNames parse_scaling_names(const std::string& value, const std::string& flag) {
  if (value.empty()) return {};
  if (std::ranges::count(value, ',') != 1)
    throw ffwd::Error(flag + " is '" + to_printable(value) + "'; expected MEAN,DEVIATION");
  return {value.substr(0, value.find(',')), value.substr(value.find(',') + 1)};
}

// Rewrites the C++ options that an error message recommends as flags. `command` is the command
// line, quoted for a shell.
std::string translate_options(std::string message, std::string command) {
  const std::pair<std::string_view, std::string_view> translations[] = {
      {" .layers", " --layers"},
      {" .input_scaling", " --input-scaling"},
      {" .target_scaling", " --target-scaling"},
      {" .ignore", " --ignore"},
      {" .layout = MatrixLayout::OutputsByInputs", " --layout outputs-by-inputs"},
      {" .layout = MatrixLayout::InputsByOutputs", " --layout inputs-by-outputs"},
      {" .layout", " --layout"},
      {" .activations", " --activations"},
      {"in .outputs", "with --output"},
      {"link ffwd::zip", "build this program with libzip"}};
  for (const auto& [option, flag] : translations) {
    if (message.contains(option)) message.replace(message.rfind(option), option.size(), flag);
  }
  const std::string_view example = "{.hidden = ffwd::Relu{}, .output = ffwd::Identity{}}";
  if (!message.ends_with(example)) return message;
  const std::string_view count_prefix = "For its ";
  const int layer_count =
      std::stoi(message.substr(message.rfind(count_prefix) + count_prefix.size()));
  command += " --activations ";
  for (int i = 1; i < layer_count; ++i) command += "relu,";
  return message.replace(message.size() - example.size(), example.size(), command + "identity");
}

template <class S>
void write_output(const ffwd::detail::ImportedNetwork<S>& imported, const Flags& flags) {
  const ffwd::Network<S>& net = imported.network;
  if (!imported.skipped_tensors.empty())
    std::cout << "Not used: " << imported.skipped_tensors << '\n';
  if (flags.out.empty()) return example::print_network(net, imported.source_names, std::cout);
  if constexpr (std::same_as<S, float>) {
    if (example::get_format(flags.out) != example::Format::safetensors &&
        example::requires_double(net)) {
      std::cout
          << "The export is in double precision, since a float cannot represent its columns.\n";
      std::stringstream bytes;
      ffwd::save(net, bytes);
      ffwd::Network<double> double_net = ffwd::load<double>(bytes);
      example::fold_target_origins(double_net);
      return write_output<double>({std::move(double_net)}, flags);
    }
  }
  if (example::get_format(flags.out) != example::Format::c)
    return example::save_model(net, flags.out);
  ffwd::save_c(net, flags.out, flags.name,
               {flags.weights == "int8"   ? ffwd::CWeights::Int8
                : flags.weights == "half" ? ffwd::CWeights::Half
                                          : ffwd::CWeights::Full,
                flags.jacobian});
}

// Calls `read` with a double if `is_double_precision` is true and otherwise with a float, and
// writes the result.
template <class Read>
void convert(bool is_double_precision, const Flags& flags, const Read& read) {
  const std::string context = ffwd::detail::get_load_context(flags.in);
  if (is_double_precision)
    write_output(ffwd::detail::with_error_context(context, [&] { return read(0.0); }), flags);
  else
    write_output(ffwd::detail::with_error_context(context, [&] { return read(0.0F); }), flags);
}

void convert_onnx(const Flags& flags) {
  using namespace ffwd::detail;
  const std::string bytes = with_error_context(get_load_context(flags.in), [&] {
    return InputFile(flags.in).read_all(onnx::max_file_bytes);
  });
  onnx::File file = with_error_context(get_load_context(flags.in), [&] {
    return onnx::File(bytes, onnx::get_data_directory(flags.in));
  });
  const auto is_double = [](const auto& entry) { return entry.second.type == Dtype::f64; };
  convert(std::ranges::any_of(file.initializers, is_double), flags, [&]<class S>(S) {
    return ImportedNetwork<S>{onnx::read_model<S>(std::move(file), {flags.outputs})};
  });
}

void convert_weights(const Flags& flags) {
  using namespace ffwd::detail;
#if defined(FFWD_ZIP)
  const ReadZip zip = read_zip;
#else
  const ReadZip zip = reject_zip;
#endif
  WeightsFile file = with_error_context(get_load_context(flags.in),
                                        [&] { return WeightsFile(InputFile(flags.in), zip); });
  const bool is_foreign = file.native() == nullptr;
  const auto is_double = [](const NamedTensor& tensor) {
    return tensor.type == Dtype::f64 && !tensor.is_auxiliary();
  };
  convert(std::ranges::any_of(file.tensors().tensors, is_double), flags, [&]<class S>(S) {
    ffwd::LoadOptions<S> options{
        .layers = flags.layers,
        .input_scaling = parse_scaling_names(flags.input_scaling, "--input-scaling"),
        .target_scaling = parse_scaling_names(flags.target_scaling, "--target-scaling"),
        .ignore = flags.ignore,
        .layout = flags.layout.empty()                  ? ffwd::MatrixLayout::Auto
                  : flags.layout == "inputs-by-outputs" ? ffwd::MatrixLayout::InputsByOutputs
                                                        : ffwd::MatrixLayout::OutputsByInputs};
    for (const std::string& name : flags.activations)
      options.activations.push_back(find_activation<S>(name));
    return read_network<S>(std::move(file), options);
  });
  if (is_foreign)
    std::cout << "A plain chain is assumed: the file does not record skips or norms.\n";
}

void check_flags(const Flags& flags) {
  example::check_loadable(flags.in);
  const bool is_onnx = example::get_format(flags.in) == example::Format::onnx;
  for (const auto& [flag, is_set] : {std::pair("--activations", !flags.activations.empty()),
                                     {"--layers", !flags.layers.empty()},
                                     {"--input-scaling", !flags.input_scaling.empty()},
                                     {"--target-scaling", !flags.target_scaling.empty()},
                                     {"--ignore", !flags.ignore.empty()},
                                     {"--layout", !flags.layout.empty()}}) {
    if (is_onnx && is_set)
      throw ffwd::Error(std::string("an ONNX file describes its network; leave out ") + flag);
  }
  if (!is_onnx && !flags.outputs.empty()) throw ffwd::Error("--output is for an ONNX file");
  if (example::get_format(flags.out) != example::Format::c &&
      (flags.jacobian || !flags.weights.empty() || !flags.name.empty()))
    throw ffwd::Error("--name, --weights and --jacobian are for a C file; end OUT in .h");
  if (flags.out.empty()) return;
  if (!example::find_format(flags.out))
    throw ffwd::Error("cannot tell the format of " + flags.out +
                      "; end it in .safetensors, .onnx or .h");
  example::check_distinct(flags.in, flags.out);
  ffwd::detail::check_writable(flags.out);
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  CLI::App app("Converts a model by file extension, or describes it.", "ffwd-convert");
  app.footer(
      "Examples:\n  ffwd-convert model.safetensors model.h\n"
      "  ffwd-convert weights.pth model.onnx --activations relu,relu,identity");
  app.add_option("IN", flags.in, "A .safetensors, .onnx, .pth, .pt, .npz or .zip file")->required();
  app.add_option("OUT", flags.out,
                 "A .safetensors, .onnx or .h (C) file; without it, IN is described");
  const auto add_list = [&](const char* name, std::vector<std::string>& list, const char* help) {
    app.add_option(name, list, help)->delimiter(',')->allow_extra_args(false);
  };
  add_list("--activations", flags.activations,
           "For weights that ffwd did not save: one for each layer");
  add_list("--layers", flags.layers, "For such weights: the layers to load, in execution order");
  app.add_option("--input-scaling", flags.input_scaling,
                 "For such weights: the tensors that standardize the inputs")
      ->type_name("MEAN,DEVIATION");
  app.add_option("--target-scaling", flags.target_scaling,
                 "For such weights: the tensors that standardized the targets")
      ->type_name("MEAN,DEVIATION");
  add_list("--ignore", flags.ignore, "For such weights: tensors that do not affect the outputs");
  app.add_option("--layout", flags.layout, "For such weights: the axis order of the matrices")
      ->check(CLI::IsMember({"outputs-by-inputs", "inputs-by-outputs"}));
  add_list("--output", flags.outputs, "For an ONNX file: the outputs to keep");
  app.add_option("--name", flags.name, "The prefix of the identifiers in a C file");
  app.add_option("--weights", flags.weights, "How a C file stores the weights")
      ->transform(CLI::IsMember({"full", "half", "int8"}, CLI::ignore_case));
  app.add_flag("--jacobian", flags.jacobian, "Adds the Jacobian to a C file");
  return example::run(app, argc, argv, [&] {
    check_flags(flags);
    try {
      example::get_format(flags.in) == example::Format::onnx ? convert_onnx(flags)
                                                             : convert_weights(flags);
    } catch (const ffwd::Error& error) {
      std::string command = "ffwd-convert";
      for (int i = 1; i < argc; ++i) command += " " + example::quote_for_shell(argv[i]);
      throw ffwd::Error(translate_options(error.what(), command));
    }
  });
}

// Saves and loads networks as safetensors files, and imports weights from other frameworks. Needs
// nlohmann/json.
#pragma once

#include <filesystem>
#include <istream>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "ffwd/core/system/atomic_file.hpp"
#include "ffwd/io/weights/import.hpp"
#include "ffwd/io/weights/weights_file.hpp"

// The target ffwd::zip defines FFWD_ZIP. The inline namespace avoids an ODR violation if only some
// of a program's source files define it.
#if defined(FFWD_ZIP)
#include "ffwd/io/zip/weights.hpp"
#define FFWD_LOADERS with_zip
#define FFWD_READ_ZIP detail::read_zip
#else
#define FFWD_LOADERS without_zip
#define FFWD_READ_ZIP detail::reject_zip
#endif

namespace ffwd {

/// Options of `load`. A file from another program does not record its activations, so it needs
/// `hidden` and `output`, or `activations`. The fields that `WeightOptions` has too are described
/// there, and apply only to such files.
template <Storable S>
struct LoadOptions {
  std::optional<Activation<S>> hidden{};     ///< The activation of every layer but the last.
  std::optional<Activation<S>> output{};     ///< The activation of the last layer.
  std::vector<Activation<S>> activations{};  ///< One activation per layer.
  std::vector<std::string> layers{};         ///< See `WeightOptions::layers`.
  std::vector<Activation<S>> own{};   ///< User-defined activations that an ffwd file refers to.
  ScalingNames input_scaling{};       ///< See `WeightOptions::input_scaling`.
  ScalingNames target_scaling{};      ///< See `WeightOptions::target_scaling`.
  std::vector<std::string> ignore{};  ///< See `WeightOptions::ignore`.
  MatrixLayout layout = MatrixLayout::Auto;  ///< See `WeightOptions::layout`.
  std::vector<Layer<S>> own_layers{};        ///< User-defined layers that an ffwd file refers to.
};

/// The type of a user-defined activation or layer, which `load` can construct.
template <class T>
concept Loadable = (ActivationPolicy<T> || CustomLayer<T>) && std::default_initializable<T>;

namespace detail {

template <class S>
List<Activation<S>> get_activations(const LoadOptions<S>& options, Index layer_count) {
  if (!options.activations.empty()) {
    if (std::ssize(options.activations) != layer_count)
      throw_error({".activations has ", options.activations.size(), " entries; expected ",
                   layer_count, ", one per layer"});
    return {options.activations.begin(), options.activations.end()};
  }
  if (!options.output || (layer_count > 1 && !options.hidden))
    throw_error({".hidden or .output is missing; pass both, or .activations"});
  List<Activation<S>> activations(static_cast<std::size_t>(layer_count - 1),
                                  options.hidden.value_or(*options.output));
  activations.push_back(*options.output);
  return activations;
}

template <class S>
ImportedNetwork<S> read_foreign_network(const NamedTensors& file, const LoadOptions<S>& options) {
  const WeightOptions weight_options{options.layers, options.input_scaling, options.target_scaling,
                                     options.ignore, options.layout};
  return import_chain<S>(file, weight_options, [&](const List<ForeignLayer>& layers) {
    if (options.activations.empty() && (!options.output || (layers.count() > 1 && !options.hidden)))
      throw_error({"it was not saved by ffwd, so it does not name its activations. Its layers are ",
                   format_layers(layers), ". For its ", layers.count(),
                   " layers, pass the activations used in training, as in {.hidden = ffwd::Relu{}, "
                   ".output = ffwd::Identity{}}"});
    return get_activations(options, layers.count());
  });
}

template <class S, class... Custom>
Network<S> read_native_network(Safetensors& file, const LoadOptions<S>& options) {
  for (const auto& [option, is_set] : {std::pair(".layers", !options.layers.empty()),
                                       {".input_scaling", !options.input_scaling.empty()},
                                       {".target_scaling", !options.target_scaling.empty()},
                                       {".ignore", !options.ignore.empty()},
                                       {".layout", options.layout != MatrixLayout::Auto}}) {
    if (is_set)
      throw_error({"it was saved by ffwd, so it describes its network; leave out ", option});
  }
  const auto find_custom = [&](const std::string& name, const std::vector<double>& parameters) {
    std::vector<Activation<S>> matches;
    visit_named<Custom...>(name, parameters, [&]<class T>(const T& policy) {
      if constexpr (!CustomLayer<T>) matches.emplace_back(policy);
    });
    for (const Activation<S>& activation : options.own) {
      if (activation.name() == name) matches.push_back(activation);
    }
    return matches;
  };
  const auto find_custom_ops = [&](const LayerRecord<S>& record) {
    List<OpPointer<S>> ops;
    const auto add = [&](const Layer<S>& layer) {
      for (const LayerSpec<S>& spec : layer.specs()) ops.push_back(spec.ops[0]);
    };
    visit_named<Custom...>(record.label, record.settings, add, "layer");
    std::ranges::for_each(options.own_layers, add);
    return ops;
  };
  Network<S> net = read_native<S>(file, find_custom, find_custom_ops);
  if (options.hidden || options.output || !options.activations.empty()) {
    const List<Activation<S>> requested = get_activations(options, net.depth());
    for (Index l = 0; l < net.depth(); ++l) {
      if (requested[l].name() != net.activation(l).name() ||
          requested[l].parameters() != net.activation(l).parameters()) {
        throw_error({"its layer ", l, " has the activation ", net.activation(l).name(),
                     ", which differs from the requested ", requested[l].name(),
                     " or its parameters; leave out .hidden, .output and .activations"});
      }
    }
  }
  if (file.metadata.contains("ffwd.trainer"))
    std::erase_if(file.tensors,
                  [](const auto& tensor) { return tensor.first.starts_with("trainer."); });
  file.check_all_extracted();
  return net;
}

template <class S, class... Custom>
ImportedNetwork<S> read_network(WeightsFile&& file, const LoadOptions<S>& options) {
  const FpTrapGuard<S> fp_trap_guard;
  if (!options.activations.empty() && (options.hidden || options.output))
    throw_error({"pass .hidden and .output, or .activations, but not both"});
  if (file.native() == nullptr) return read_foreign_network(file.tensors(), options);
  return {read_native_network<S, Custom...>(*file.native(), options)};
}

}  // namespace detail

/// Writes `net` to `out` as a safetensors file. Throws an `Error` if a parameter is not finite or
/// the stream fails.
template <Storable S>
void save(const Network<S>& net, std::ostream& out) {
  detail::make_native_writer(net).write(out);
  if (!out.flush()) detail::throw_error({"cannot write the network to the stream"});
}

/// Writes `net` to `path` as a safetensors file. The write is atomic: a crash or a full disk leaves
/// the previous file intact.
template <Storable S>
void save(const Network<S>& net, const std::filesystem::path& path) {
  detail::write_atomically(path,
                           [&](std::ostream& out) { detail::make_native_writer(net).write(out); });
}

inline namespace FFWD_LOADERS {

/// Loads a network from a file that ffwd saved in either scalar type, or imports a plain chain from
/// a safetensors, `torch.save` or `.npz` file. `Custom` lists the types of user-defined
/// activations and layers. Throws an `Error` if the file is invalid or ambiguous.
template <Storable S, Loadable... Custom>
Network<S> load(const std::filesystem::path& path, const LoadOptions<S>& options = {}) {
  return detail::with_error_context(detail::get_load_context(path), [&] {
    return detail::read_network<S, Custom...>({detail::InputFile(path), FFWD_READ_ZIP}, options)
        .network;
  });
}

/// Loads a network from `in`. After a safetensors file, the stream is positioned just past it.
template <Storable S, Loadable... Custom>
Network<S> load(std::istream& in, const LoadOptions<S>& options = {}) {
  return detail::with_error_context("cannot load the stream", [&] {
    return detail::read_network<S, Custom...>({in, FFWD_READ_ZIP}, options).network;
  });
}

/// Loads a network from a file's contents in memory.
template <Storable S, Loadable... Custom>
Network<S> load(const Bytes auto& bytes, const LoadOptions<S>& options = {}) {
  return detail::with_error_context("cannot load the bytes", [&] {
    return detail::read_network<S, Custom...>({detail::as_string_view(bytes), FFWD_READ_ZIP},
                                              options)
        .network;
  });
}

/// Replaces the parameters of `net` with those in the file at `path`. Layers are matched by shape
/// and order, and none may be left over on either side. After an `Error`, `net` is unchanged.
template <Storable S>
void load_weights(Network<S>& net, const std::filesystem::path& path,
                  const WeightOptions& options = {}) {
  detail::with_error_context(detail::get_load_context(path), [&] {
    const detail::FpTrapGuard<S> fp_trap_guard;
    detail::WeightsFile file(detail::InputFile(path), FFWD_READ_ZIP);
    WeightOptions resolved_options = options;
    if (file.native() != nullptr) file.prepare_native_import(resolved_options);
    detail::import_weights(net, file.tensors(), resolved_options);
  });
}

}  // namespace FFWD_LOADERS

}  // namespace ffwd

#undef FFWD_LOADERS
#undef FFWD_READ_ZIP

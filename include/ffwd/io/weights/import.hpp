// Builds or fills a network from a file that holds only weights. In this directory, only it and
// destinations.hpp depend on the network's internals.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "ffwd/io/weights/destinations.hpp"
#include "ffwd/io/weights/matrix_layout.hpp"
#include "ffwd/io/weights/selection.hpp"
#include "ffwd/network/scaling.hpp"

namespace ffwd::detail {

template <class S>
struct ImportedNetwork {
  Network<S> network;
  List<std::string> source_names{};  // of each layer in the file; empty for ffwd's own files
  std::string skipped_tensors{};     // from format_tensors()
};

// Returns the layers with their layouts, in execution order.
inline List<ForeignLayer> resolve_layers(List<ForeignLayer> layers, const NamedTensors& file,
                                         MatrixLayout layout, const OrderTarget& target) {
  if (layers.count() > max_layer_count)
    throw_error({"it has ", layers.count(), " layers; the limit is ", max_layer_count});
  const List<LayerSequence> sequences =
      NumberedSequences(layers, file.is_ordered()).get_ordering_sequences();
  layers = resolve_layouts(std::move(layers), layout, target, sequences);
  std::map<LayerSignature, List<ForeignLayer>> unmatched;
  for (const ForeignLayer& layer : layers) {
    const Index output_size = layer.get_signature().output_size;
    for (const NamedTensor* tensor : layer.tensors) {
      if (tensor != &layer.weight() && !tensor->is_vector_of(output_size))
        throw_error({"tensor ", format_tensor(*tensor), " has the wrong shape; expected [",
                     output_size, "], the output size of ", format_tensor(layer.weight())});
    }
    unmatched[layer.get_signature()].push_back(layer);
  }
  if (const auto* const expected = std::get_if<List<LayerSignature>>(&target)) {
    for (const auto& [signature, matches] : unmatched) {
      if (const Index count = std::ranges::count(*expected, signature); count < matches.count())
        throw_error({"the network has a destination for ", count, " of the layers ",
                     format_layers(matches),
                     signature.kind == ForeignKind::batch_norm ? " (batch normalization)" : "",
                     "; describe the missing layers, or list the layers to load in .layers"});
    }
    for (const LayerSignature& signature : *expected) {
      const Index count = std::ranges::count(*expected, signature);
      if (count > unmatched[signature].count())
        throw_error({"the network has ", count,
                     signature.kind == ForeignKind::dense        ? " dense"
                     : signature.kind == ForeignKind::batch_norm ? " BatchNorm"
                                                                 : "",
                     " layers with ", signature.input_size, " inputs and ", signature.output_size,
                     " outputs, but the file has weights for ", unmatched[signature].count(),
                     "; its layers are ", format_layers(layers)});
    }
  }
  return sort_layers(layers, target, sequences);
}

// Reads the scaling of `size` features that `names`, the value of `option`, refers to.
template <class S>
std::optional<Scaling<S>> read_scaling(const NamedTensors& file, const ScalingNames& names,
                                       Index size, std::string_view option) {
  if (names.empty()) return std::nullopt;
  const auto read_values = [&](const std::string& name, Vector<S>& values) {
    if (name.empty()) return;
    const auto tensor = std::ranges::find(file.tensors, name, &NamedTensor::name);
    if (tensor == file.tensors.end())
      throw_error({"'", to_printable(name), "' in ", option, " matches no tensor; it holds ",
                   format_list(file.tensors, format_tensor)});
    const bool is_scalar = count_elements(tensor->shape) == 1;
    if (tensor->type == Dtype::other || !(is_scalar || tensor->is_vector_of(size)))
      throw_error({"tensor ", format_tensor(*tensor), " in ", option, " is not a vector of 1 or ",
                   size, " numbers"});
    for (Index i = 0; i < size; ++i) tensor->read(is_scalar ? 0 : i, 1, &values[i]);
  };
  Scaling<S> scaling{Vector<S>::Zero(size), Vector<S>::Ones(size)};
  read_values(names.mean, scaling.mean);
  read_values(names.deviation, scaling.deviation);
  return scaling;
}

// Replaces the scalings that `options` names, and keeps the others.
template <class S>
void apply_scalings(Network<S>& net, const NamedTensors& file, const WeightOptions& options) {
  const auto inputs =
      read_scaling<S>(file, options.input_scaling, net.input_size(), ".input_scaling");
  const auto targets =
      read_scaling<S>(file, options.target_scaling, net.output_size(), ".target_scaling");
  if (inputs || targets)
    set_scaling(net, inputs ? inputs : input_scaling(net), targets ? targets : target_scaling(net));
}

// Copies the tensors of `source` into `layer`. A missing bias becomes 0, and a missing gain 1.
template <class S>
void fill_layer(const ForeignLayer& source, const LayerInfo<S>& layer, Model<S>& model) {
  List<const NamedTensor*> unused = source.tensors;
  const TensorRoles names = get_parameter_names(source.kind);
  for (const Index parameter : model.graph->get_first_node(layer).parameters) {
    const ParameterInfo& info = model.layout().tensors[parameter];
    const auto name = std::ranges::find(names, info.name.substr(info.name.find('.') + 1));
    const NamedTensor* const tensor = source.parameters.data()[name - names.begin()];
    const Block<S> values = model.parameters[info];
    const bool is_transposed = info.is_matrix && source.layout == MatrixLayout::OutputsByInputs;
    if (info.is_table && !is_transposed)
      throw_error({"layer ", layer.index, " is an Embedding, but tensor ", format_tensor(*tensor),
                   " has the layout InputsByOutputs; expected a table as PyTorch stores it"});
    if (tensor == nullptr)
      std::fill_n(values.data, values.cols, *name == "weight" ? 1 : 0);
    else
      tensor->read(values, is_transposed && !info.is_table);
    if (*name == "running_var" && !is_within(model.isa, values, {.low = 0}))
      throw_error({"tensor ", format_tensor(*tensor), " holds a negative or non-finite variance"});
    std::erase(unused, tensor);
  }
  if (!unused.empty())
    throw_error({"layer ", layer.index, " is a ", layer.op().name(),
                 " layer, which cannot use tensor ", format_tensor(*unused[0])});
}

// Loads the file as a plain chain. get_activations(layers) returns one activation per layer.
template <class S, class GetActivations>
ImportedNetwork<S> import_chain(const NamedTensors& file, const WeightOptions& options,
                                const GetActivations& get_activations) {
  const LayerSelection selection(file, options);
  for (const ForeignLayer& layer : selection.layers()) {
    if (layer.kind == ForeignKind::batch_norm)
      throw_error(
          {"layer '", to_printable(layer.name),
           "' is a batch normalization, and the file does not record its position; describe "
           "the network to load_weights(), or export the model to ONNX"});
    if (layer.kind != ForeignKind::dense)
      throw_error(
          {"tensor ", format_tensor(layer.weight()),
           " belongs to a normalization or an activation, and the file does not record how that "
           "is applied; describe the network to load_weights(), or export the model to ONNX"});
  }
  const List<ForeignLayer> layers =
      resolve_layers(selection.layers(), file, options.layout, PlainChain{});
  List<Index> sizes{layers[0].get_signature().input_size};
  for (const ForeignLayer& layer : layers) sizes.push_back(layer.get_signature().output_size);
  selection.check_skipped_tensors(sizes.front(), sizes.back());

  Model<S> model = Model<S>::chain(sizes, get_activations(layers));
  for (const LayerInfo<S>& layer : model.layers()) fill_layer(layers[layer.index], layer, model);
  check_finite_weights(model);
  ImportedNetwork<S> imported{Access::network(std::move(model))};
  apply_scalings(imported.network, file, options);
  for (const ForeignLayer& layer : layers) imported.source_names.push_back(layer.name);
  imported.skipped_tensors = format_tensors(selection.skipped_tensors());
  return imported;
}

// Only ffwd's files record ε. ffwd's default of 1e-5 is that of PyTorch's LayerNorm and
// BatchNorm1d, but not of its RMSNorm, nor of the norms in Keras and Flax.
template <class S>
void check_epsilon(const ForeignLayer& source, const LayerInfo<S>& layer, const NamedTensors& file,
                   const WeightOptions& options) {
  const double epsilon = layer.op().get_settings()[0];
  if (const auto saved = file.epsilons.find(source.name); saved != file.epsilons.end()) {
    if (saved->second != epsilon)
      throw_error({"layer ", layer.index, " has epsilon ", epsilon, "; expected ", saved->second,
                   ", the value in the file"});
    return;
  }
  const bool is_torch_default =
      source.weight_role == "running_mean" ||
      (layer.op().name() == "layer-norm" && source.weight_role == "weight");
  if (epsilon != LayerNorm{}.epsilon || is_torch_default || options.accept_default_epsilon) return;
  throw_error(
      {"layer ", layer.index, " (", layer.op().name(), ") has ffwd's default epsilon of ", epsilon,
       ", and the file does not record the epsilon of '", to_printable(source.name),
       "'; set the layer's .epsilon to the value used in training (nn.RMSNorm's default is "
       "1.1920929e-7 in float32) or, if that is 1e-5, pass .accept_default_epsilon = true"});
}

// Replaces the parameters of `net`. After an Error, `net` is unchanged.
template <class S>
void import_weights(Network<S>& net, const NamedTensors& file, const WeightOptions& options) {
  Model<S> model = Access::model(net);
  List<const LayerInfo<S>*> destinations;
  List<LayerSignature> signatures;
  std::map<Index, List<const NamedTensor*>> parameter_sources;  // by the free parameter's index
  WeightOptions layer_options = options;
  for (const LayerInfo<S>& layer : model.layers()) {
    if (const auto signature = get_source_signature(model, layer, file.format)) {
      destinations.push_back(&layer);
      signatures.push_back(*signature);
    } else if (layer.inputs.empty()) {
      const Index index = model.graph->get_first_node(layer).parameters[0];
      parameter_sources[index] =
          find_parameter_sources(file, options, model.layout().tensors[index].name);
      for (const NamedTensor* tensor : parameter_sources[index])
        layer_options.ignore.push_back(tensor->name);
    }
  }

  const LayerSelection selection(file, layer_options);
  const List<ForeignLayer> layers =
      resolve_layers(selection.layers(), file, options.layout, signatures);
  if (file.format != WeightsFormat::ffwd) check_parallel_layers(*model.graph, destinations, layers);
  selection.check_skipped_tensors(net.input_size(), net.output_size());
  for (Index i = 0; i < layers.count(); ++i) {
    fill_layer(layers[i], *destinations[i], model);
    if (layers[i].kind == ForeignKind::norm || layers[i].kind == ForeignKind::batch_norm)
      check_epsilon(layers[i], *destinations[i], file, options);
  }
  for (const auto& [index, candidates] : parameter_sources)
    fill_parameter(candidates, layers, model.layout().tensors[index], model);
  check_finite_weights(model);
  apply_scalings(net, file, options);
  Access::model(net).parameters.copy_values(model.parameters);
}

}  // namespace ffwd::detail

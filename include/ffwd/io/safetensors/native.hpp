// ffwd's native model format, which is a safetensors file. docs/files.md specifies it.
#pragma once

#include <string>
#include <vector>

#include "ffwd/io/built_ins.hpp"
#include "ffwd/io/op_registry.hpp"
#include "ffwd/io/safetensors/custom_layers.hpp"
#include "ffwd/io/safetensors/safetensors.hpp"
#include "ffwd/network/scaling.hpp"

namespace ffwd::detail {

// A file has the lowest version that can describe its contents.
inline constexpr int latest_format_version = 3;

template <class S>
int get_format_version(const Graph<S>& graph) {
  for (const LayerInfo<S>& layer : graph.layers()) {
    if (layer.shared_layer >= 0 || !is_version_2_kind(layer.op().name())) return 3;
  }
  return graph.is_chain() ? 1 : 2;
}

// Calls visit(name, block, is_matrix) for each tensor.
template <class S, class Visit>
void for_each_tensor(const ParameterStore<S>& parameters, std::string_view prefix,
                     const Visit& visit) {
  for (const ParameterInfo& tensor : parameters.tensors())
    visit(str_cat({prefix, tensor.name}), parameters[tensor], tensor.is_matrix);
}

template <class S>
void add_tensor(SafetensorsWriter<S>& file, const std::string& name, const Block<S>& block,
                bool is_matrix, bool is_table = false) {
  if (!is_within(choose_isa(), block))
    throw_error(
        {"tensor '", name, "' holds a value that is not finite, so the file could not be loaded"});
  if (is_table) return file.add_table(name, block);
  is_matrix ? file.add_matrix(name, block) : file.add_vector(name, block.data, block.cols);
}

template <class S>
void extract_into_block(Safetensors& file, const std::string& name, const Block<S>& block,
                        bool is_matrix, bool is_table = false) {
  const List<Index> shape = is_table    ? List<Index>{block.rows, block.cols}
                            : is_matrix ? List<Index>{block.cols, block.rows}
                                        : List<Index>{block.cols};
  file.extract_tensor(name, shape).read(block, is_matrix && !is_table);
  if (!is_within(choose_isa(), block))
    throw_error({"tensor '", to_printable(name), "' holds a value that is not a finite ",
                 sizeof(S) == 4 ? "float" : "double"});
}

template <class S>
Json describe_activations(const Model<S>& model) {
  Json entries = Json::array();
  for (const Activation<S>& activation : model.get_activations()) {
    entries.push_back({{"name", activation.name()}, {"parameters", activation.parameters()}});
    if (!activation.is_built_in()) entries.back()["values"] = sample_activation(activation);
  }
  return entries;
}

template <class S>
Json describe_layers(const Model<S>& model) {
  Json entries;
  for (const LayerInfo<S>& layer : model.layers()) {
    entries.push_back({{"kind", layer.op().name()},
                       {"inputs", std::vector<Index>(layer.inputs)},
                       {"width", layer.size},
                       {"settings", std::vector<double>(layer.op().get_settings())}});
    if (layer.shared_layer >= 0) entries.back()["shares"] = layer.shared_layer;
    if (!layer.op().get_label().empty()) entries.back()["name"] = layer.op().get_label();
  }
  return {{"inputs", model.inputs()}, {"layers", entries}};
}

// Returns a writer for `net` with `weights` in place of its parameters. It holds views of
// `weights`.
template <class S>
SafetensorsWriter<S> make_native_writer(const Network<S>& net, const ParameterStore<S>& weights) {
  const Model<S>& model = Access::model(net);
  check_finite_weights(model);
  SafetensorsWriter<S> file;
  for (const ParameterInfo& tensor : weights.tensors())
    add_tensor(file, tensor.name, weights[tensor], tensor.is_matrix, tensor.is_table);
  for (const auto& [name, map] :
       {std::pair("input", &model.input_map), std::pair("target", &model.target_map)}) {
    if (!*map) continue;
    file.add_vector(str_cat({name, "_scaling.mean"}), map->mean(), map->size());
    file.add_vector(str_cat({name, "_scaling.deviation"}), map->deviation(), map->size());
  }
  translate_json_errors("names and notes must be UTF-8", [&] {
    file.metadata = {{"format", "pt"},
                     {"ffwd.version", str_cat({get_format_version(*model.graph)})},
                     {"ffwd.activations", describe_activations(model).dump()},
                     {"ffwd.class_names", Json(net.class_names).dump()},
                     {"ffwd.notes", Json(net.notes).dump()}};
  });
  if (model.graph->is_chain()) return file;
  Json description = describe_layers(model);
  for (const LayerInfo<S>& layer : model.layers()) {
    if (layer.op().name() != "custom") continue;
    const Index input = model.graph->get_first_node(layer).inputs[0];
    description["layers"][static_cast<std::size_t>(layer.index)]["values"] =
        sample_custom_op(layer.op(), model.graph->get_value_size(input));
  }
  file.metadata["ffwd.layers"] = description.dump();
  return file;
}

template <class S>
SafetensorsWriter<S> make_native_writer(const Network<S>& net) {
  return make_native_writer(net, Access::model(net).parameters);
}

// Either key suffices, so that a file with one corrupt key is not mistaken for a foreign file.
inline bool is_native(const Safetensors& file) {
  return file.metadata.contains("ffwd.version") || file.metadata.contains("ffwd.checksum");
}

inline void verify_version_and_checksum(Safetensors& file) {
  const std::string version = file.metadata["ffwd.version"];
  if (version != "1" && version != "2" && version != "3" && !version.empty()) {
    throw_error({"it has format version ", to_printable(version), "; expected at most ",
                 latest_format_version, "; upgrade ffwd"});
  }
  file.verify_checksum();
}

inline void check_is_single_model(const Safetensors& file) {
  if (file.metadata.contains("ffwd.parts"))
    throw_error({"it is a checkpoint of ", file.tensors.size(),
                 " parts; pass them all to load_checkpoint({&first, &second, ...}, path)"});
}

inline void verify_native(Safetensors& file) {
  check_is_single_model(file);
  verify_version_and_checksum(file);
}

// find_custom(name, parameters) returns the candidates for a user-defined activation.
template <class S, class FindCustom>
Activation<S> read_activation(const Json& entry, const FindCustom& find_custom) {
  const std::string name = entry.at("name");
  const auto parameters = entry.at("parameters").get<std::vector<double>>();
  if (!entry.contains("values")) {
    if (const auto built_in = find_built_in_activation<S>(name, parameters)) return *built_in;
    throw_error({"it uses the activation '", to_printable(name),
                 "', which this version of ffwd does not support"});
  }
  const auto values = entry.at("values").get<std::vector<double>>();
  const std::vector<Activation<S>> candidates = find_custom(name, parameters);
  for (const Activation<S>& candidate : candidates) {
    if (are_samples_equal(values, sample_activation(candidate))) return candidate;
  }
  if (candidates.empty())
    throw_error({"it uses the user-defined activation '", to_printable(name),
                 "'; pass that type, as in load<float, ", to_printable(name), ">(path)"});
  throw_error(
      {"the activation '", to_printable(name),
       "' that was passed computes different values than the saved one; pass an instance with the "
       "same fields in .own"});
}

// A plain chain has no "ffwd.layers" entry, since the tensor shapes determine its sizes.
template <class S>
Model<S> read_chain(const Safetensors& file, const List<Activation<S>>& activations) {
  List<Index> sizes;
  for (Index l = 0; l < activations.count(); ++l) {
    const auto weights = file.tensors.find(str_cat({2 * l, ".weight"}));
    if (weights == file.tensors.end() || weights->second.shape.count() != 2 ||
        weights->second.type == Dtype::other)
      throw_error({"it has no weights for layer ", l, "; expected a floating-point matrix named '",
                   2 * l, ".weight'"});
    if (sizes.empty()) sizes.push_back(weights->second.shape[1]);
    if (sizes.back() != weights->second.shape[1])
      throw_error({"tensor '", weights->first, "' has ", weights->second.shape[1],
                   " input features; expected ", sizes.back(), ", the output size of layer ",
                   l - 1});
    sizes.push_back(weights->second.shape[0]);
  }
  return Model<S>::chain(sizes, activations);
}

template <class S>
Model<S> read_layers(Safetensors& file, const List<Activation<S>>& activations,
                     const FindCustomOps<S>& find_custom_ops) {
  const Json description = parse_json(file.metadata["ffwd.layers"]);
  if (description.at("layers").size() != activations.size())
    throw_error({"ffwd.activations has ", activations.size(), " entries; expected ",
                 description.at("layers").size(), ", one per layer"});
  const Index inputs = get_json_size(description.at("inputs"));
  List<LayerRecord<S>> records;
  for (const Json& entry : description.at("layers")) {
    LayerRecord<S> record{
        entry.at("kind"), {}, get_json_size(entry.at("width")), {}, activations[records.count()]};
    for (const Json& value : entry.at("inputs")) record.inputs.push_back(get_json_size(value));
    for (const Json& setting : entry.at("settings")) record.settings.push_back(setting);
    if (entry.contains("shares")) record.shared_layer = get_json_size(entry.at("shares"));
    if (entry.contains("name")) record.label = entry.at("name");
    if (record.kind == "custom") {
      const Index input = record.inputs.count() == 1 ? record.inputs[0] : -1;
      if (input < 0 || input > records.count())
        throw_error(
            {"custom layer ", records.count(), " has invalid inputs; expected one earlier value"});
      record.op = select_custom_op(
          find_custom_ops(record), record, input == 0 ? inputs : records[input - 1].size,
          entry.at("values").get<std::vector<double>>(), file.data_bytes() / 2);
    }
    records.push_back(std::move(record));
  }
  const List<LayerSpec<S>> specs = make_layer_specs(records);
  // Rejects the layers before allocating more values than the file can hold.
  if (2 * Graph<S>(inputs, specs).parameter_layout()->stored_count > file.data_bytes())
    throw_error({"ffwd.layers describes more parameters than its ", file.data_bytes(),
                 " bytes of tensors can hold"});
  return {inputs, specs};
}

// The ε of each norm, keyed by the prefix of its tensor names, such as "2" for "2.weight".
inline std::map<std::string, double> read_epsilons(const Safetensors& file) {
  std::map<std::string, double> epsilons;
  if (!file.metadata.contains("ffwd.layers")) return epsilons;
  translate_json_errors("its metadata is malformed", [&] {
    const Json layers = parse_json(file.metadata.at("ffwd.layers")).at("layers");
    for (Index number = 0; const Json& layer : layers) {
      if (layer.at("kind").get<std::string>().ends_with("-norm"))
        epsilons[str_cat({2 * number})] = layer.at("settings").at(0).get<double>();
      number += layer.at("inputs").empty() ? 0 : 1;
    }
  });
  return epsilons;
}

// Extracts the network's tensors from `file`, and leaves those of a checkpoint's training state.
template <class S, class FindCustom>
Network<S> read_native(Safetensors& file, const FindCustom& find_custom,
                       const FindCustomOps<S>& find_custom_ops) {
  verify_native(file);
  return translate_json_errors("its metadata is malformed", [&] {
    List<Activation<S>> activations;
    for (const Json& entry : parse_json(file.metadata["ffwd.activations"]))
      activations.push_back(read_activation<S>(entry, find_custom));
    Network<S> net = Access::network(file.metadata.contains("ffwd.layers")
                                         ? read_layers(file, activations, find_custom_ops)
                                         : read_chain(file, activations));
    const ParameterStore<S>& parameters = Access::model(net).parameters;
    for (const ParameterInfo& tensor : parameters.tensors())
      extract_into_block(file, tensor.name, parameters[tensor], tensor.is_matrix, tensor.is_table);

    const auto read_scaling = [&](std::string_view name, Index size) -> std::optional<Scaling<S>> {
      if (!file.tensors.contains(str_cat({name, "_scaling.mean"}))) return std::nullopt;
      Scaling<S> result{Vector<S>(size), Vector<S>(size)};
      extract_into_block(file, str_cat({name, "_scaling.mean"}), to_block(result.mean), false);
      extract_into_block(file, str_cat({name, "_scaling.deviation"}), to_block(result.deviation),
                         false);
      return result;
    };
    set_scaling(net, read_scaling("input", net.input_size()),
                read_scaling("target", net.output_size()));
    parse_json(file.metadata["ffwd.class_names"]).get_to(net.class_names);
    parse_json(file.metadata["ffwd.notes"]).get_to(net.notes);
    return net;
  });
}

}  // namespace ffwd::detail

// Matches the layers and free parameters of a network to the tensors of a weight file.
#pragma once

#include <map>
#include <optional>

#include "ffwd/io/weights/selection.hpp"
#include "ffwd/io/weights/sequences.hpp"
#include "ffwd/runtime/model.hpp"

namespace ffwd::detail {

// The signature of the layer in a file that `layer` takes its tensors from, if it takes any.
template <class S>
std::optional<LayerSignature> get_source_signature(const Model<S>& model, const LayerInfo<S>& layer,
                                                   WeightsFormat format) {
  const GraphNode<S>& node = model.graph->get_first_node(layer);
  if (node.parameters.empty() || node.inputs.empty() || layer.shared_layer >= 0)
    return std::nullopt;
  const ParameterInfo& first = model.layout().tensors[node.parameters[0]];
  // Only ffwd's own files hold the untrained tensors, such as those of Fourier features.
  if (!first.is_trained() && format != WeightsFormat::ffwd) return std::nullopt;
  // In a file, nn.Embedding(count, size) looks exactly like nn.Linear(size, count, bias=False).
  if (first.is_table) return LayerSignature{ForeignKind::dense, first.cols, first.rows};
  const std::string_view name = layer.op().name();
  const auto traits = layer.op().get_traits();
  if (!traits.is_matrix_product &&
      !is_one_of(name, {"affine", "batch-norm", "layer-norm", "rms-norm"}))
    throw_error({"layer ", layer.index, " is the custom layer '",
                 to_printable(layer.op().get_label()),
                 "', whose tensors load_weights cannot match; use load(), or assign the "
                 "tensors through tensor()"});
  const ForeignKind kind = traits.is_matrix_product       ? ForeignKind::dense
                           : traits.uses_batch_statistics ? ForeignKind::batch_norm
                           : name == "affine"             ? ForeignKind::affine
                                                          : ForeignKind::norm;
  return LayerSignature{kind, model.graph->get_value_size(node.inputs[0]), layer.size};
}

template <class S>
bool depends_on(const Graph<S>& graph, const LayerInfo<S>& later, const LayerInfo<S>& earlier) {
  List<char> is_dependent(graph.layers().size() + 1);  // indexed as LayerSpec::inputs is
  is_dependent[earlier.index + 1] = 1;
  for (Index i = earlier.index + 1; i <= later.index; ++i) {
    for (const Index input : graph.layers()[i].inputs) is_dependent[i + 1] |= is_dependent[input];
  }
  return is_dependent[later.index + 1] != 0;
}

// The numbers in names such as "fc21" and "fc22" do not say which of two parallel branches is
// which. sources[i] has been matched to destinations[i].
template <class S>
void check_parallel_layers(const Graph<S>& graph, const List<const LayerInfo<S>*>& destinations,
                           const List<ForeignLayer>& sources) {
  for (const LayerSequence& sequence : NumberedSequences(sources, false).get_ordering_sequences()) {
    std::map<LayerSignature, const LayerSequence::Member*> last_members;
    for (const LayerSequence::Member& member : sequence.members) {
      const Index i = member.layer_index;
      const auto* const previous = std::exchange(last_members[sources[i].get_signature()], &member);
      if (previous == nullptr || previous->sort_key == member.sort_key ||
          depends_on(graph, *destinations[i], *destinations[previous->layer_index]))
        continue;
      throw_error({"the network's layers ", destinations[previous->layer_index]->index, " and ",
                   destinations[i]->index,
                   " have equal shapes and run in parallel, so either may be '",
                   to_printable(sources[i].name), "'; list the layers (", format_layers(sources),
                   ") in .layers, in the order of the network's tensor_names()"});
    }
  }
}

// The tensors that may be the free parameter `name`: those of that name in their state dict, or
// else in any module.
inline List<const NamedTensor*> find_parameter_sources(const NamedTensors& file,
                                                       const WeightOptions& options,
                                                       std::string_view name) {
  List<const NamedTensor*> top_level;
  List<const NamedTensor*> nested;
  for (const NamedTensor& tensor : file.tensors) {
    const std::string_view module = get_parent_name(tensor.name);
    if (tensor.is_auxiliary() || has_any_name_prefix(tensor.name, options.ignore) ||
        std::string_view(tensor.name).substr(module.empty() ? 0 : module.size() + 1) != name)
      continue;
    if (module == file.state_dict_names[tensor.state_dict])
      top_level.push_back(&tensor);
    else if (!is_parameter_role(name))  // "fc.bias" belongs to a layer.
      nested.push_back(&tensor);
  }
  return top_level.empty() ? nested : top_level;
}

// Fills a free parameter from the one candidate that is in a state dict of `layers`.
template <class S>
void fill_parameter(List<const NamedTensor*> candidates, const List<ForeignLayer>& layers,
                    const ParameterInfo& info, Model<S>& model) {
  std::erase_if(candidates, [&](const NamedTensor* tensor) {
    return std::ranges::none_of(layers, [&](const ForeignLayer& layer) {
      return layer.weight().state_dict == tensor->state_dict;
    });
  });
  if (candidates.empty())
    throw_error({"it has no tensor for the parameter '", info.name,
                 "'; give add_parameter() the name that the file uses"});
  if (candidates.count() > 1)
    throw_error({"the parameter '", info.name, "' may be any of ", format_tensors(candidates),
                 "; list all but one in .ignore"});
  const NamedTensor& tensor = *candidates[0];
  if (!is_floating_point(tensor.type) ||
      !(tensor.is_vector_of(info.cols) || (tensor.shape.empty() && info.cols == 1)))
    throw_error({"tensor ", format_tensor(tensor), " is not a floating-point vector of ", info.cols,
                 " values, the size of the parameter '", info.name, "'"});
  tensor.read(0, info.cols, model.parameters[info].data);
}

}  // namespace ffwd::detail

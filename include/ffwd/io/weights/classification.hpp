// Groups the tensors of a weight file into layers, by the patterns in foreign_layer.hpp.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>

#include "ffwd/io/weights/array_pairing.hpp"

namespace ffwd::detail {

inline bool is_parameter_role(std::string_view role) {
  return !role.empty() && std::ranges::any_of(layer_patterns, [&](const LayerPattern& pattern) {
    return std::ranges::contains(pattern.roles, role);
  });
}

struct ModuleAndRole {
  std::string_view module;
  std::string_view role;
};

// Splits "net.0.weight" into "net.0" and "weight", and "fc_bias" into "fc" and "bias".
inline ModuleAndRole split_tensor_name(std::string_view name) {
  if (name.ends_with(":0")) name.remove_suffix(2);  // TensorFlow's output index
  // PyTorch stores a parametrized tensor as MODULE.parametrizations.TENSOR.original.
  if (const std::size_t start = name.find("parametrizations."); start != name.npos)
    return {name.substr(0, start == 0 ? 0 : start - 1), "parametrizations"};
  const std::string_view role = name.substr(name.find_last_of(name_separators) + 1);
  const std::size_t underscore = name.rfind('_');
  if (underscore != name.npos && !is_parameter_role(role) &&
      is_parameter_role(name.substr(underscore + 1)))
    return {name.substr(0, underscore), name.substr(underscore + 1)};
  return {get_parent_name(name), role};
}

// The layout that the name of a weight matrix implies. "fc_weight" implies none.
inline MatrixLayout get_conventional_layout(const ForeignLayer& layer, WeightsFormat format) {
  if (layer.weight_role == "kernel") return MatrixLayout::InputsByOutputs;
  const std::string& name = layer.weight().name;
  return name.ends_with(".weight") || (name == "weight" && format != WeightsFormat::npz)
             ? MatrixLayout::OutputsByInputs
             : MatrixLayout::Auto;
}

using TensorsByRole = std::multimap<std::string_view, const NamedTensor*>;

inline bool matches_pattern(const TensorsByRole& module, const LayerPattern& pattern) {
  for (std::size_t i = 0; i < pattern.required_count; ++i) {
    if (!module.contains(pattern.roles[i])) return false;
  }
  const NamedTensor& tensor = *module.lower_bound(pattern.roles[0])->second;
  // Without a bias, "x_scale" or a top-level "scale" is a feature scaling, not the gain of a norm.
  if ((tensor.name == "scale" || tensor.name.ends_with("_scale")) && !module.contains("bias"))
    return false;
  return pattern.rank == LayerPattern::any_rank || pattern.rank == tensor.shape.count();
}

inline ForeignLayer make_layer(std::string_view name, const TensorsByRole& module,
                               const LayerPattern& pattern, WeightsFormat format) {
  ForeignLayer layer{.name = std::string(name),
                     .kind = pattern.kind,
                     .weight_role = pattern.roles[0],
                     .description = pattern.description};
  for (std::size_t i = 0; i < pattern.roles.size(); ++i) {
    if (!pattern.roles[i].empty() && module.contains(pattern.roles[i]))
      layer.parameters[i] = module.lower_bound(pattern.roles[i])->second;
  }
  for (const auto& [role, tensor] : module) {
    if (pattern.kind == ForeignKind::unsupported || std::ranges::contains(layer.parameters, tensor))
      layer.tensors.push_back(tensor);
  }
  if (layer.kind == ForeignKind::dense) layer.layout = get_conventional_layout(layer, format);
  return layer;
}

// Returns the layers that `tensors` form, in file order. A tensor may belong to none.
inline List<ForeignLayer> classify_tensors(const List<const NamedTensor*>& tensors,
                                           WeightsFormat format) {
  std::map<std::string_view, TensorsByRole> modules;
  for (const NamedTensor* tensor : tensors) {
    const auto [module, role] = split_tensor_name(tensor->name);
    if (!tensor->is_auxiliary()) modules[module].emplace(role, tensor);
  }
  List<ForeignLayer> layers;
  for (const auto& [name, module] : modules) {
    const auto* const pattern = std::ranges::find_if(
        layer_patterns, [&](const LayerPattern& other) { return matches_pattern(module, other); });
    if (pattern != std::end(layer_patterns) && pattern->kind != ForeignKind::not_a_layer)
      layers.push_back(make_layer(name, module, *pattern, format));
  }
  if (format == WeightsFormat::npz &&
      !std::ranges::contains(layers, ForeignKind::dense, &ForeignLayer::kind)) {
    List<const NamedTensor*> arrays = tensors;
    for (const ForeignLayer& layer : layers) {
      for (const NamedTensor* tensor : layer.tensors) std::erase(arrays, tensor);
    }
    layers.append_range(pair_arrays(arrays));
  }
  std::ranges::sort(layers, {}, [](const ForeignLayer& layer) { return layer.parameters[0]; });
  return layers;
}

}  // namespace ffwd::detail

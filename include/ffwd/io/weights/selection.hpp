// Applies WeightOptions to a weight file, and rejects a file if an unused tensor could affect the
// outputs.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ffwd/io/weights/classification.hpp"

namespace ffwd::detail {

[[noreturn]] inline void throw_unused_tensors(const List<const NamedTensor*>& tensors) {
  throw_error(
      {"no layer uses ", format_tensors(tensors),
       ", which may affect the outputs; if these standardize the inputs or the targets, pass the "
       "names of the mean and the deviation in .input_scaling or .target_scaling; if the outputs "
       "do not depend on them, list them in .ignore; otherwise export the model to ONNX"});
}

// The layers of `file` that `options` selects. Both must outlive it.
class LayerSelection {
 public:
  LayerSelection(const NamedTensors& file, const WeightOptions& options)
      : file_(file), options_(options) {
    const List<const NamedTensor*> candidates = find_candidates();
    all_layers_ = classify_tensors(candidates, file.format);
    if (std::ranges::none_of(all_layers_, [](const ForeignLayer& layer) {
          return layer.kind == ForeignKind::dense || layer.kind == ForeignKind::unsupported;
        })) {
      throw_error(
          {"it is not a network: no matrix is named 'weight' or 'kernel', or can be paired with "
           "a bias vector. It holds ",
           format_list(file.tensors, format_tensor)});
    }
    select_layers();
    for (const ForeignLayer& layer : layers_) check_supported(layer);
    partition_unused_tensors(candidates);
  }

  // The selected layers: by WeightOptions::layers, and then in file order.
  const List<ForeignLayer>& layers() const { return layers_; }

  // The tensors that belong to no layer and are neither selected nor named in the options.
  const List<const NamedTensor*>& skipped_tensors() const { return skipped_tensors_; }

  // Throws if a skipped tensor could scale the inputs or the outputs of the network.
  void check_skipped_tensors(Index input_size, Index output_size) const {
    List<const NamedTensor*> possible_scalings = skipped_tensors_;
    std::erase_if(possible_scalings, [&](const NamedTensor* tensor) {
      if (is_exploration_noise(*tensor)) return true;
      const bool has_matching_axis = std::ranges::contains(tensor->shape, input_size) ||
                                     std::ranges::contains(tensor->shape, output_size);
      return !is_statistic_name(tensor->name) &&
             !(is_floating_point(tensor->type) && has_matching_axis);
    });
    if (!possible_scalings.empty()) throw_unused_tensors(possible_scalings);
  }

 private:
  static constexpr Index max_name_depth = 64;

  // The log standard deviation of a Gaussian policy has the size of the outputs, but does not
  // affect them.
  static bool is_exploration_noise(const NamedTensor& tensor) {
    return !tensor.is_auxiliary() &&
           is_one_of(split_tensor_name(tensor.name).role, {"log_std", "logstd", "actor_logstd"});
  }

  // The tensors that are not named as a scaling or ignored, nor a batch norm's step counter.
  List<const NamedTensor*> find_candidates() const {
    List<const NamedTensor*> candidates;
    for (const NamedTensor& tensor : file_.tensors) {
      if (std::ranges::count_if(tensor.name, [](char c) { return name_separators.contains(c); }) >=
          max_name_depth)
        throw_error({"the name of tensor ", format_tensor(tensor), " has more than the limit of ",
                     max_name_depth, " components"});
      const auto& [inputs, targets] = std::tie(options_.input_scaling, options_.target_scaling);
      if (!is_one_of(tensor.name,
                     {inputs.mean, inputs.deviation, targets.mean, targets.deviation}) &&
          !has_any_name_prefix(tensor.name, options_.ignore) &&
          split_tensor_name(tensor.name).role != "num_batches_tracked")
        candidates.push_back(&tensor);
    }
    for (const std::string& prefix : options_.ignore) {
      if (std::ranges::none_of(file_.tensors, [&](const auto& tensor) {
            return has_name_prefix(tensor.name, prefix);
          }))
        throw_error({"'", to_printable(prefix), "' in .ignore matches no tensor; it holds ",
                     format_list(file_.tensors, format_tensor)});
    }
    return candidates;
  }

  void select_layers() {
    if (options_.layers.empty()) {
      layers_ = all_layers_;
      check_single_state_dict();
    }
    for (const std::string& name : options_.layers) {
      const Index selector_index = layers_.count();
      const bool is_exact = std::ranges::contains(all_layers_, name, &ForeignLayer::name);
      for (const ForeignLayer& layer : all_layers_) {
        if (is_exact ? layer.name == name : has_name_prefix(layer.name, name))
          layers_.emplace_back(layer).selector_index = selector_index;
      }
      if (layers_.count() == selector_index)
        throw_error({"'", to_printable(name), "' in .layers matches no layer; it holds ",
                     format_layers(all_layers_)});
    }
  }

  // Several state dicts may be copies of a model as well as parts of one. A nested parameter tree,
  // with one dict per layer, counts as one state dict.
  void check_single_state_dict() const {
    std::set<Index> indices;
    bool is_one_dict_per_layer = true;
    for (const ForeignLayer& layer : layers_) {
      indices.insert(layer.weight().state_dict);
      is_one_dict_per_layer &= layer.name == file_.state_dict_names[layer.weight().state_dict];
    }
    if (indices.size() == 1 || is_one_dict_per_layer) return;
    List<std::string> names;
    for (const Index index : indices) names.push_back(file_.state_dict_names[index]);
    throw_error({"it holds ", names.size(), " state dicts (", format_names(names),
                 ") with the layers ", format_layers(layers_),
                 "; name the state dict to load, or its parts in execution order, in .layers"});
  }

  static void check_supported(const ForeignLayer& layer) {
    if (layer.kind == ForeignKind::unsupported)
      throw_error({"layer '", to_printable(layer.name), "' ", layer.description});
    for (const NamedTensor* tensor : layer.tensors) {
      if (!is_floating_point(tensor->type))
        throw_error({"tensor '", to_printable(tensor->name), "' is not F32, F64, F16 or BF16"});
    }
  }

  // An unused tensor within the selection is an error. One outside it is skipped.
  void partition_unused_tensors(const List<const NamedTensor*>& candidates) {
    std::set<const NamedTensor*> used;
    std::set<Index> widths;
    for (const ForeignLayer& layer : all_layers_) {
      // Unless it is selected, a lone "scaler.scale" may be a scaling rather than the gain of a
      // norm.
      if (layer.weight_role != "scale" || layer.bias() != nullptr) used.insert_range(layer.tensors);
    }
    for (const ForeignLayer& layer : layers_) {
      used.insert_range(layer.tensors);
      widths.insert_range(layer.weight().shape);
    }
    const std::map<std::string_view, bool> modules = find_modules();
    List<const NamedTensor*> unused;
    for (const NamedTensor* tensor : candidates) {
      if (used.contains(tensor)) continue;
      // An .npz file has no state dict to tell the parameters from other data.
      const bool is_unrelated_array = file_.format == WeightsFormat::npz &&
                                      tensor->shape.count() == 1 && tensor->shape[0] > 1 &&
                                      !widths.contains(tensor->shape[0]);
      const bool is_selected =
          options_.layers.empty() || has_any_name_prefix(tensor->name, options_.layers);
      if (is_selected && !tensor->is_auxiliary() && !is_unrelated_array &&
          !is_exploration_noise(*tensor)) {
        unused.push_back(tensor);
        continue;
      }
      // A tensor that belongs to an unselected module, such as a critic, is excluded with it.
      std::string_view module = get_parent_name(tensor->name);
      while (!module.empty() && !modules.contains(module)) module = get_parent_name(module);
      if (module.empty() || modules.at(module)) skipped_tensors_.push_back(tensor);
    }
    if (!unused.empty()) throw_unused_tensors(unused);
  }

  // Maps each module that contains a dense layer to whether it contains a selected layer.
  std::map<std::string_view, bool> find_modules() const {
    std::map<std::string_view, bool> modules;
    for (const List<ForeignLayer>* layers : {&all_layers_, &layers_}) {
      for (const ForeignLayer& layer : *layers) {
        if (layer.kind != ForeignKind::dense) continue;
        for (std::string_view name = layer.name; !name.empty(); name = get_parent_name(name))
          modules[name] = layers == &layers_;
      }
    }
    return modules;
  }

  const NamedTensors& file_;
  const WeightOptions& options_;
  List<ForeignLayer> all_layers_;
  List<ForeignLayer> layers_;
  List<const NamedTensor*> skipped_tensors_;
};

}  // namespace ffwd::detail

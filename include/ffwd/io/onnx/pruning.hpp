// Selects the outputs of a graph, and removes the nodes and inputs that they do not depend on.
#pragma once

#include <set>
#include <string>

#include "ffwd/io/onnx/embeddings.hpp"
#include "ffwd/io/onnx/proto.hpp"
#include "ffwd/io/onnx/signatures.hpp"

namespace ffwd::detail::onnx {

using NameSet = std::set<std::string_view>;

inline bool contains_any(const List<std::string_view>& tensors, const NameSet& names) {
  return std::ranges::any_of(tensors,
                             [&](auto name) { return !name.empty() && names.contains(name); });
}

// Removes the nodes and inputs that the tensors in `required` do not depend on.
inline void prune_graph(File& file, NameSet required) {
  std::vector<Node> retained_nodes;
  std::ranges::reverse(file.nodes);
  for (Node& node : file.nodes) {
    if (!contains_any(node.outputs, required)) continue;
    required.insert(node.inputs.begin(), node.inputs.end());
    retained_nodes.push_back(std::move(node));
  }
  file.nodes.assign(std::make_move_iterator(retained_nodes.rbegin()),
                    std::make_move_iterator(retained_nodes.rend()));
  std::erase_if(file.inputs,
                [&](const ValueInfo& value_info) { return !required.contains(value_info.name); });
}

// Returns the names of the selected outputs, and prunes `file` to them. Constant outputs and class
// labels cannot be selected, but a label's nodes are kept, since they hold the class names.
inline List<std::string_view> select_outputs(File& file,
                                             const std::vector<std::string>& requested) {
  std::erase_if(file.inputs, [&](const ValueInfo& value_info) {
    return file.initializers.contains(value_info.name);
  });
  NameSet input_dependent;
  NameSet labels;
  for (const ValueInfo& value_info : file.inputs) input_dependent.insert(value_info.name);
  for (const Node& node : file.nodes) {
    if (contains_any(node.inputs, input_dependent))
      input_dependent.insert(node.outputs.begin(), node.outputs.end());
    if (is_in_word_list(node.op, "ArgMax Binarizer") || contains_any(node.inputs, labels))
      labels.insert(node.outputs.begin(), node.outputs.end());
  }
  List<std::string_view> candidates;
  NameSet required;
  for (const ValueInfo& value_info : file.outputs) {
    if (labels.contains(value_info.name))
      required.insert(value_info.name);
    else if (input_dependent.contains(value_info.name))
      candidates.push_back(value_info.name);
  }
  if (candidates.empty())
    throw_error({required.empty()
                     ? "none of its outputs depends on an input"
                     : "it has no output but the label from ArgMax; export it with its scores"});
  if (candidates.count() > 1 && requested.empty())
    throw_error(
        {"it has the outputs ", format_names(candidates), "; choose one or more in .outputs"});
  if (candidates.count() > 1) required.clear();

  List<std::string_view> selected;
  for (const std::string& name : requested) {
    const auto found = std::ranges::find(candidates, name);
    if (found == candidates.end())
      throw_error({"it has no output '", to_printable(name),
                   "' that a network can compute; expected one of ", format_names(candidates)});
    selected.push_back(*found);
  }
  if (requested.empty()) selected = candidates;
  required.insert(selected.begin(), selected.end());
  prune_graph(file, required);
  remove_index_guards(file);
  prune_graph(file, std::move(required));
  return selected;
}

}  // namespace ffwd::detail::onnx

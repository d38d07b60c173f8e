// Records the layers that a user's function applies to its nodes.
#pragma once

#include "ffwd/ops/op_factory.hpp"

namespace ffwd::detail {

// Node 0 is the input, and node l + 1 is the output of layer l.
template <class S>
class GraphBuilder {
 public:
  explicit GraphBuilder(Index input_size) : sizes_{input_size} {
    if (input_size < 1 || input_size > max_parameter_count)
      throw_error({"the input size is ", input_size, "; expected 1 to ", max_parameter_count});
  }

  Index get_size(Index node) const { return sizes_[node]; }

  std::string describe(Index node) const {
    const std::string_view label = node == 0 ? "" : specs_[node - 1].op().get_label();
    return str_cat({"node ", node, " (", node == 0 ? "input" : specs_[node - 1].op().name(),
                    label.empty() ? "" : " ", label, ", size ", sizes_[node], ")"});
  }

  // Returns the new node.
  FFWD_COLD Index add(LayerSpec<S> spec) {
    if (is_finished_)
      throw_error(
          {"a node was used after its network was constructed; nodes are valid only in the "
           "function that defines the network"});
    if (specs_.count() == max_layer_count)
      throw_error({"the network has more than the limit of ", max_layer_count, " layers"});
    List<Index> input_sizes;
    for (const Index input : spec.inputs) input_sizes.push_back(sizes_[input]);
    const std::string context =
        str_cat({"node ", sizes_.count(), " (", spec.op().name(), ")",
                 spec.inputs.empty() ? "" : ", which reads " + describe(spec.inputs[0])});
    List<ParameterInfo> tensors;
    sizes_.push_back(with_error_context(context, [&] {
      Index size = spec.op().infer_size(input_sizes, tensors);
      if (size < 1 || size > max_parameter_count)
        throw_error({"its size is ", size, "; expected 1 to ", max_parameter_count});
      for (const OpPointer<S>& op : std::span(spec.ops).subspan(1))
        size = op->infer_size({&size, 1}, tensors);
      check_shared_input(spec, input_sizes, tensors);
      return size;
    }));
    has_tensors_.push_back(tensors.empty() ? 0 : 1);
    specs_.push_back(std::move(spec));
    return specs_.count();
  }

  // The inputs of `specs` are relative, as in Layer.
  FFWD_COLD Index apply(Index node, const List<LayerSpec<S>>& specs) {
    const Index base = specs_.count();
    Index result = node;
    for (LayerSpec<S> spec : specs) {
      for (Index& input : spec.inputs) {
        const Index absolute = specs_.count() + 1 + input;
        input = input == 0 ? 0 : absolute == base ? node : absolute;
      }
      result = add(std::move(spec));
    }
    return result;
  }

  // The layers that `output` depends on.
  FFWD_COLD List<LayerSpec<S>> finish(Index output) {
    is_finished_ = true;
    List<char> is_used(sizes_.size());
    is_used[output] = 1;
    for (Index node = output; node > 0; --node) {
      for (const Index input : specs_[node - 1].inputs) is_used[input] |= is_used[node];
    }
    List<LayerSpec<S>> used_specs;
    List<Index> new_indices{0};
    for (LayerSpec<S> spec : specs_) {
      for (Index& input : spec.inputs) input = new_indices[input];
      if (is_used[new_indices.count()] != 0) used_specs.push_back(std::move(spec));
      new_indices.push_back(used_specs.count());
    }
    for (Index node = 1; node < sizes_.count(); ++node) {
      if (is_used[node] == 0 && has_tensors_[node - 1] != 0 &&
          find_shared_layer(used_specs, specs_[node - 1]) < 0)
        throw_error({"the output does not depend on ", describe(node),
                     ", so its parameters are unused; use the node or remove it",
                     specs_[node - 1].inputs.empty()
                         ? ", and call net.add_parameter() for one that only conditions read"
                         : ""});
    }
    if (is_used[0] == 0)
      throw_error({"the output, ", describe(output), ", does not depend on the input"});
    return merge_activations(link_shared_layers(std::move(used_specs)));
  }

 private:
  void check_shared_input(const LayerSpec<S>& spec, const List<Index>& input_sizes,
                          const List<ParameterInfo>& tensors) const {
    const Index first = find_shared_layer(specs_, spec);
    if (first < 0 || tensors.empty() || tensors[0].is_table) return;
    if (const Index input = specs_[first].inputs[0]; sizes_[input] != input_sizes[0])
      throw_error({"it shares its parameters with node ", first + 1, ", which reads ",
                   describe(input), "; expected inputs of equal size"});
  }

  List<LayerSpec<S>> specs_;
  List<Index> sizes_;  // of each node
  List<char> has_tensors_;
  bool is_finished_ = false;
};

}  // namespace ffwd::detail

// What a network computes: immutable nodes in topological order, and the layout of their tensors.
#pragma once

#include "ffwd/graph/op.hpp"

namespace ffwd::detail {

// Offsets into a tensor are 32 bits wide in the kernels.
inline constexpr Index max_parameter_count = Index{1} << 30;
inline constexpr Index max_layer_count = 4096;

// A layer is what users and files count: one op, which reads the inputs and owns the tensors,
// followed by any ops that read only their predecessor, such as an activation.
template <class S>
struct LayerSpec {
  List<OpPointer<S>> ops;
  List<Index> inputs;       // 0 is the network's input, and l + 1 is the output of layer l
  Index shared_layer = -1;  // an earlier layer whose tensors it uses, or -1 for its own
  // Is the same for each use of one Shared layer. link_shared_layers() turns it into shared_layer.
  std::shared_ptr<const void> sharing_key{};

  const Op<S>& op() const { return *ops.front(); }
};

template <class S>
struct LayerInfo : LayerSpec<S> {
  Index index = 0;
  Index size = 0;
  Index first_node = 0;
  Index dense_index = 0;  // of the dense layer that it is grouped with, in slice() and layer_rates

  Index output_value() const { return first_node + this->ops.count(); }
};

template <class S>
class Graph {
 public:
  Graph(Index input_size, const List<LayerSpec<S>>& specs);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  const List<GraphNode<S>>& nodes() const { return nodes_; }
  const List<LayerInfo<S>>& layers() const { return layers_; }
  const std::shared_ptr<const ParameterLayout>& parameter_layout() const { return layout_; }

  Index input_size() const { return input_size_; }
  Index output_size() const { return output_size_; }
  Index output_value() const { return nodes_.count(); }
  Index get_value_size(Index value) const {
    return value == 0 ? input_size_ : nodes_[value - 1].size;
  }
  Index max_value_size() const { return max_value_size_; }  // of the nodes' outputs

  // How many inputs of nodes read `value`, and the last node that does.
  Index get_use_count(Index value) const { return uses_[value].count; }
  const GraphNode<S>& get_last_consumer(Index value) const {
    return nodes_[uses_[value].last_node];
  }

  const GraphNode<S>& get_first_node(const LayerInfo<S>& layer) const {
    return nodes_[layer.first_node];
  }

  // The nodes that have the tensors of `node`, in order.
  List<const GraphNode<S>*> find_uses(const GraphNode<S>& node) const {
    List<const GraphNode<S>*> uses;
    for (const GraphNode<S>& other : nodes_) {
      if (other.parameters == node.parameters) uses.push_back(&other);
    }
    return uses;
  }

  const List<IndexInput>& index_inputs() const { return index_inputs_; }

  // The activation that produces `value`, or null.
  const Activation<S>* find_activation(Index value) const {
    return value == 0 ? nullptr : nodes_[value - 1].op->get_activation();
  }

  const Activation<S>& output_activation() const { return *output_activation_; }

  // Whether every op has a rule for plan_jet().
  bool has_jet_rules() const { return has_jet_rules_; }
  // Whether one GEMM alone reads the input, which then needs no padding and may be sparse.
  bool has_input_gemm() const { return has_input_gemm_; }
  bool needs_whole_batch() const { return needs_whole_batch_; }
  bool uses_batch_statistics() const { return uses_batch_statistics_; }

  // Whether it is dense layers alone, each with a bias and tensors of its own, reading the one
  // before.
  bool is_chain() const { return is_chain_; }

 private:
  struct Uses {
    Index count = 0;
    Index last_node = 0;
  };

  void add_layer(const LayerSpec<S>& spec, ParameterLayout& layout);
  void add_tensors(const LayerInfo<S>& layer, GraphNode<S>& node, List<ParameterInfo> tensors,
                   ParameterLayout& layout);
  void assign_dense_indices(ParameterLayout& layout);

  List<GraphNode<S>> nodes_;
  List<LayerInfo<S>> layers_;
  List<Uses> uses_;
  List<IndexInput> index_inputs_;
  std::shared_ptr<const ParameterLayout> layout_;
  const Activation<S>* output_activation_ = nullptr;
  Index input_size_;
  Index output_size_ = 0;
  Index max_value_size_ = 0;
  Index numbered_layer_count_ = 0;  // the layers with inputs, by which tensors are named
  bool has_input_gemm_ = false;
  bool needs_whole_batch_ = false;
  bool uses_batch_statistics_ = false;
  bool has_jet_rules_ = true;
  bool is_chain_ = true;
};

}  // namespace ffwd::detail

#if !defined(FFWD_COMPILED)
#include "ffwd/graph/graph_impl.hpp"
#endif

#pragma once

#include "ffwd/graph/graph.hpp"

namespace ffwd::detail {

template <class S>
FFWD_COLD Graph<S>::Graph(Index input_size, const List<LayerSpec<S>>& specs)
    : uses_(1), input_size_(input_size) {
  if (specs.empty() || specs.count() > max_layer_count)
    throw_error({"a network has ", specs.count(), " layers; expected its input size and 1 to ",
                 max_layer_count, " layers"});
  if (input_size < 1) throw_error({"the input size is ", input_size, "; expected at least 1"});
  const auto layout = std::make_shared<ParameterLayout>();
  layout->signature.push_back(static_cast<double>(input_size));
  for (const LayerSpec<S>& spec : specs) add_layer(spec, *layout);
  if (layout->trained_count == 0)
    throw_error({"a network needs a Dense layer, or another with trained parameters"});

  // Layers without tensors could make a small file demand any amount of memory.
  const Index size_limit = (Index{1} << 24) + 64 * layout->stored_count;
  Index total_size = input_size;
  for (const LayerInfo<S>& layer : layers_) {
    total_size += layer.size;
    // Conditions may read a parameter that no layer does.
    if (layer.index + 1 < layers_.count() && get_use_count(layer.output_value()) == 0 &&
        !layer.inputs.empty())
      throw_error({"the output of layer ", layer.index, " is never used"});
  }
  if (total_size > size_limit)
    throw_error({"the sum of the layer sizes (", total_size,
                 ") exceeds the limit 2^24 + 64 * stored values (", size_limit, ")"});

  if (get_use_count(0) == 0) throw_error({"no layer reads the network's input"});
  for (const GraphNode<S>& node : nodes_) node.op->list_index_inputs(*this, node, index_inputs_);
  output_activation_ = find_activation(output_value());
  if (output_activation_ == nullptr)
    throw_error({"the last layer is a ", layers_.back().op().name(),
                 " layer; expected one with an activation"});
  assign_dense_indices(*layout);
  output_size_ = layers_.back().size;
  has_input_gemm_ =
      get_use_count(0) == 1 && get_last_consumer(0).op->get_traits().is_matrix_product;
  layout_ = layout;
}

template <class S>
FFWD_COLD Graph<S>::~Graph() = default;

template <class S>
FFWD_COLD void Graph<S>::add_layer(const LayerSpec<S>& spec, ParameterLayout& layout) {
  LayerInfo<S> layer{spec, layers_.count(), 0, nodes_.count()};
  List<Index> inputs;
  for (const Index input : spec.inputs) {
    if (input < 0 || input > layer.index)
      throw_error({"layers[", layer.index, "].inputs[", inputs.count(), "] is ", input,
                   "; expected an index in [0, ", layer.index, "]"});
    inputs.push_back(input == 0 ? 0 : layers_[input - 1].output_value());
    layout.signature.push_back(static_cast<double>(input));
  }
  for (const OpPointer<S>& op : spec.ops) {
    GraphNode<S> node{op.get(), std::move(inputs), {}, 0, nodes_.count(), layer.index};
    List<Index> input_sizes;
    for (const Index value : node.inputs) {
      input_sizes.push_back(get_value_size(value));
      uses_[value] = {uses_[value].count + 1, node.index};
    }
    List<ParameterInfo> tensors;
    node.size = op->infer_size(input_sizes, tensors);
    if (node.size < 1 || node.size > max_parameter_count)
      throw_error({"layer ", layer.index, " has output size ", node.size,
                   "; expected at least 1, and at most the limit of ", max_parameter_count});
    if (node.index == layer.first_node) add_tensors(layer, node, std::move(tensors), layout);
    needs_whole_batch_ |= op->get_traits().needs_whole_batch;
    uses_batch_statistics_ |= op->get_traits().uses_batch_statistics;
    has_jet_rules_ &= !op->get_traits().lacks_jet_rule;
    max_value_size_ = max_index(max_value_size_, node.size);
    layer.size = node.size;
    inputs = {node.output()};
    nodes_.push_back(std::move(node));
    uses_.push_back({});
  }

  const List<Index>& parameters = get_first_node(layer).parameters;
  const bool is_dense = spec.op().get_traits().is_dense && spec.shared_layer < 0;
  if (is_dense)
    layout.dense_layers.push_back(
        {layer.index, parameters[0], parameters.count() > 1 ? parameters[1] : -1});
  is_chain_ &= is_dense && parameters.count() == 2 && spec.inputs[0] == layer.index;

  const bool is_activation = spec.op().get_activation() != nullptr;
  for (const char letter : is_activation ? "activation" : spec.op().name())
    layout.signature.push_back(-letter);
  for (const char letter : spec.op().get_label()) layout.signature.push_back(-letter);
  for (const double setting : spec.op().get_settings()) layout.signature.push_back(setting);
  layout.signature.push_back(static_cast<double>(layer.size));
  layout.signature.push_back(static_cast<double>(spec.shared_layer));
  numbered_layer_count_ += spec.inputs.empty() ? 0 : 1;
  layers_.push_back(std::move(layer));
}

template <class S>
FFWD_COLD void Graph<S>::add_tensors(const LayerInfo<S>& layer, GraphNode<S>& node,
                                     List<ParameterInfo> tensors, ParameterLayout& layout) {
  if (layer.shared_layer >= 0) {
    bool is_compatible = layer.shared_layer < layer.index;
    if (is_compatible) node.parameters = get_first_node(layers_[layer.shared_layer]).parameters;
    is_compatible = is_compatible && node.parameters.count() == tensors.count() &&
                    layers_[layer.shared_layer].op().name() == layer.op().name();
    for (Index i = 0; is_compatible && i < tensors.count(); ++i) {
      ParameterInfo& shared = layout.tensors[node.parameters[i]];
      if (shared.rows != tensors[i].rows || shared.cols != tensors[i].cols)
        throw_error({"layer ", layer.index, " shares the tensor '", shared.name, "' of ",
                     shared.cols, " x ", shared.rows, ", but its input needs one of ",
                     tensors[i].cols, " x ", tensors[i].rows});
      ++shared.use_count;
    }
    if (!is_compatible)
      throw_error(
          {"layer ", layer.index, " cannot share the tensors of layer ", layer.shared_layer});
    return;
  }
  for (ParameterInfo& tensor : tensors) {
    if (tensor.rows > (max_parameter_count - layout.stored_count) / tensor.cols)
      throw_error(
          {"the network would have more than the limit of ", max_parameter_count, " parameters"});
    // In a PyTorch nn.Sequential, the activations take the odd indices.
    if (!node.inputs.empty()) tensor.name = str_cat({2 * numbered_layer_count_, ".", tensor.name});
    for (Index i = 0; node.inputs.empty() && i < layout.tensors.count(); ++i) {
      if (layout.tensors[i].name == tensor.name)
        throw_error({"two parameters have the name '", tensor.name, "', with sizes ",
                     layout.tensors[i].cols, " and ", tensor.cols, "; expected unique names"});
    }
    tensor.layer = layer.index;
    tensor.stride = get_padded_stride<S>(tensor.cols);
    tensor.offset = layout.padded_size;
    layout.padded_size += get_padded_size<S>(tensor.rows, tensor.cols);
    layout.stored_count += tensor.rows * tensor.cols;
    layout.trained_count += tensor.is_trained() ? tensor.rows * tensor.cols : 0;
    node.parameters.push_back(layout.tensors.count());
    layout.tensors.push_back(std::move(tensor));
  }
}

// A layer counts with the dense layer before it. If it opens a branch, as the norm of a pre-norm
// block does, it counts with that branch's dense layer.
template <class S>
FFWD_COLD void Graph<S>::assign_dense_indices(ParameterLayout& layout) {
  const List<ParameterLayout::DenseLayer>& dense = layout.dense_layers;
  for (Index l = 1; l < dense.count(); ++l) {
    Index first = dense[l - 1].layer + 1;
    while (first < dense[l].layer &&
           get_last_consumer(layers_[first - 1].output_value()).layer <= dense[l].layer)
      ++first;
    const Index end = l + 1 < dense.count() ? dense[l + 1].layer : layers_.count();
    for (Index i = first; i < end; ++i) layers_[i].dense_index = l;
  }
  for (ParameterInfo& tensor : layout.tensors)
    tensor.dense_index = layers_[tensor.layer].dense_index;
}

}  // namespace ffwd::detail

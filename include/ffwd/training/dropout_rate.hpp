// The option that adds dropout after the hidden layers of a graph.
#pragma once

#include <concepts>

#include "ffwd/ops/op_factory.hpp"

namespace ffwd {
namespace detail {

// Whether a trained matrix product depends on `value`.
template <class S>
bool precedes_dense_layer(const Graph<S>& graph, Index value) {
  List<char> depends(graph.nodes().size() + 1);
  depends[value] = 1;
  for (const GraphNode<S>& node : graph.nodes()) {
    for (const Index input : node.inputs) depends[node.output()] |= depends[input];
    if (depends[node.output()] != 0 && node.output() != value && node.op->get_traits().is_dense)
      return true;
  }
  return false;
}

// Dropout follows the hidden units that an activation produces, or that go straight from one dense
// layer to another. It is not applied to the residual stream.
template <class S>
bool takes_dropout(const Graph<S>& graph, const LayerInfo<S>& layer) {
  const List<ParameterLayout::DenseLayer>& dense = graph.parameter_layout()->dense_layers;
  const Activation<S>* const activation = find_activation(layer);
  const auto traits = layer.op().get_traits();
  if (activation == nullptr || dense.empty() || layer.index < dense.front().layer ||
      !precedes_dense_layer(graph, layer.output_value()) ||
      traits.is_matrix_product != traits.is_dense || graph.get_use_count(layer.output_value()) != 1)
    return false;
  return !activation->template is<Identity>() ||
         graph.get_last_consumer(layer.output_value()).op->get_traits().is_matrix_product;
}

// The result has the parameter layout of `graph`.
template <class S>
FFWD_COLD std::shared_ptr<const Graph<S>> add_dropout(const Graph<S>& graph, double probability) {
  List<LayerSpec<S>> specs(graph.layers().begin(), graph.layers().end());
  bool has_dropout = false;
  for (const LayerInfo<S>& layer : graph.layers()) {
    if (!takes_dropout(graph, layer)) continue;
    specs[layer.index].ops.push_back(
        OpFactory<S>::make_dropout(probability, find_activation(layer)));
    has_dropout = true;
  }
  if (!has_dropout)
    throw_error({"dropout is ", probability, ", but the network has no hidden units to drop"});
  return std::shared_ptr<const Graph<S>>(new Graph<S>(graph.input_size(), specs));
}

}  // namespace detail

/// The probability, in [0, 1), of zeroing each hidden activation during training. It converts from
/// and to a number. It is a type of its own so that only a program that sets it compiles dropout.
template <std::floating_point S>
class DropoutRate {
 public:
  /// No dropout.
  DropoutRate() = default;

  /// From a number.
  template <detail::Arithmetic Number>
  DropoutRate(Number probability)
      : probability_(static_cast<double>(probability)), add_dropout_(&detail::add_dropout<S>) {}

  /// To a number.
  operator double() const { return probability_; }

  /// @name Compound assignment
  /// @{

  /// Modifies the probability, as if it were a `double`.
  DropoutRate& operator+=(double x) { return *this = probability_ + x; }
  DropoutRate& operator-=(double x) { return *this = probability_ - x; }
  DropoutRate& operator*=(double x) { return *this = probability_ * x; }
  DropoutRate& operator/=(double x) { return *this = probability_ / x; }
  /// @}

  /// @cond INTERNAL
  std::shared_ptr<const detail::Graph<S>> apply(
      const std::shared_ptr<const detail::Graph<S>>& graph) const {
    return probability_ == 0 ? graph : add_dropout_(*graph, probability_);
  }
  /// @endcond

 private:
  double probability_ = 0;
  std::shared_ptr<const detail::Graph<S>> (*add_dropout_)(const detail::Graph<S>&,
                                                          double) = nullptr;
};

}  // namespace ffwd

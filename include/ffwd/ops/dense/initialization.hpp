// Draws the initial weights of a dense layer.
#pragma once

#include <cmath>

#include "ffwd/core/random.hpp"
#include "ffwd/graph/graph.hpp"
#include "ffwd/ops/activations/activation.hpp"

namespace ffwd::detail {

// The frequency of the Sine that produces `value`, but at least 1.
template <class S>
FFWD_COLD double get_sine_frequency(const Graph<S>& graph, Index value) {
  const Activation<S>* const activation = graph.find_activation(value);
  if (activation == nullptr || !activation->template is<Sine>()) return 1;
  return std::fmax(1, std::abs(activation->parameters()[0]));
}

template <class S>
FFWD_COLD double get_weight_variance(const Graph<S>& graph, const GraphNode<S>& node, Init init) {
  const auto fan_in = static_cast<double>(graph.get_value_size(node.inputs[0]));
  if (init == Init::StandardNormal) return 1;
  if (init == Init::LeCun) return 1 / fan_in;
  if (init == Init::Glorot) return 2 / (fan_in + static_cast<double>(node.size));
  if (init == Init::He) return 2 / fan_in;
  // Sitzmann et al. (2020): a sine's argument has variance 1, but the first spans many periods.
  const double hidden = 2 / fan_in / std::pow(get_sine_frequency(graph, node.output() + 1), 2);
  return node.inputs[0] == 0 ? std::fmax(hidden, 1 / (3 * fan_in * fan_in)) : hidden;
}

// The factor for the variance under Init::Auto. The last layer of each residual branch starts so
// small that all branches together add less than one would. A linear layer after a sine starts as
// the sine's own layer does.
template <class S>
FFWD_COLD double get_variance_factor(const Graph<S>& graph, const GraphNode<S>& node) {
  const Index output = node.output() + 1;  // of its activation
  const auto ends_branch = [](const GraphNode<S>& sum, Index value) {
    return sum.op->get_traits().is_sum && sum.inputs.back() == value;
  };
  double factor = 1;
  if (graph.get_use_count(output) > 0 && ends_branch(graph.get_last_consumer(output), output)) {
    double branch_count = 0;
    for (const GraphNode<S>& other : graph.nodes())
      branch_count += other.op->get_traits().is_sum ? 1 : 0;
    factor = 1 / (2 * branch_count);
  }
  const Activation<S>& activation = *graph.find_activation(output);
  const bool is_linear = activation.template is<Identity>() || !activation.is_elementwise();
  return factor / (is_linear ? std::pow(get_sine_frequency(graph, node.inputs[0]), 2) : 1);
}

// A dense node is always followed by the node of its activation.
template <class S>
FFWD_NOINLINE void initialize_dense(const Graph<S>& graph, const GraphNode<S>& node,
                                    ParameterStore<S>& parameters, Init requested,
                                    std::uint64_t seed) {
  const Init init =
      requested == Init::Auto ? graph.find_activation(node.output() + 1)->init() : requested;
  const bool is_normal = init == Init::LeCun || init == Init::StandardNormal;
  const bool draws_biases =
      node.parameters.count() > 1 && (init == Init::StandardNormal || init == Init::Siren);
  Random random(mix(seed, static_cast<std::uint64_t>(node.layer)));
  double variance = get_weight_variance(graph, node, init) *
                    (requested == Init::Auto ? get_variance_factor(graph, node) : 1);
  for (Index i = 0; i < (draws_biases ? 2 : 1); ++i) {
    const Block<S> block = parameters[node.parameters[i]];
    const double scale = std::sqrt(is_normal ? variance : 12 * variance);
    for (Index row = 0; row < block.rows; ++row) {
      for (Index col = 0; col < block.cols; ++col)
        block.row(row)[col] =
            static_cast<S>(scale * (is_normal ? random.normal() : random.uniform() - 0.5));
    }
    variance = is_normal ? 1 : 1 / (3 * static_cast<double>(block.rows));
  }
}

}  // namespace ffwd::detail

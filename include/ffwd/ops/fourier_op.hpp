// Random Fourier features (Tancik et al., 2020): sin 2π B a and then cos 2π B a, for a constant B.
#pragma once

#include <numbers>

#include "ffwd/ops/dense/dense_op.hpp"

namespace ffwd::detail {

// The product alone. Its layer's activation is a Sine, and the cosines have a bias of π/2.
template <class S>
class FourierOp final : public DenseOp<S> {
 public:
  FourierOp(Index size, double standard_deviation)
      : DenseOp<S>(size), standard_deviation_(standard_deviation) {}

  std::string_view name() const override { return "fourier"; }
  List<double> get_settings() const override { return {standard_deviation_}; }
  Op<S>::Traits get_traits() const override {
    return {.is_matrix_product = true, .is_linear = true};
  }

  FFWD_COLD void initialize(const Graph<S>& /*graph*/, const GraphNode<S>& node,
                            ParameterStore<S>& parameters, Init /*init*/,
                            std::uint64_t seed) const override {
    const Block<S> weights = parameters[node.parameters[0]];
    const Index count = node.size / 2;
    Random random(mix(seed, static_cast<std::uint64_t>(node.layer)));
    for (Index col = 0; col < count; ++col) {
      for (Index row = 0; row < weights.rows; ++row)
        weights.row(row)[col] = weights.row(row)[count + col] =
            static_cast<S>(2 * std::numbers::pi * standard_deviation_ * random.normal());
      parameters[node.parameters[1]].data[count + col] = std::numbers::pi_v<S> / 2;
    }
  }

 private:
  double standard_deviation_;
};

}  // namespace ffwd::detail

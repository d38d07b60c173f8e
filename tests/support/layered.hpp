// Networks that together have every layer type, in every valid position.
#pragma once

#include <cmath>
#include <ffwd/ffwd.hpp>

namespace test {

inline constexpr int layered_network_count = 7;

// Has the ops that only an import creates: a product, a selection with repeated indices, and
// constant affine maps.
template <class S>
ffwd::Network<S> make_gated_network(int width) {
  using namespace ffwd::detail;
  using Factory = OpFactory<S>;
  Model<S> model(3, {{{Factory::make_select({2, 0, 2})}, {0}},
                     {{Factory::make_product()}, {0, 1}},
                     make_dense_layer<S>(2, width, ffwd::Tanh{}),
                     {{Factory::make_affine()}, {3}},
                     make_dense_layer<S>(0, width, ffwd::Sigmoid{}),
                     {{Factory::make_product()}, {4, 5}},
                     {{Factory::make_product()}, {6, 6}},
                     make_dense_layer<S>(7, 5, ffwd::Identity{}),
                     {{Factory::make_select({4, 0, 1, 1})}, {8}},
                     {{Factory::make_affine()}, {9}},
                     {{Factory::make_activation(ffwd::Identity{})}, {10}}});
  model.initialize(ffwd::Init::Auto, 1);
  for (const ParameterInfo& tensor : model.layout().tensors) {
    for (Index i = 0; !tensor.is_trained() && i < tensor.cols; ++i)
      model.parameters[tensor].data[i] =
          static_cast<S>((i + tensor.offset / cache_line_elements<S>) % 5 - 2) / 2 + S{0.25};
  }
  return Access::network(std::move(model));
}

// Each has 3 inputs and 4 outputs. `width` is that of most layers. No parameter is left at 0 or 1.
template <class S>
ffwd::Network<S> make_layered_network(int index, int width = 9) {
  using namespace ffwd;
  const Residual block{LayerNorm{}, Dense{2 * width, Gelu{}}, Dense{width}};
  const std::vector<Layer<S>> architectures[layered_network_count - 1] = {
      {Dense{width}, block, block, LayerNorm{}, Dense{4}},
      {Dense{width, Tanh{}}, Residual{Dense{width, Silu{}}}, Residual{Softmax{}}, RmsNorm{1e-3},
       Mish{}, Dense{4}, Softmax{}},
      {FourierFeatures{5, 0.3},
       {width, Softsign{}},
       AppendInputs{},
       {width, Tanh{}},
       AppendInputs{},
       {4, Sigmoid{}}},
      {LayerNorm{}, Dense{width}, Residual{Tanh{}, Residual{Dense{width}, Softplus{}}, RmsNorm{}},
       Dense{4}, LayerNorm{}},
      {Residual{Dense{width, Elu{}}, Dense{3}}, AppendInputs{}, Tanh{}, Dense{4}, Residual{Sine{}},
       Softmax{}},
      {AppendInputs{}, Dense{1}, Residual{Dense{1, Tanh{}}}, AppendInputs{}}};
  Network<S> net = index == layered_network_count - 1 ? make_gated_network<S>(width)
                                                      : Network<S>(3, architectures[index], index);
  Vector<S> values = net.parameters();
  for (Index i = 0; i < values.size(); ++i)
    values[i] += static_cast<S>(static_cast<double>(i * 7 % 11 - 5) / 64 + 1.0 / 128);
  net.set_parameters(values);
  return net;
}

}  // namespace test

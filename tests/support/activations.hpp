#pragma once

#include <vector>

#include <ffwd/ffwd.hpp>

namespace test {

// Every built-in activation, most with parameters other than the defaults.
template <class S>
std::vector<ffwd::Activation<S>> make_built_in_activations() {
  using namespace ffwd;
  return {Identity{}, Sigmoid{},     Tanh{},    Relu{},           LeakyRelu{0.25},
          Elu{0.5},   Selu{},        Gelu{},    GeluTanh{},       Silu{},
          Softplus{}, Exponential{}, Sine{2},   Clip{-0.5, 0.75}, Mish{},
          Softsign{}, HardSwish{},   Softmax{}, LogSoftmax{}};
}

}  // namespace test

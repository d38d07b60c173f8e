// Graphs that between them use every function of the exporters' interface.
#pragma once

#include <ffwd/ffwd.hpp>

namespace test {

inline constexpr int exported_graph_count = 2;

// Each has 3 inputs and 4 outputs.
template <class S>
ffwd::Network<S> make_exported_graph(int index) {
  using namespace ffwd;
  const auto apply_every_operation = [](const Node<S>& x) {
    const auto formula = [](auto a, auto b) {
      const auto smooth = ffwd::sqrt(ffwd::abs(a) + 1) + ffwd::exp(a) * ffwd::expm1(b) -
                          ffwd::log(2 + ffwd::sin(a)) / (2 + ffwd::cos(b)) +
                          ffwd::log1p(a * a) * ffwd::tanh(b) + ffwd::erfc(a);
      return ffwd::select(a < b || a == 7, smooth, ffwd::select(b <= 0, a, a * b));
    };
    const Node<S> hidden = x | Dense{6, Tanh{}};
    return elementwise(formula, hidden, x.slice(1, 1)) | Dense{4};
  };
  const auto share_and_reduce = [](const Node<S>& x) {
    const Shared<S> encoder{Dense{.size = 5, .activation = Gelu{}, .bias = false}};
    const Node<S> left = x.slice(0, 2) | encoder;
    const Node<S> right = x.slice(1, 2) | encoder | BatchNorm{} | Dropout{0.25};
    const Node<S> offset = x.add_parameter("offset", 2, 0.5);
    return concatenate({reduce_sum(left * right), offset / (2 + reduce_sum(right * right)),
                        (minimum(left, right) | Softmax{}).slice(4, 1) +
                            (x.add_parameter("code", 3, -1) | Dense{1})});
  };
  return index == 0 ? Network<S>(3, apply_every_operation) : Network<S>(3, share_and_reduce);
}

// Inputs 0 and 1 are indices in [0, 5), and input 2 is a number.
template <class S>
ffwd::Network<S> make_embedding_graph() {
  return ffwd::Network<S>(3, [](const ffwd::Node<S>& x) {
    return ffwd::concatenate({x.slice(0, 2) | ffwd::Embedding{5, 3}, x.slice(2, 1)}) |
           ffwd::Dense{4, ffwd::Tanh{}};
  });
}

}  // namespace test

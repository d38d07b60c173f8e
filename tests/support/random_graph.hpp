// Seeded random networks that use every operation of the graph API.
#pragma once

#include <ffwd/ffwd.hpp>

namespace test {

// The result has 3 inputs and 4 outputs, and is smooth almost everywhere. No parameter is 0 or 1.
template <class S>
ffwd::Network<S> make_random_graph(std::uint64_t seed, bool has_batch_norm = true,
                                   bool has_dropout = true) {
  using namespace ffwd;
  detail::Random random(seed);
  const auto draw_index = [&](Index count) {
    return Index{random.draw_index(static_cast<std::uint32_t>(count))};
  };
  const Index width = std::array{2, 5, 7, 9, 18, 33}.data()[draw_index(6)];
  const Shared<S> block{Dense{width, Tanh{}}, has_batch_norm ? Layer<S>(BatchNorm{}) : RmsNorm{}};
  const Shared<S> table{Embedding{3, 1 + draw_index(9)}};
  const auto build_graph = [&](Node<S> x) {
    std::vector<Node<S>> nodes{x, x | Dense{width, Silu{}}};
    std::vector<Node<S>> unused{nodes[1]};
    const auto select_node = [&] {
      if (unused.empty() || draw_index(3) == 0) return nodes.data()[draw_index(std::ssize(nodes))];
      const Node<S> node = unused.back();
      unused.pop_back();
      return node;
    };
    const auto resize = [](const Node<S>& node, Index size) {
      return node.size() == size ? node : node | Dense{.size = size, .bias = false};
    };
    const auto apply_random_operation = [&](Index step) -> Node<S> {
      const Node<S> a = select_node();
      const auto select_operand = [&] {
        return draw_index(3) == 0 ? reduce_sum(select_node()) / 4
               : a.size() == 1    ? select_node()
                                  : resize(select_node(), a.size());
      };
      const Index first = draw_index(a.size());
      switch (draw_index(16)) {
        case 0: return a.slice(first, 1 + draw_index(a.size() - first));
        case 1: return concatenate({a, select_node()});
        case 2: return a + select_operand();
        case 3: return select_operand() - a;
        case 4: return a * select_operand() | Tanh{};
        case 5: return a / (2 + (select_operand() | Tanh{}));
        case 6: return minimum(a, select_operand() + 0.0123);
        case 7: return maximum(-a, 0.123) * 0.5;
        case 8:
          return elementwise([](auto u, auto v, auto c) { return ffwd::sin(u * v) + c * u; }, a,
                             select_operand(), 0.25);
        case 9:
          return a * x.add_parameter("p" + std::to_string(step), draw_index(2) == 0 ? 1 : a.size(),
                                     0.5);
        case 10:
        case 11: return resize(a, width) | block;
        case 12: return concatenate({a, x}) | Softmax{};
        case 13: return has_dropout ? a | Tanh{} | Dropout{0.25} : a | Tanh{};
        case 14:
          return a | Dense{.size = width, .bias = draw_index(2) == 0} |
                 (has_batch_norm ? Layer<S>(BatchNorm{0.1}) : LayerNorm{0.1}) | Gelu{};
        default: {
          const auto to_index = [](auto u) {
            return ffwd::select(u > 0.37, 2, ffwd::select(u < -0.41, 1, 0));
          };
          return concatenate({a, elementwise(to_index, x.slice(draw_index(2), 2)) | table});
        }
      }
    };
    for (Index step = 0, step_count = 3 + draw_index(8); step < step_count; ++step) {
      nodes.push_back(apply_random_operation(step));
      unused.push_back(nodes.back());
    }
    unused.push_back(nodes[1]);  // The other nodes may be constant, as a - a is.
    const Node<S> features = concatenate(unused);
    if (draw_index(2) == 0) return features | Dense{4};
    return concatenate({features | Dense{3, Sigmoid{}}, reduce_sum(features) / features.size()});
  };
  Network<S> net(3, build_graph, seed);
  if (draw_index(4) == 0) net.add_parameter("detached", 2, 0.5);
  for (const std::string& name : net.tensor_names()) {
    for (S& value : net.tensor(name).reshaped())
      value += static_cast<S>(random.uniform() - 0.5) / 4;
  }
  return net;
}

}  // namespace test

// The values in terms of which a network is written as a function of its input.
#pragma once

#include <array>
#include <initializer_list>
#include <span>
#include <utility>

#include "ffwd/network/graph_builder.hpp"
#include "ffwd/network/layers.hpp"

namespace ffwd {

template <std::floating_point S>
class Node;

namespace detail {

// The operations on nodes that need their private parts.
template <class S>
struct NodeOps {
  // Returns the layers of the network that `function` defines.
  template <class Function>
  static List<LayerSpec<S>> trace(Index input_size, Function& function) {
    const Node<S> input(std::make_shared<GraphBuilder<S>>(input_size), 0);
    if constexpr (std::convertible_to<std::invoke_result_t<Function&, Node<S>>, Node<S>>) {
      const Node<S> output = function(Node<S>(input));
      check_same_network(input, output);
      return input.builder_->finish(output.index_);
    } else {
      static_assert(false, "the function must `return` one Node; join several with concatenate()");
      return {};
    }
  }

  FFWD_COLD static Node<S> add(OpPointer<S> op, std::span<const Node<S>> inputs) {
    LayerSpec<S> spec{{std::move(op)}, {}};
    for (const Node<S>& input : inputs) {
      check_same_network(inputs[0], input);
      spec.inputs.push_back(input.index_);
    }
    return {inputs[0].builder_, inputs[0].builder_->add(std::move(spec))};
  }

  // The same, after broadcasting each input of size 1 to the size of the others.
  FFWD_COLD static Node<S> add_elementwise(std::string_view operation, OpPointer<S> op,
                                           List<Node<S>> inputs) {
    Node<S> widest = inputs[0];
    for (const Node<S>& input : inputs) {
      check_same_network(widest, input);
      if (widest.size() == 1) widest = input;
      if (input.size() != 1 && input.size() != widest.size())
        throw_error({"the operands of ", operation, " are ", widest.describe(), " and ",
                     input.describe(), "; expected equal sizes, or a size of 1"});
    }
    for (Node<S>& input : inputs) {
      if (input.size() < widest.size())
        input = add(OpFactory<S>::make_broadcast(widest.size()), {&input, 1});
    }
    return add(std::move(op), inputs);
  }

  // Each operand is a node or a number.
  template <class Function, class... Operands>
  static Node<S> add_formula(std::string_view operation, Function&& function,
                             const Operands&... operands) {
    Formula formula;
    List<Node<S>> inputs;
    const auto to_symbol = [&]<class Operand>(const Operand& operand) -> Symbol {
      if constexpr (Arithmetic<Operand>) {
        return operand;
      } else {
        inputs.push_back(operand);
        return formula.variable(static_cast<int>(inputs.count() - 1));
      }
    };
    const auto result = [&](const auto&... symbols) -> Symbol {
      if constexpr (std::is_void_v<decltype(function(symbols...))>) {
        static_assert(false, "the formula returns nothing; end it with a `return` statement");
        return {};
      } else {
        return function(symbols...);
      }
    };
    const std::array symbols{to_symbol(operands)...};
    const int result_index = std::apply(result, symbols).get_node_index(formula);
    OpPointer<S> op =
        OpFactory<S>::make_elementwise(std::move(formula), inputs.count(), result_index);
    return add_elementwise(operation, std::move(op), std::move(inputs));
  }

  static void check_same_network(const Node<S>& a, const Node<S>& b) {
    if (a.builder_ != b.builder_)
      throw_error({b.describe(), " belongs to another network than ", a.describe()});
  }
};

// The scalar of the first node among some nodes and numbers.
template <class... Operands>
struct NodeScalar {};
template <class S, class... Rest>
struct NodeScalar<Node<S>, Rest...> {
  using Type = S;
};
template <Arithmetic Number, class... Rest>
struct NodeScalar<Number, Rest...> : NodeScalar<Rest...> {};

template <class... Operands>
using NodeOpsFor = NodeOps<typename NodeScalar<Operands...>::Type>;

}  // namespace detail

/// Numbers and at least one node. The nodes have one scalar type.
template <class... Operands>
concept NodeOperands =
    requires { typename detail::NodeScalar<Operands...>::Type; } &&
    ((detail::Arithmetic<Operands> ||
      std::same_as<Operands, Node<typename detail::NodeScalar<Operands...>::Type>>) &&
     ...);

/// A vector that a network computes for each sample. It is a handle, valid only in the function
/// that defines the network. Error messages number the nodes in the order of their creation.
template <std::floating_point S>
class Node {
 public:
  /// @name Copying
  /// @{

  /// A move is a copy, so no node is ever empty.
  Node(const Node&) = default;
  Node& operator=(const Node&) = default;
  /// @}
  ~Node() = default;

  /// The number of its values.
  Index size() const { return builder_->get_size(index_); }

  /// `count` of its values, from index `first` on.
  Node slice(Count first, Count count) const {
    if (first < 0 || count < 1 || count > size() - first)
      detail::throw_error(
          {"slice(", Index{first}, ", ", Index{count}, ") of ", describe(),
           " is out of range; expected first >= 0, count >= 1 and first + count <= ", size()});
    if (count == size()) return *this;
    detail::List<Index> indices;
    for (Index i = 0; i < count; ++i) indices.push_back(first + i);
    return detail::NodeOps<S>::add(detail::OpFactory<S>::make_select(std::move(indices)),
                                   {this, 1});
  }

  /// A new trained vector of this node's network, with every value set to `initial`. `name` is an
  /// identifier, by which Network::tensor() finds it.
  Node add_parameter(std::string_view name, Count size, double initial = 0) const {
    return {builder_,
            builder_->add({{detail::OpFactory<S>::make_parameter(name, size, initial)}, {}})};
  }

  /// Applies a layer or an activation, with new parameters unless it is Shared.
  Node operator|(const Layer<S>& layer) const {
    return {builder_, builder_->apply(index_, layer.specs())};
  }

  /// Applies the layers in order.
  Node operator|(const std::vector<Layer<S>>& layers) const {
    Node result = *this;
    for (const Layer<S>& layer : layers) result = result | layer;
    return result;
  }

 private:
  friend struct detail::NodeOps<S>;

  Node(std::shared_ptr<detail::GraphBuilder<S>> builder, Index index)
      : builder_(std::move(builder)), index_(index) {}

  std::string describe() const { return builder_->describe(index_); }

  std::shared_ptr<detail::GraphBuilder<S>> builder_;
  Index index_;
};

/// The values of `parts`, one after another.
template <std::floating_point S>
Node<S> concatenate(const std::vector<Node<S>>& parts) {
  if (parts.empty()) detail::throw_error({"concatenate has no parts; expected at least 1"});
  if (parts.size() == 1) return parts[0];
  return detail::NodeOps<S>::add(detail::OpFactory<S>::make_concatenate(), parts);
}

/// The same for a braced list.
template <std::floating_point S>
Node<S> concatenate(std::initializer_list<Node<S>> parts) {
  return concatenate(std::vector<Node<S>>(parts));
}

/// The sum of the values of `node`, as a node of size 1.
template <std::floating_point S>
Node<S> reduce_sum(const Node<S>& node) {
  if (node.size() == 1) return node;
  return detail::NodeOps<S>::add(detail::OpFactory<S>::make_reduce_sum(), {&node, 1});
}

/// Applies `formula` to each element of the operands. It takes `auto` arguments and is called once,
/// to record its operations, from which all its derivatives follow.
template <class Formula, class... Operands>
  requires NodeOperands<Operands...>
auto elementwise(Formula formula, const Operands&... operands) {
  return detail::NodeOpsFor<Operands...>::add_formula("elementwise", formula, operands...);
}

/// @name Elementwise arithmetic
/// @{

/// Between nodes and numbers. A node of size 1 is broadcast.
template <class A, class B>
  requires NodeOperands<A, B>
auto operator+(const A& a, const B& b) {
  using S = detail::NodeScalar<A, B>::Type;
  if constexpr (std::same_as<A, B>)
    return detail::NodeOps<S>::add_elementwise("+", detail::OpFactory<S>::make_sum(), {a, b});
  else
    return detail::NodeOps<S>::add_formula("+", [](auto x, auto y) { return x + y; }, a, b);
}

template <class A, class B>
  requires NodeOperands<A, B>
auto operator*(const A& a, const B& b) {
  using S = detail::NodeScalar<A, B>::Type;
  if constexpr (std::same_as<A, B>)
    return detail::NodeOps<S>::add_elementwise("*", detail::OpFactory<S>::make_product(), {a, b});
  else
    return detail::NodeOps<S>::add_formula("*", [](auto x, auto y) { return x * y; }, a, b);
}

template <class A, class B>
  requires NodeOperands<A, B>
auto operator-(const A& a, const B& b) {
  return detail::NodeOpsFor<A, B>::add_formula("-", [](auto x, auto y) { return x - y; }, a, b);
}

template <class A, class B>
  requires NodeOperands<A, B>
auto operator/(const A& a, const B& b) {
  return detail::NodeOpsFor<A, B>::add_formula("/", [](auto x, auto y) { return x / y; }, a, b);
}

template <std::floating_point S>
Node<S> operator-(const Node<S>& a) {
  return a * -1;
}

template <class A, class B>
  requires NodeOperands<A, B>
auto minimum(const A& a, const B& b) {
  return detail::NodeOpsFor<A, B>::add_formula(
      "minimum", [](auto x, auto y) { return minimum(x, y); }, a, b);
}

template <class A, class B>
  requires NodeOperands<A, B>
auto maximum(const A& a, const B& b) {
  return detail::NodeOpsFor<A, B>::add_formula(
      "maximum", [](auto x, auto y) { return maximum(x, y); }, a, b);
}
/// @}

}  // namespace ffwd

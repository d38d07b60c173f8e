// A vector in generated C, and the forward-mode derivative of an operation on such vectors.
#pragma once

#include "ffwd/autodiff/derivative.hpp"

namespace ffwd::detail {

// A vector of `size` elements. `primal` and `tangent` are the expressions of element i.
struct CValue {
  Symbol primal;
  Symbol tangent = 0;
  Index size = 1;
};

// Differentiates the operation in a formula of its own, and substitutes the arguments into that.
inline Symbol compute_tangent(Operation operation, const List<CValue>& arguments) {
  Formula formula;
  const Symbol variables[] = {formula.variable(0), formula.variable(1), formula.variable(2)};
  const Symbol y = Symbol::make_operation(operation, variables[0], variables[1], variables[2]);
  const Symbol seed = 1;
  Differentiator differentiator;
  differentiator.differentiate(formula, {&y, 1}, {&seed, 1});
  List<Symbol> substitutes;
  Symbol tangent = 0;
  for (int k = 0; k < 3; ++k) {
    const int partial = differentiator.get_adjoint(k).get_node_index(formula);
    while (substitutes.count() <= partial) {
      const Formula::Node& node = formula.nodes[substitutes.count()];
      const auto get_argument = [&](std::size_t i) {
        return node.arguments[i] < 0 ? 0 : substitutes[node.arguments[i]];
      };
      substitutes.push_back(
          node.op == Operation::variable ? arguments[node.arguments[0]].primal
          : node.op == Operation::constant
              ? node.value()
              : Symbol::make_operation(node.op, get_argument(0), get_argument(1), get_argument(2)));
    }
    tangent += Symbol::make_operation(Operation::multiply_no_nan, substitutes[partial],
                                      arguments[k].tangent);
  }
  return tangent;
}

}  // namespace ffwd::detail

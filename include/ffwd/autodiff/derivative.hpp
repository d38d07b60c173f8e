// Symbolic differentiation, which appends the derivatives' nodes to a formula.
#pragma once

#include <numbers>
#include <span>

#include "ffwd/autodiff/formula.hpp"
#include "ffwd/core/function_ref.hpp"

namespace ffwd::detail {

// Liveness analysis: for each node, the last node that uses it in computing the results, or -1. A
// result stays live to the end.
inline void find_last_uses(const Formula& formula, std::span<const int> results,
                           List<int>& last_uses) {
  last_uses.assign(formula.nodes.size(), -1);
  for (const int result : results) last_uses[result] = static_cast<int>(last_uses.size());
  for (int i = static_cast<int>(last_uses.size()) - 1; i >= 0; --i) {
    for (const int argument : formula.nodes[i].arguments) {
      if (last_uses[i] >= 0 && !formula.nodes[i].is_leaf() && argument >= 0 &&
          last_uses[argument] < 0)
        last_uses[argument] = i;
    }
  }
}

// Reverse-mode differentiation, in time proportional to the formula's length.
class Differentiator {
 public:
  void reserve(std::size_t nodes) { adjoints_.reserve(nodes); }

  // Adds to `formula` the derivatives of Σ seeds[i] × outputs[i], with the seeds held constant.
  FFWD_COLD void differentiate(Formula& formula, std::span<const Symbol> outputs,
                               std::span<const Symbol> seeds) {
    adjoints_.assign(formula.nodes.size(), 0);
    for (std::size_t i = 0; i < outputs.size(); ++i) accumulate(formula, outputs[i], seeds[i]);
    for (std::ptrdiff_t node = adjoints_.count() - 1; node >= 0; --node) {
      if (!adjoints_[node].is(0) && !formula.nodes[node].is_leaf()) propagate(formula, node);
    }
  }

  // The derivative with respect to a variable, after differentiate().
  Symbol get_adjoint(int node) const { return adjoints_[node]; }

 private:
  void accumulate(Formula& formula, const Symbol& x, const Symbol& term) {
    if (!x.is_constant()) adjoints_[x.get_node_index(formula)] += term;
  }

  // A branch that `select` did not take has an adjoint of 0, but its partial derivatives may be
  // infinite or NaN, so the chain rule multiplies with multiply_no_nan.
  void propagate(Formula& formula, std::ptrdiff_t node) {
    const Operation op = formula.nodes[node].op;
    const std::array<int, 3> arguments = formula.nodes[node].arguments;
    const Symbol adjoint = adjoints_[node];
    const Symbol y = formula[node];
    const Symbol a = formula[arguments[0]];
    const Symbol b = arguments[1] < 0 ? 0 : formula[arguments[1]];
    const auto apply_chain_rule = [&](const Symbol& x, const Symbol& partial) {
      if (!x.is_constant())
        accumulate(formula, x,
                   Symbol::make_operation(Operation::multiply_no_nan, adjoint, partial));
    };
    switch (op) {
      case Operation::abs: return accumulate(formula, a, Symbol::blend(a < 0, -adjoint, adjoint));
      case Operation::sqrt: return apply_chain_rule(a, 0.5 / y);
      case Operation::exp: return apply_chain_rule(a, y);
      case Operation::expm1: return apply_chain_rule(a, y + 1);
      case Operation::log: return apply_chain_rule(a, 1 / a);
      case Operation::log1p: return apply_chain_rule(a, 1 / (a + 1));
      case Operation::tanh: return apply_chain_rule(a, 1 - y * y);
      case Operation::erfc:
        return apply_chain_rule(a, ffwd::exp(-(a * a)) * (-2 * std::numbers::inv_sqrtpi));
      case Operation::sin: return apply_chain_rule(a, ffwd::cos(a));
      case Operation::cos: return apply_chain_rule(a, -ffwd::sin(a));
      case Operation::copy: return apply_chain_rule(a, 1);
      case Operation::add: return apply_chain_rule(a, 1), apply_chain_rule(b, 1);
      case Operation::subtract: return apply_chain_rule(a, 1), apply_chain_rule(b, -1);
      case Operation::multiply:
      case Operation::multiply_no_nan: return apply_chain_rule(a, b), apply_chain_rule(b, a);
      case Operation::divide:
        return apply_chain_rule(a, 1 / b), apply_chain_rule(b, b.is_constant() ? 0 : -y / b);
      case Operation::select:
        accumulate(formula, b, Symbol::blend(a, adjoint, 0));
        return accumulate(formula, formula[arguments[2]], Symbol::blend(a, 0, adjoint));
      default: return;  // A comparison is piecewise constant.
    }
  }

  List<Symbol> adjoints_;  // of each node
};

}  // namespace ffwd::detail

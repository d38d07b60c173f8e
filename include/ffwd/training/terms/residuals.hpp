// Compiles a condition's formula into the jet components that it reads, and the programs that
// compute its residuals and their derivatives from those.
#pragma once

#include <algorithm>
#include <map>

#include "ffwd/autodiff/program.hpp"
#include "ffwd/kernels/jet.hpp"
#include "ffwd/training/terms/condition_variables.hpp"

namespace ffwd::detail {

// Second derivatives that occur only in one linear combination, as in a Laplacian, share one jet
// component. To find them, the formula is rewritten with each such combination held as a
// LinearCombination, until a nonlinear operation or a result reads it.
class Residuals {
 public:
  // A variable: an output in one component, unless `component` is point_variable or
  // parameter_variable.
  struct JetVariable {
    Index component, index;
  };

  List<JetVariable> jet_variables;
  List<Index> directions;  // the input of each component of first derivatives
  List<SecondOrderTerm> terms;
  Index component_count = 1;
  Index count = 0;

  Program values;  // gives the residuals
  Program cost;    // gives ½ Σ r², and then its derivative with respect to each variable
  // Takes the variables and a seed for each residual, and gives the derivatives of Σ seed r.
  Program vjp;

  Residuals() = default;

  FFWD_COLD Residuals(const Formula& traced, std::span<const int> results)
      : count(std::ssize(results)) {
    List<int> last_uses;
    find_last_uses(traced, results, last_uses);
    for (Index i = 0; i < traced.nodes.count(); ++i) {
      if (last_uses[i] >= 0) add_directions(traced.nodes[i]);
    }
    component_count += directions.count();
    List<LinearCombination> nodes(traced.nodes.size());
    for (Index i = 0; i < traced.nodes.count(); ++i) {
      if (last_uses[i] >= 0) nodes[i] = rewrite(traced.nodes[i], nodes);
    }
    List<Symbol> residuals;
    for (const int result : results) residuals.push_back(to_symbol(nodes[result]));
    compile(residuals);
  }

 private:
  static constexpr int seed_variable = -3;

  using SecondOrderSum =
      std::map<std::array<Index, 2>, double>;  // the weight of each pair of components

  // `remainder`, plus a weighted sum of second derivatives of each output.
  struct LinearCombination {
    Symbol remainder;
    std::map<Index, SecondOrderSum> sums_by_output{};

    void add(const LinearCombination& other, double factor) {
      remainder += other.remainder * factor;
      for (const auto& [output, sum] : other.sums_by_output) {
        for (const auto& [pair, weight] : sum) sums_by_output[output][pair] += factor * weight;
      }
    }
    bool is_constant() const { return remainder.is_constant() && sums_by_output.empty(); }
  };

  // Counted from 1, as the components of first derivatives are.
  Index get_component(Index input) const {
    return 1 + (std::ranges::find(directions, input) - directions.begin());
  }

  void add_directions(const Formula::Node& node) {
    if (node.op != Operation::variable || node.arguments[0] < 0) return;
    for (const int input : {node.arguments[1], node.arguments[2]}) {
      if (input >= 0 && get_component(input) > directions.count()) directions.push_back(input);
    }
  }

  Symbol add_variable(Index component, Index index) {
    const Symbol variable = formula_.variable(static_cast<int>(component), static_cast<int>(index));
    if (const int node = variable.get_node_index(formula_);
        variable_nodes_.empty() || node > variable_nodes_.back()) {
      variable_nodes_.push_back(node);
      jet_variables.push_back({component, index});
    }
    return variable;
  }

  LinearCombination rewrite(const Formula::Node& node, const List<LinearCombination>& rewritten) {
    const auto [i, j, k] = node.arguments;
    if (node.op == Operation::constant) return {node.value()};
    if (node.op == Operation::variable) {
      if (k >= 0) return {0, {{i, {{{get_component(j), get_component(k)}, 1}}}}};
      return {i < 0 ? add_variable(i, j) : add_variable(j < 0 ? 0 : get_component(j), i)};
    }
    LinearCombination sum;
    if (node.op == Operation::add || node.op == Operation::subtract) {
      sum = rewritten[i];
      sum.add(rewritten[j], node.op == Operation::add ? 1 : -1);
    } else if (node.op == Operation::multiply && rewritten[i].is_constant()) {
      sum.add(rewritten[j], rewritten[i].remainder.value());
    } else if (node.op == Operation::divide && rewritten[j].is_constant()) {
      sum.add(rewritten[i], 1 / rewritten[j].remainder.value());
    } else {
      const Symbol a = to_symbol(rewritten[i]);
      const Symbol b = j < 0 ? 0 : to_symbol(rewritten[j]);
      sum.remainder = Symbol::make_operation(node.op, a, b, k < 0 ? 0 : to_symbol(rewritten[k]));
    }
    return sum;
  }

  // Sums that differ only by a factor are one component.
  Symbol to_symbol(const LinearCombination& combination) {
    Symbol value = combination.remainder;
    for (const auto& [output, traced] : combination.sums_by_output) {
      SecondOrderSum sum;
      double factor = 0;
      for (const auto& [pair, weight] : traced) {
        if (factor == 0) factor = weight;
        if (weight != 0) sum[pair] = weight / factor;
      }
      if (sum.empty()) continue;
      const auto [entry, is_new] = sums_.try_emplace(sum, component_count);
      for (const auto& [pair, weight] : is_new ? sum : SecondOrderSum())
        terms.push_back({component_count, pair[0], pair[1], weight});
      if (is_new) ++component_count;
      value += factor * add_variable(entry->second, output);
    }
    return value;
  }

  void compile(const List<Symbol>& residuals) {
    Differentiator differentiator;
    const auto append_derivatives = [&](const List<Symbol>& seeds, List<int>& results) {
      differentiator.differentiate(formula_, residuals, seeds);
      for (Index v = 0; v < variable_nodes_.count(); ++v) {
        const Symbol derivative = jet_variables[v].component == point_variable
                                      ? 0
                                      : differentiator.get_adjoint(variable_nodes_[v]);
        results.push_back(derivative.get_node_index(formula_));
      }
    };
    List<int> results;
    for (const Symbol& residual : residuals) results.push_back(residual.get_node_index(formula_));
    values.assign(formula_, variable_nodes_, results);

    Symbol squares;
    for (const Symbol& residual : residuals) squares += residual * residual;
    results.assign(1, (squares * 0.5).get_node_index(formula_));
    append_derivatives(residuals, results);
    cost.assign(formula_, variable_nodes_, results);

    List<Symbol> seeds;
    List<int> arguments = variable_nodes_;
    for (int i = 0; i < count; ++i) {
      seeds.push_back(formula_.variable(seed_variable, i));
      arguments.push_back(seeds.back().get_node_index(formula_));
    }
    results.clear();
    append_derivatives(seeds, results);
    vjp.assign(formula_, arguments, results);
  }

  Formula formula_;
  List<int> variable_nodes_;              // the node of each of `jet_variables`
  std::map<SecondOrderSum, Index> sums_;  // the jet component of each distinct sum
};

}  // namespace ffwd::detail

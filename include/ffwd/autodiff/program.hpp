// A formula compiled into steps, each of which applies one operation to a chunk of values.
#pragma once

#include "ffwd/autodiff/derivative.hpp"
#include "ffwd/kernels/block.hpp"

namespace ffwd::detail {

// The location of a step's argument or result.
struct Operand {
  enum class Kind { none, constant, array, slot } kind = Kind::none;
  int index = 0;  // of the caller's array, or of a slot in scratch memory
  double value = 0;
};

struct FormulaStep {
  Operation op;
  Operand result;
  std::array<Operand, 3> arguments;
};

class Program {
 public:
  static constexpr Index min_scratch_size = 4096;

  void reserve(std::size_t nodes) {
    steps_.reserve(nodes);
    node_operands_.reserve(nodes);
    last_uses_.reserve(nodes);
    free_slots_.reserve(nodes);
  }

  // The caller's arrays will hold the variables and then the results, in the order of these nodes.
  FFWD_COLD void assign(const Formula& formula, std::span<const int> variables,
                        std::span<const int> results) {
    using Kind = Operand::Kind;
    find_last_uses(formula, results, last_uses_);
    node_operands_.assign(formula.nodes.size(), {});
    steps_.clear();
    free_slots_.clear();
    slot_count_ = 0;
    int array = 0;
    for (const int node : variables) node_operands_[node] = {Kind::array, array++};
    for (const int node : results) {
      if (!formula.nodes[node].is_leaf()) node_operands_[node] = {Kind::array, array};
      ++array;
    }
    for (int i = 0; i < formula.nodes.count(); ++i) {
      const Formula::Node& node = formula.nodes[i];
      if (node.op == Operation::constant) node_operands_[i] = {Kind::constant, 0, node.value()};
      if (last_uses_[i] >= 0 && !node.is_leaf()) add_step(node, i);
    }
    // Copies the remaining results, which are constants, variables or duplicates.
    array = static_cast<int>(variables.size());
    for (const int node : results) {
      if (node_operands_[node].kind != Kind::array || node_operands_[node].index != array)
        steps_.push_back({Operation::copy, {Kind::array, array}, {node_operands_[node]}});
      ++array;
    }
  }

  std::span<const FormulaStep> steps() const { return steps_; }
  Index slot_count() const { return max_index(1, slot_count_); }

 private:
  void add_step(const Formula::Node& node, int i) {
    FormulaStep step{node.op, {}, {}};
    for (std::size_t k = 0; k < 3 && node.arguments[k] >= 0; ++k) {
      const int argument = node.arguments[k];
      step.arguments[k] = node_operands_[argument];
      if (last_uses_[argument] != i || node_operands_[argument].kind != Operand::Kind::slot)
        continue;
      free_slots_.push_back(node_operands_[argument].index);
      last_uses_[argument] = -1;  // so that x * x frees x once
    }
    if (node_operands_[i].kind == Operand::Kind::none) {
      if (free_slots_.empty()) free_slots_.push_back(slot_count_++);
      node_operands_[i] = {Operand::Kind::slot, free_slots_.back()};
      free_slots_.pop_back();
    }
    step.result = node_operands_[i];
    steps_.push_back(step);
  }

  List<FormulaStep> steps_;
  int slot_count_ = 0;

  List<Operand> node_operands_;  // of each node
  List<int> last_uses_;
  List<int> free_slots_;
};

}  // namespace ffwd::detail

// The statements and local variables of a generated C function.
#pragma once

#include <map>
#include <set>
#include <string>

#include "ffwd/autodiff/derivative.hpp"
#include "ffwd/io/c/c_syntax.hpp"

namespace ffwd::detail {

// Elementwise expressions are Symbols of one Formula, whose variables are C operands. They become
// statements only when a loop assigns them, so a chain of elementwise operations is one loop.
template <class S>
class CFunctionBody {
 public:
  struct Operand {
    std::string text;        // # is the element's index
    std::string variable{};  // the variable that it reads, if that may otherwise be unused
    std::string prologue{};  // statements that must precede it, also with #
  };

  // In `statement`, such as "s0 += %", % is the value.
  struct Assignment {
    std::string statement;
    Symbol value;
  };

  Symbol add_operand(Operand operand) {
    if (!operand.variable.empty()) unread_variables_.insert(operand.variable);
    formula_.nodes.push_back({Operation::variable, {static_cast<int>(operands_.count()), -1, -1}});
    operands_.push_back(std::move(operand));
    return formula_[formula_.nodes.count() - 1];
  }

  Symbol add_array_operand(const std::string& name) { return add_operand({name + "[#]", name}); }

  // Whether get_element() can address `symbol`.
  bool is_addressable(const Symbol& symbol) {
    const Operand* const operand = find_operand(symbol);
    return symbol.is_constant() || (operand != nullptr && operand->prologue.empty());
  }

  // The name of the array whose elements `symbol` is, or "".
  std::string find_array(const Symbol& symbol) {
    const Operand* const operand = find_operand(symbol);
    return operand != nullptr && operand->text == operand->variable + "[#]" ? operand->variable
                                                                            : "";
  }

  std::string get_element(const Symbol& symbol, std::string_view index) {
    if (symbol.is_constant()) return format_c_number<S>(symbol.value());
    mark_read(symbol);
    return replace_character(find_operand(symbol)->text, '#', index);
  }

  void mark_read(const Symbol& operand) {
    unread_variables_.erase(find_operand(operand)->variable);
  }

  // Invalidates the symbols that were created after the last call of retain_symbols().
  void discard_symbols() { formula_.nodes.resize(retained_node_count_); }
  void retain_symbols() { retained_node_count_ = formula_.nodes.size(); }

  void declare_array(const std::string& name, Index size) {
    if (name != "output") array_sizes_[name] = max_index(array_sizes_[name], size);
  }

  // Returns the name of a new variable.
  std::string declare_scalar(double initial_value) {
    std::string name = str_cat({"s", scalar_count_++});
    append(str_cat({"$ ", name, " = ", format_c_number<S>(initial_value), ";\n"}));
    return name;
  }

  void append(const std::string& statements) { statements_ += statements; }

  // Runs the assignments for each i in [0, count). All values are computed before any is assigned.
  void append_loop(Index count, const List<Assignment>& assignments) {
    append(format_c_loop("i", count, format_assignments(assignments, "i")));
  }

  // Element 0 of `value`, in a variable.
  Symbol load_first(const Symbol& value) {
    const Operand* const operand = find_operand(value);
    if (value.is_constant() || (operand != nullptr && operand->text == operand->variable))
      return value;
    const std::string name = declare_scalar(0);
    append(str_cat({"{\n", indent(format_assignments({{name + " = %", value}}, "0")), "}\n"}));
    return add_operand({name, name});
  }

  Index get_stack_scalar_count() const {
    Index count = scalar_count_;
    for (const auto& [name, size] : array_sizes_) count += size;
    return count;
  }

  // The sum of `count` elements, in a scalar variable.
  Symbol accumulate(const Symbol& term, Index count) {
    if (term.is_constant()) return term * count;
    const std::string total = declare_scalar(0);
    append_loop(count, {{total + " += %", term}});
    return add_operand({total, total});
  }

  // The largest of `initial_value` and `count` elements. It ignores NaN unless `propagates_nan`.
  Symbol reduce_max(const Symbol& term, Index count, double initial_value,
                    bool propagates_nan = false) {
    const std::string name = declare_scalar(initial_value);
    const Symbol maximum = add_operand({name, name});
    const Symbol is_number = Symbol::make_operation(Operation::equal, term, term);
    const Symbol new_maximum = Symbol::blend(maximum < term, term, maximum);
    append_loop(count, {{name + " = %", propagates_nan ? Symbol::blend(is_number, new_maximum, term)
                                                       : new_maximum}});
    return maximum;
  }

  std::string format_statements() const {
    std::string text;
    for (const auto& [name, size] : array_sizes_) text += str_cat({"$ ", name, "[", size, "];\n"});
    text += statements_;
    for (const std::string& name : unread_variables_) text += str_cat({"(void)", name, ";\n"});
    return text;
  }

 private:
  const Operand* find_operand(const Symbol& symbol) {
    if (symbol.is_constant()) return nullptr;
    const Formula::Node& node = formula_.nodes[symbol.get_node_index(formula_)];
    return node.op == Operation::variable ? &operands_[node.arguments[0]] : nullptr;
  }

  static bool is_comparison(Operation operation) {
    using enum Operation;
    return operation == less || operation == less_equal || operation == equal;
  }

  // Replaces each 1 / (1 + exp(t)) by a copy of t, and returns the indices of those nodes.
  static std::set<int> fuse_sigmoids(Formula& formula) {
    const auto get_argument = [&](const Formula::Node& node, std::size_t k) {
      return formula.nodes[node.arguments[k]];
    };
    const auto applies_to_one = [&](const Formula::Node& node, Operation op) {
      return node.op == op && get_argument(node, 0).op == Operation::constant &&
             get_argument(node, 0).value() == 1;
    };
    std::set<int> indices;
    for (int i = 0; i < formula.nodes.count(); ++i) {
      Formula::Node& quotient = formula.nodes[i];
      if (!applies_to_one(quotient, Operation::divide) ||
          !applies_to_one(get_argument(quotient, 1), Operation::add))
        continue;
      const Formula::Node power = get_argument(get_argument(quotient, 1), 1);
      if (power.op != Operation::exp) continue;
      quotient = {Operation::copy, power.arguments};
      indices.insert(i);
    }
    return indices;
  }

  // Each operation defines a local, so that both branches of a selection are evaluated and a
  // compiler can vectorize the loop.
  std::string format_assignments(const List<Assignment>& assignments, std::string_view index) {
    List<int> results;
    for (const Assignment& assignment : assignments)
      results.push_back(assignment.value.get_node_index(formula_));
    Formula fused = formula_;
    const std::set<int> sigmoids = fuse_sigmoids(fused);
    List<int> last_uses;
    find_last_uses(fused, results, last_uses);
    std::map<int, std::string> expressions;
    std::string text;
    Index local_count = 0;
    for (int i = 0; i < formula_.nodes.count(); ++i) {
      if (last_uses[i] < 0) continue;
      const Formula::Node& node = fused.nodes[i];
      if (node.op == Operation::variable)
        text += replace_character(operands_[node.arguments[0]].prologue, '#', index);
      expressions[i] =
          node.is_leaf() ? get_element(formula_[i], index) : format_operation(node, expressions);
      if (sigmoids.contains(i)) expressions[i] = str_cat({"@_sigmoid(-", expressions[i], ")"});
      const bool is_result = last_uses[i] == last_uses.count();
      if ((node.is_leaf() || is_comparison(node.op)) && !(is_result && results.count() > 1))
        continue;
      const std::string name = str_cat({"t", local_count++});
      text += str_cat({"const $ ", name, " = ", std::exchange(expressions[i], name), ";\n"});
    }
    for (Index i = 0; i < results.count(); ++i)
      text += replace_character(assignments[i].statement, '%', expressions[results[i]]) + ";\n";
    return text;
  }

  static std::string format_operation(const Formula::Node& node,
                                      std::map<int, std::string>& expressions) {
    const std::string& a = expressions[node.arguments[0]];
    const std::string& b = expressions[node.arguments[1]];
    const std::string& c = expressions[node.arguments[2]];
    switch (node.op) {
      using enum Operation;
      case abs: return str_cat({"fabs~(", a, ")"});
      case sqrt: return str_cat({"sqrt~(", a, ")"});
      case sin: return str_cat({"sin~(", a, ")"});
      case cos: return str_cat({"cos~(", a, ")"});
      case exp: return str_cat({"@_exp(", a, ")"});
      case expm1: return str_cat({"@_expm1(", a, ")"});
      case log: return str_cat({"@_log(", a, ")"});
      case log1p: return str_cat({"@_log1p(", a, ")"});
      case tanh: return str_cat({"@_tanh(", a, ")"});
      case erfc: return str_cat({"@_erfc(", a, ")"});
      case add: return str_cat({a, " + ", b});
      case subtract: return str_cat({a, " - ", b});
      case multiply: return str_cat({a, " * ", b});
      case multiply_no_nan: return str_cat({a, " == 0 || ", b, " == 0 ? 0 : ", a, " * ", b});
      case divide: return str_cat({a, " / ", b});
      case less: return str_cat({"($)(", a, " < ", b, ")"});
      case less_equal: return str_cat({"($)(", a, " <= ", b, ")"});
      case equal: return str_cat({"($)(", a, " == ", b, ")"});
      case select:  // A condition that was cast from a comparison needs neither the cast nor > 0.
        return str_cat(
            {"@_select(", a.starts_with("($)(") ? a.substr(3) : a + " > 0", ", ", b, ", ", c, ")"});
      case copy:
      case constant:
      case variable: break;
    }
    return a;
  }

  Formula formula_;
  std::size_t retained_node_count_ = 0;
  List<Operand> operands_;
  std::set<std::string> unread_variables_;
  std::map<std::string, Index> array_sizes_;
  Index scalar_count_ = 0;
  std::string statements_;
};

}  // namespace ffwd::detail

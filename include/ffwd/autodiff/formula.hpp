// The expression graph of a user's formula, which is traced by calling it on Symbol arguments. It
// can be differentiated any number of times, and evaluated on blocks of values.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "ffwd/autodiff/operation.hpp"
#include "ffwd/core/list.hpp"

namespace ffwd::detail {

class Symbol;

// The nodes are in topological order, and each represents one distinct expression.
struct Formula {
  struct Node {
    Operation op;
    std::array<int, 3> arguments{-1, -1, -1};  // For a variable, its identifiers.
    std::uint64_t bits = 0;                    // of a constant

    bool operator==(const Node&) const = default;
    bool is_leaf() const { return op >= Operation::constant; }
    double value() const { return std::bit_cast<double>(bits); }
  };

  static constexpr std::ptrdiff_t max_node_count = 100'000;

  List<Node> nodes;

  Symbol variable(int a, int b = -1, int c = -1);
  Symbol operator[](std::ptrdiff_t node);

  // Eliminates common subexpressions among only the recent nodes, so that tracing takes linear
  // time.
  FFWD_NOINLINE int add(const Node& node) {
    const std::ptrdiff_t oldest = node.op == Operation::variable ? 0 : nodes.count() - 256;
    for (std::ptrdiff_t i = nodes.count() - 1; i >= 0 && i >= oldest; --i) {
      if (nodes[i] == node) return static_cast<int>(i);
    }
    if (nodes.count() == max_node_count)
      throw_error({"a formula and its derivatives have more than the limit of ", max_node_count,
                   " operations"});
    nodes.push_back(node);
    return static_cast<int>(nodes.count() - 1);
  }
};

// A constant, or a node of a formula. It has all the operations of a pack, and is its own mask
// type.
class Symbol : public PackBase {
 public:
  using Values = Symbol;

  Symbol() = default;
  Symbol(Formula& formula, int node) : formula_(&formula), node_(node) {}
  template <Arithmetic Number>
  Symbol(Number number) : value_(static_cast<double>(number)) {}

  bool is_constant() const { return formula_ == nullptr; }
  bool is(double number) const { return is_constant() && value_ == number; }
  double value() const { return value_; }

  int get_node_index(Formula& formula) const {
    if (!is_constant()) return node_;
    return formula.add({.op = Operation::constant, .bits = std::bit_cast<std::uint64_t>(value_)});
  }

  // Simplifies identities such as x + 0 and x × 1, which are most of the terms of a derivative.
  FFWD_NOINLINE static Symbol make_operation(Operation op, Symbol a, Symbol b = 0, Symbol c = 0) {
    using enum Operation;
    Formula* const formula = a.formula_ ? a.formula_ : b.formula_ ? b.formula_ : c.formula_;
    if (formula == nullptr) {
      dispatch_operation(op, [&](auto static_op) {
        a.value_ = compute_operation<static_op.value>(a.value_, b.value_, c.value_);
      });
      return a;
    }
    if (op == multiply_no_nan && (a.is_constant() || b.is_constant())) op = multiply;
    if ((op == add || op == multiply) && b.node_ < a.node_) std::swap(a, b);  // a constant first
    if (op == select && (a.is_constant() || b.is_same(c))) return a.value_ > 0 ? b : c;
    if ((op == add && a.is(0)) || (op == multiply && a.is(1))) return b;
    if ((op == multiply || op == divide) && a.is(0)) return a;
    if (op == subtract && b.is(0)) return a;
    if (op == subtract && a.is(0)) return -b;
    if (op == add && a.is_same(b)) return a * 2;
    if (op == multiply && a.is_constant() && formula->nodes[b.node_].op == multiply) {
      const auto inner = formula->nodes[b.node_].arguments;
      if (const Symbol factor = (*formula)[inner[0]]; factor.is_constant())
        return a * factor * (*formula)[inner[1]];
    }
    return {*formula,
            formula->add({op,
                          {a.get_node_index(*formula), op > copy ? b.get_node_index(*formula) : -1,
                           op == select ? c.get_node_index(*formula) : -1}})};
  }

  Symbol call(std::string_view function) const {
#define FFWD_MATCH(name) \
  if (function == #name) return make_operation(Operation::name, *this);
    FFWD_EACH_FUNCTION(FFWD_MATCH)
#undef FFWD_MATCH
    throw_error({"a formula cannot call ", function});
  }

  static Symbol blend(const Symbol& condition, const Symbol& if_true, const Symbol& if_false) {
    return make_operation(Operation::select, condition, if_true, if_false);
  }
  friend Symbol lane_max(const Symbol& x, const Symbol& limit) {
    return blend(x < limit, limit, x);
  }
  friend Symbol lane_min(const Symbol& x, const Symbol& limit) {
    return blend(limit < x, limit, x);
  }

  Symbol operator+() const { return *this; }
  Symbol operator-() const { return *this * -1; }
  Symbol operator+(const Symbol& b) const { return make_operation(Operation::add, *this, b); }
  Symbol operator-(const Symbol& b) const { return make_operation(Operation::subtract, *this, b); }
  Symbol operator*(const Symbol& b) const { return make_operation(Operation::multiply, *this, b); }
  Symbol operator/(const Symbol& b) const { return make_operation(Operation::divide, *this, b); }
  Symbol& operator+=(const Symbol& b) { return *this = *this + b; }
  Symbol& operator-=(const Symbol& b) { return *this = *this - b; }
  Symbol& operator*=(const Symbol& b) { return *this = *this * b; }
  Symbol& operator/=(const Symbol& b) { return *this = *this / b; }

  Symbol operator<(const Symbol& b) const { return make_operation(Operation::less, *this, b); }
  Symbol operator<=(const Symbol& b) const {
    return make_operation(Operation::less_equal, *this, b);
  }
  Symbol operator>(const Symbol& b) const { return b < *this; }
  Symbol operator>=(const Symbol& b) const { return b <= *this; }
  Symbol operator==(const Symbol& b) const { return make_operation(Operation::equal, *this, b); }
  Symbol operator!=(const Symbol& b) const { return !(*this == b); }
  Symbol operator!() const { return Symbol(1) - *this; }
  Symbol operator&&(const Symbol& b) const { return *this * b; }
  Symbol operator||(const Symbol& b) const { return blend(*this, 1, b); }

  // It is declared only so that a call such as std::sin(x) gives this message. A conversion to
  // double would make `flag ? 0.0 : x` ambiguous.
  template <std::same_as<long double> Number>
  operator Number() const {
    static_assert(
        false,
        "a value in a formula is not a double; write ffwd::sin(x) in place of std::sin(x), "
        "and likewise for abs, sqrt, exp, log, tanh, cos, minimum and maximum");
    return 0;
  }

  // Exact matches, which that conversion cannot make ambiguous.
#define FFWD_OPERATOR(op)                     \
  template <Arithmetic Number>                \
  Symbol operator op(Number number) const {   \
    return this->operator op(Symbol(number)); \
  }
  FFWD_OPERATOR(+)
  FFWD_OPERATOR(-)
  FFWD_OPERATOR(*)
  FFWD_OPERATOR(/)
  FFWD_OPERATOR(<)
  FFWD_OPERATOR(<=)
  FFWD_OPERATOR(>)
  FFWD_OPERATOR(>=)
#undef FFWD_OPERATOR

 private:
  bool is_same(const Symbol& other) const { return node_ == other.node_ && value_ == other.value_; }

  Formula* formula_ = nullptr;
  int node_ = -1;
  double value_ = 0;
};

inline Symbol Formula::variable(int a, int b, int c) {
  return {*this, add({Operation::variable, {a, b, c}})};
}

inline Symbol Formula::operator[](std::ptrdiff_t node) {
  if (nodes[node].op == Operation::constant) return nodes[node].value();
  return {*this, static_cast<int>(node)};
}

}  // namespace ffwd::detail

// Formulas in one variable z, expanded into sums of terms.
//
// Expansion makes the order and the grouping of an exporter's arithmetic irrelevant:
// ½ z (1 + erf u) and (z erf u + z) / 2 both become ½ z + ½ z erf u.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>
#include <vector>

#include "ffwd/core/range.hpp"

namespace ffwd::detail::onnx::symbolic {

inline constexpr double max_double = (std::numeric_limits<double>::max)();

// A function that formulas treat as opaque.
struct ElementaryFunction {
  std::string_view name;
  double (*value)(double);
  double low = -max_double;  // bounds of its range
  double high = max_double;
  bool is_odd = false;  // Whether f(−x) = −f(x).
};

namespace functions {
inline constexpr ElementaryFunction erf{"erf", [](double x) { return std::erf(x); }, -1, 1, true};
inline constexpr ElementaryFunction exp{"exp", [](double x) { return std::exp(x); }, 0};
inline constexpr ElementaryFunction log{"log", [](double x) { return std::log(x); }};
inline constexpr ElementaryFunction reciprocal{"reciprocal", [](double x) { return 1 / x; }};
inline constexpr ElementaryFunction sigmoid{"sigmoid",
                                            [](double x) { return 1 / (1 + std::exp(-x)); }, 0, 1};
inline constexpr ElementaryFunction sin{"sin", [](double x) { return std::sin(x); }, -1, 1, true};
inline constexpr ElementaryFunction softplus{
    "softplus", [](double x) { return std::fmax(x, 0) + std::log1p(std::exp(-std::abs(x))); }, 0};
inline constexpr ElementaryFunction sqrt{"sqrt", [](double x) { return std::sqrt(x); }};
inline constexpr ElementaryFunction tanh{"tanh", [](double x) { return std::tanh(x); }, -1, 1,
                                         true};
}  // namespace functions

struct Term;

// A sum of terms in which like terms are combined. Zero has no terms.
using Formula = std::vector<Term>;

struct Call {
  const ElementaryFunction* function;
  Formula argument;
};

// factor × z^power × the product of the calls, which are sorted by name.
struct Term {
  double factor = 1;
  int power = 0;
  std::vector<Call> calls{};

  bool is_constant() const { return power == 0 && calls.empty(); }
};

// The relative difference of `a` and `b`, or 0 if it is below 1e-14.
inline double compute_difference(double a, double b) {
  if (!is_finite(a) || !is_finite(b)) return 1;
  if (a == b) return 0;
  const double relative = std::abs(a - b) / std::fmax(std::abs(a), std::abs(b));
  return relative < 1e-14 ? 0 : relative;
}

inline double compute_difference(const Formula& a, const Formula& b);

inline double compute_structure_difference(const Term& a, const Term& b) {
  if (a.power != b.power || a.calls.size() != b.calls.size()) return 1;
  double max_difference = 0;
  for (std::size_t i = 0; i < a.calls.size(); ++i) {
    if (a.calls[i].function->name != b.calls[i].function->name) return 1;
    max_difference =
        std::fmax(max_difference, compute_difference(a.calls[i].argument, b.calls[i].argument));
  }
  return max_difference;
}

// The largest relative difference between corresponding constants, or 1 if the structures differ.
inline double compute_difference(const Formula& a, const Formula& b) {
  if (a.size() != b.size()) return 1;
  double max_difference = 0;
  for (const Term& expected : b) {
    double min_difference = 1;
    for (const Term& term : a) {
      min_difference =
          std::fmin(min_difference, std::fmax(compute_difference(term.factor, expected.factor),
                                              compute_structure_difference(term, expected)));
    }
    max_difference = std::fmax(max_difference, min_difference);
  }
  return max_difference;
}

// Adds `term` to `sum`. A term with a call is kept even if its factor is 0, because 0 log z is
// undefined for z < 0.
inline void add_term(Formula& sum, Term term) {
  const auto like_term = std::ranges::find_if(
      sum, [&](const Term& other) { return compute_structure_difference(other, term) == 0; });
  if (like_term != sum.end()) {
    term.factor = compute_difference(like_term->factor, -term.factor) == 0
                      ? 0
                      : like_term->factor + term.factor;
    sum.erase(like_term);
  }
  if (term.factor != 0 || !term.calls.empty()) sum.push_back(std::move(term));
}

inline Formula constant(double value) { return value == 0 ? Formula{} : Formula{Term{value}}; }

inline Formula sum(Formula a, const Formula& b) {
  for (const Term& term : b) add_term(a, term);
  return a;
}

inline Formula product(const Formula& a, const Formula& b) {
  if (a.empty() != b.empty()) {  // Zero has no terms, but the calls must be kept.
    return product(a.empty() ? b : a, {Term{0}});
  }
  Formula result;
  for (const Term& left : a) {
    for (const Term& right : b) {
      Term term{left.factor * right.factor, left.power + right.power, left.calls};
      for (const Call& call : right.calls) {
        const auto name = [](const Call& other) { return other.function->name; };
        term.calls.insert(std::ranges::upper_bound(term.calls, name(call), {}, name), call);
      }
      add_term(result, std::move(term));
    }
  }
  return result;
}

// The factor of z^power, among the terms that have no call.
inline double get_coefficient(const Formula& formula, int power) {
  for (const Term& term : formula) {
    if (term.power == power && term.calls.empty()) return term.factor;
  }
  return 0;
}

inline bool is_constant(const Formula& formula) {
  return std::ranges::all_of(formula, &Term::is_constant);
}

inline bool is_linear(const Formula& formula) {
  return std::ranges::all_of(
      formula, [](const Term& term) { return term.power <= 1 && term.calls.empty(); });
}

// If `formula` is a constant plus a multiple of one call, returns the term of that call. Otherwise
// returns null.
inline const Term* find_single_call(const Formula& formula) {
  if (std::ranges::count(formula, false, &Term::is_constant) != 1) return nullptr;
  const Term& term = *std::ranges::find(formula, false, &Term::is_constant);
  return term.power == 0 && term.calls.size() == 1 ? &term : nullptr;
}

// Returns f(argument) in canonical form.
inline Formula call(const ElementaryFunction& f, const Formula& argument) {
  if (is_constant(argument)) return constant(f.value(get_coefficient(argument, 0)));
  if (f.is_odd && get_coefficient(argument, 1) < 0)
    return {Term{-1, 0, {Call{&f, product(argument, constant(-1))}}}};
  const Term* const inner = find_single_call(argument);
  if (f.name == functions::reciprocal.name && get_coefficient(argument, 0) == 1 &&
      inner != nullptr && inner->factor == 1 &&
      inner->calls[0].function->name == functions::exp.name) {
    return call(functions::sigmoid, product(inner->calls[0].argument, constant(-1)));
  }
  return {Term{1, 0, {Call{&f, argument}}}};
}

inline double evaluate_at(const Formula& formula, double z) {
  double total = 0;
  for (const Term& term : formula) {
    double value = term.factor * std::pow(z, term.power);
    for (const Call& inner : term.calls)
      value *= inner.function->value(evaluate_at(inner.argument, z));
    total += value;
  }
  return total;
}

// A measure of the size of `formula`, including nested arguments.
inline int get_complexity(const Formula& formula) {
  int complexity = 0;
  for (const Term& term : formula) {
    complexity += 1 + term.power / 2;
    for (const Call& inner : term.calls) complexity += get_complexity(inner.argument);
  }
  return complexity;
}

}  // namespace ffwd::detail::onnx::symbolic

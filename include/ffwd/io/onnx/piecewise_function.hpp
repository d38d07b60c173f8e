// Exact piecewise functions of one variable z, with a formula for each interval of the real line.
//
// A maximum, an absolute value or a comparison only adds breakpoints. So max(z, 0), (z + |z|) / 2
// and where(z > 0, z, 0) have the same representation.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "ffwd/io/onnx/formula.hpp"

namespace ffwd::detail::onnx::symbolic {

// The lower end of an interval, which excludes `z` if `is_exclusive` is true.
struct Breakpoint {
  double z = -max_double;
  bool is_exclusive = false;

  auto operator<=>(const Breakpoint&) const = default;
};

// A segment extends to the start of the next one.
struct Segment {
  Breakpoint start;
  Formula formula;
};

class PiecewiseFunction {
 public:
  PiecewiseFunction(double value) : segments_{{{}, constant(value)}} {}

  // A function that is larger than any activation becomes unknown, which bounds time and memory.
  explicit PiecewiseFunction(std::vector<Segment> segments) {
    int complexity = 0;
    for (Segment& segment : segments) append(std::move(segment));
    for (const Segment& segment : segments_) complexity += 1 + get_complexity(segment.formula);
    if (complexity > 32) segments_.clear();
  }

  static PiecewiseFunction from_formula(Formula formula) {
    return PiecewiseFunction(std::vector<Segment>{{{}, std::move(formula)}});
  }
  static PiecewiseFunction variable() { return from_formula({Term{1, 1}}); }

  // The result of an operation that has no exact representation. It propagates like a NaN.
  static PiecewiseFunction unknown() { return PiecewiseFunction(std::vector<Segment>{}); }

  bool is_known() const { return !segments_.empty(); }
  bool is_linear() const {
    return segments_.size() == 1 && symbolic::is_linear(segments_[0].formula);
  }
  const std::vector<Segment>& segments() const { return segments_; }

  // The function's value, if it is constant.
  std::optional<double> get_constant() const {
    if (segments_.size() != 1 || !is_constant(segments_[0].formula)) return std::nullopt;
    return get_coefficient(segments_[0].formula, 0);
  }

  const Formula& get_formula_at(Breakpoint breakpoint) const {
    return std::prev(std::ranges::upper_bound(segments_, breakpoint, {}, &Segment::start))->formula;
  }

 private:
  // Merges redundant segments, so that equal functions have equal segments.
  void append(Segment next) {
    if (segments_.size() > 1 && segments_.back().start.z == next.start.z) {
      // The last segment is a single point, such as the one between z < 0 and z > 0.
      const auto covers_point = [&](const Formula& formula) {
        const double z = next.start.z;
        return compute_difference(evaluate_at(formula, z),
                                  evaluate_at(segments_.back().formula, z)) == 0;
      };
      const bool merges_with_next = covers_point(next.formula);
      if (merges_with_next || covers_point(segments_[segments_.size() - 2].formula))
        segments_.pop_back();
      if (merges_with_next) next.start.is_exclusive = false;
    }
    if (segments_.empty() || compute_difference(segments_.back().formula, next.formula) != 0)
      segments_.push_back(std::move(next));
  }

  std::vector<Segment> segments_;
};

// The largest relative difference between corresponding constants, or 1 if the structures differ.
inline double compute_difference(const PiecewiseFunction& a, const PiecewiseFunction& b) {
  if (!a.is_known() || a.segments().size() != b.segments().size()) return 1;
  double max_difference = 0;
  for (std::size_t i = 0; i < a.segments().size(); ++i) {
    max_difference = std::fmax(
        max_difference, compute_difference(a.segments()[i].start.z, b.segments()[i].start.z));
    max_difference = std::fmax(
        max_difference, compute_difference(a.segments()[i].formula, b.segments()[i].formula));
  }
  return max_difference;
}

// Applies `rule` to the formulas of `operands`, on each interval between their breakpoints.
template <class Rule, class... Functions>
PiecewiseFunction combine_segments(const Rule& rule, const Functions&... operands) {
  std::vector<Breakpoint> breakpoints;
  for (const PiecewiseFunction* function : {&operands...}) {
    if (!function->is_known()) return PiecewiseFunction::unknown();
    for (const Segment& segment : function->segments()) {
      const auto position = std::ranges::lower_bound(breakpoints, segment.start);
      if (position == breakpoints.end() || *position != segment.start)
        breakpoints.insert(position, segment.start);
    }
  }
  std::vector<Segment> segments;
  segments.reserve(breakpoints.size());
  for (const Breakpoint breakpoint : breakpoints)
    segments.push_back({breakpoint, rule(operands.get_formula_at(breakpoint)...)});
  return PiecewiseFunction(std::move(segments));
}

inline PiecewiseFunction apply(const ElementaryFunction& f, const PiecewiseFunction& a) {
  return combine_segments([&](const Formula& argument) { return call(f, argument); }, a);
}

inline PiecewiseFunction operator+(const PiecewiseFunction& a, const PiecewiseFunction& b) {
  return combine_segments(sum, a, b);
}
inline PiecewiseFunction operator*(const PiecewiseFunction& a, const PiecewiseFunction& b) {
  return combine_segments(product, a, b);
}
inline PiecewiseFunction operator-(const PiecewiseFunction& a) { return a * -1; }
inline PiecewiseFunction operator-(const PiecewiseFunction& a, const PiecewiseFunction& b) {
  return a + -b;
}
inline PiecewiseFunction operator/(const PiecewiseFunction& a, const PiecewiseFunction& b) {
  return a * apply(functions::reciprocal, b);
}

// Whether the value at a == b must be exact, as for a comparison, or not, as for a maximum.
enum class TiePolicy { exact, ignored };

// A linear formula that is positive exactly where `formula` is, if one is known.
inline std::optional<Formula> find_linear_with_same_sign(const Formula& formula, TiePolicy ties) {
  if (is_linear(formula)) return formula;
  const Term* const term = find_single_call(formula);
  if (term == nullptr || term->factor == 0) return std::nullopt;
  const auto& [function, argument] = term->calls[0];
  const double crossing = -get_coefficient(formula, 0) / term->factor;  // the call's value at a tie
  const double sign = term->factor > 0 ? 1 : -1;
  if (function->name == functions::exp.name && crossing > 0 && is_linear(argument))
    return product(sum(argument, constant(-std::log(crossing))), constant(sign));
  if (ties == TiePolicy::ignored && crossing <= function->low) return constant(sign);
  if (ties == TiePolicy::ignored && crossing >= function->high) return constant(-sign);
  return std::nullopt;
}

// 1 where a > b, and 0 elsewhere.
inline PiecewiseFunction greater(const PiecewiseFunction& a, const PiecewiseFunction& b,
                                 TiePolicy ties = TiePolicy::exact) {
  const PiecewiseFunction a_minus_b = a - b;
  const std::vector<Segment>& segments = a_minus_b.segments();
  std::vector<Segment> step_segments;
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const std::optional<Formula> linear = find_linear_with_same_sign(segments[i].formula, ties);
    if (!linear) return PiecewiseFunction::unknown();
    const double slope = get_coefficient(*linear, 1);
    const double offset = get_coefficient(*linear, 0);
    const Breakpoint start = segments[i].start;
    const Breakpoint end =
        i + 1 < segments.size() ? segments[i + 1].start : Breakpoint{max_double, true};
    const Breakpoint root{slope == 0 ? offset : -offset / slope, slope > 0};
    if (std::isnan(root.z)) return PiecewiseFunction::unknown();
    if (slope == 0) step_segments.push_back({start, constant(offset > 0 ? 1 : 0)});
    if (slope != 0 && start < root) step_segments.push_back({start, constant(slope < 0 ? 1 : 0)});
    if (slope != 0 && root < end)
      step_segments.push_back({start < root ? root : start, constant(slope > 0 ? 1 : 0)});
  }
  return PiecewiseFunction(std::move(step_segments));
}

inline PiecewiseFunction where(const PiecewiseFunction& condition, const PiecewiseFunction& a,
                               const PiecewiseFunction& b) {
  if (!std::ranges::all_of(condition.segments(), is_constant, &Segment::formula))
    return PiecewiseFunction::unknown();
  return combine_segments(
      [](const Formula& condition_value, const Formula& if_true, const Formula& if_false) {
        return condition_value.empty() ? if_false : if_true;
      },
      condition, a, b);
}

inline PiecewiseFunction maximum(const PiecewiseFunction& a, const PiecewiseFunction& b) {
  return where(greater(a, b, TiePolicy::ignored), a, b);
}
inline PiecewiseFunction minimum(const PiecewiseFunction& a, const PiecewiseFunction& b) {
  return where(greater(a, b, TiePolicy::ignored), b, a);
}

// No activation is a cosine.
inline PiecewiseFunction cos(const PiecewiseFunction& /*a*/) {
  return PiecewiseFunction::unknown();
}
inline PiecewiseFunction erf(const PiecewiseFunction& a) { return apply(functions::erf, a); }
inline PiecewiseFunction exp(const PiecewiseFunction& a) { return apply(functions::exp, a); }
inline PiecewiseFunction log(const PiecewiseFunction& a) { return apply(functions::log, a); }
inline PiecewiseFunction sigmoid(const PiecewiseFunction& a) {
  return apply(functions::sigmoid, a);
}
inline PiecewiseFunction sin(const PiecewiseFunction& a) { return apply(functions::sin, a); }
inline PiecewiseFunction softplus(const PiecewiseFunction& a) {
  return apply(functions::softplus, a);
}
inline PiecewiseFunction sqrt(const PiecewiseFunction& a) { return apply(functions::sqrt, a); }
inline PiecewiseFunction tanh(const PiecewiseFunction& a) { return apply(functions::tanh, a); }

inline PiecewiseFunction pow(const PiecewiseFunction& a, const PiecewiseFunction& b) {
  const std::optional<double> base = a.get_constant();
  const std::optional<double> exponent = b.get_constant();
  if (base && exponent) return std::pow(*base, *exponent);
  if (base && *base > 0) return exp(b * std::log(*base));
  if (exponent == -1) return 1 / a;
  if (exponent == -0.5) return 1 / sqrt(a);
  if (exponent == 0.5) return sqrt(a);
  if (exponent == 1) return a;
  if (exponent == 2) return a * a;
  return exponent == 3 ? a * a * a : PiecewiseFunction::unknown();
}

}  // namespace ffwd::detail::onnx::symbolic

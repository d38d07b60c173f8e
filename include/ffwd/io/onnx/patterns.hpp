// Identifies the activation that a piecewise function computes, by structural comparison with
// patterns.
#pragma once

#include <optional>
#include <vector>

#include "ffwd/io/onnx/elementwise.hpp"
#include "ffwd/kernels/policy.hpp"

namespace ffwd::detail::onnx::symbolic {

// The relative tolerance for constants, which covers a few roundings to float.
inline constexpr double float_tolerance = 4 * double{std::numeric_limits<float>::epsilon()};

struct LinearFunction {
  double slope = 1;
  double offset = 0;

  bool operator==(const LinearFunction&) const = default;
  PiecewiseFunction apply_to(const PiecewiseFunction& x) const { return slope * x + offset; }
};

// The constant and linear terms of `formula`.
inline LinearFunction get_linear_part(const Formula& formula) {
  return {get_coefficient(formula, 1), get_coefficient(formula, 0)};
}

// Properties of a function of u, the activation's argument, from which the patterns derive their
// parameters. A wrong candidate only makes its pattern fail to match.
struct ParameterCandidates {
  LinearFunction left, right;                // the linear parts of the two outermost segments
  double first_breakpoint, last_breakpoint;  // 0 if there is only one segment
};

// Calls `pattern` with each activation and its piecewise function. Only activations with parameters
// are listed explicitly. A second pattern covers a form that expansion does not reduce to the
// first. The earlier pattern wins a tie.
template <class Pattern>
void for_each_pattern(const PiecewiseFunction& u, const ParameterCandidates& candidates,
                      const Pattern& pattern) {
  const double slope = candidates.left.slope / candidates.right.slope;
  const double alpha = (candidates.right.offset - candidates.left.offset) / candidates.right.slope;
  const double gain = std::abs(candidates.right.slope);
  const auto visit_graph = [&](auto f) { pattern(f, f.graph(u)); };
  const auto visit_if_parameterless = [&]<class F>(F f) {
    if constexpr (
        !std::same_as<F, Identity> && !requires { f.parameters(); } && requires { f.graph(u); })
      visit_graph(f);
  };
  std::apply([&](auto... built_ins) { (visit_if_parameterless(built_ins), ...); },
             BuiltInActivations{});
  visit_graph(LeakyRelu{slope});
  if (alpha > 0) visit_graph(Elu{alpha});
  if (alpha > 0) visit_graph(Selu{alpha, gain});
  visit_graph(Sine{});
  if (candidates.first_breakpoint < candidates.last_breakpoint)
    visit_graph(Clip{candidates.first_breakpoint, candidates.last_breakpoint});
  if (const double breakpoint = candidates.first_breakpoint;
      breakpoint != 0 && std::abs(breakpoint) < unbounded) {
    pattern(Clip{breakpoint, unbounded}, maximum(u, breakpoint));
    pattern(Clip{-unbounded, breakpoint}, minimum(u, breakpoint));
  }

  const PiecewiseFunction expanded_softplus = relu(u) + log(1 + exp(-abs(u)));
  pattern(GeluTanh{}, gelu_tanh(u));
  pattern(Softplus{}, expanded_softplus);
  pattern(Mish{}, u * tanh(expanded_softplus));
  // PyTorch returns u above a threshold. For u >= 14, Softplus rounds to the same float.
  pattern(Softplus{}, where(greater(u, std::fmax(candidates.last_breakpoint, 14)), u, softplus(u)));
}

// Represents outer(f(inner(z))), where f is the activation `name`.
struct ActivationMatch {
  LinearFunction inner;
  std::string_view name;
  std::vector<double> parameters;
  LinearFunction outer;
};

// The candidates for an activation's argument: ±z, and ± the first linear argument of a call.
inline std::vector<LinearFunction> find_inner_candidates(const PiecewiseFunction& function) {
  std::vector<LinearFunction> linear_functions{{1, 0}, {-1, 0}};
  for (const Segment& segment : function.segments()) {
    for (const Term& term : segment.formula) {
      for (const Call& inner : term.calls) {
        const LinearFunction linear = get_linear_part(inner.argument);
        if (is_linear(inner.argument) && !std::ranges::contains(linear_functions, linear))
          return {
              linear_functions[0], linear_functions[1], linear, {-linear.slope, -linear.offset}};
      }
    }
  }
  return linear_functions;
}

inline ParameterCandidates find_parameter_candidates(const PiecewiseFunction& function,
                                                     LinearFunction inner) {
  const auto to_function_of_u = [&](const Segment& segment) -> LinearFunction {
    const LinearFunction linear = get_linear_part(segment.formula);
    return {linear.slope / inner.slope, linear.offset - linear.slope / inner.slope * inner.offset};
  };
  const std::vector<Segment>& segments = function.segments();
  ParameterCandidates candidates{to_function_of_u(segments.front()),
                                 to_function_of_u(segments.back()), 0, 0};
  if (segments.size() > 1) {
    candidates.first_breakpoint = inner.slope * segments[1].start.z + inner.offset;
    candidates.last_breakpoint = inner.slope * segments.back().start.z + inner.offset;
  }
  if (inner.slope > 0) return candidates;
  return {candidates.right, candidates.left, candidates.last_breakpoint,
          candidates.first_breakpoint};
}

// The only linear function that could map `pattern` to `function`. One non-constant term determines
// its slope.
inline std::optional<LinearFunction> find_outer_function(const PiecewiseFunction& function,
                                                         const PiecewiseFunction& pattern) {
  if (function.segments().size() != pattern.segments().size()) return std::nullopt;
  for (std::size_t i = function.segments().size(); i-- > 0;) {
    const Formula& actual = function.segments()[i].formula;
    const Formula& expected = pattern.segments()[i].formula;
    const auto variable_term = std::ranges::find(expected, false, &Term::is_constant);
    if (variable_term == expected.end()) continue;
    for (const Term& term : actual) {
      if (compute_structure_difference(term, *variable_term) > float_tolerance) continue;
      const double slope = term.factor / variable_term->factor;
      const Formula offset = sum(constant(get_coefficient(actual, 0)),
                                 constant(-slope * get_coefficient(expected, 0)));
      return LinearFunction{slope, get_coefficient(offset, 0)};
    }
    break;
  }
  return std::nullopt;
}

// Among the matching patterns, prefers one whose outer function is the identity, and then the
// smallest residual.
inline std::optional<ActivationMatch> match_activation(const PiecewiseFunction& function) {
  if (!function.is_known()) return std::nullopt;
  std::optional<ActivationMatch> best;
  std::pair best_rank{true, float_tolerance};
  for (const LinearFunction inner : find_inner_candidates(function)) {
    const auto try_pattern = [&]<class F>(F policy, const PiecewiseFunction& pattern) {
      const std::optional<LinearFunction> outer = find_outer_function(function, pattern);
      if (!outer) return;
      // The offset is subtracted first, since a large one would mask differences between segments.
      const double residual =
          compute_difference((function - outer->offset) / outer->slope, pattern);
      const bool is_unscaled =
          outer->offset == 0 && compute_difference(outer->slope, 1) < float_tolerance;
      if (residual >= float_tolerance || std::pair{!is_unscaled, residual} >= best_rank) return;
      best_rank = {!is_unscaled, residual};
      best = {inner, F::name, get_policy_parameters(policy),
              is_unscaled ? LinearFunction{} : *outer};
    };
    for_each_pattern(inner.apply_to(PiecewiseFunction::variable()),
                     find_parameter_candidates(function, inner), try_pattern);
    if (best_rank == std::pair{false, 0.0}) break;
  }
  return best;
}

}  // namespace ffwd::detail::onnx::symbolic

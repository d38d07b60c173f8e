// Limited-memory BFGS, with a line search for the Wolfe conditions.
#pragma once

#include <cmath>
#include <deque>

#include "ffwd/solvers/problem.hpp"
#include "ffwd/training/objective.hpp"
#include "ffwd/training/terms/output_term.hpp"

namespace ffwd::detail {

template <class S>
class Lbfgs final : public Problem<S> {
 public:
  using Problem<S>::Problem;

 private:
  static constexpr std::size_t max_pair_count = 20;

  struct CurvaturePair {
    Vector<double> step, gradient_change;
    double inverse_curvature;
    double alpha = 0;
  };

  std::optional<Point> evaluate(const Vector<double>& weights) override {
    Point point{.weights = this->round_weights(weights)};
    const std::optional<double> cost = accumulate_objective<S>(
        accumulator_, this->model,
        {.cost = &this->options.cost,
         .scale = 1 / static_cast<double>(max_index(1, this->data.size()))},
        this->jacobian_term ? static_cast<LossTerm<S>&>(*this->jacobian_term) : target_term_,
        this->data, this->conditions);
    if (!cost) return std::nullopt;
    point.cost = *cost;
    point.value = *cost + this->get_penalty(point.weights);
    point.gradient =
        flatten(accumulator_.stored()).template cast<double>().cwiseProduct(this->weight_scales) +
        this->penalties.cwiseProduct(point.weights);
    for (const auto& condition : this->conditions)
      point.condition_costs.push_back(condition->last_loss);
    return is_finite(point.value + point.gradient.squaredNorm()) ? std::optional(std::move(point))
                                                                 : std::nullopt;
  }

  bool advance(Point& current) override {
    if (this->has_converged(current)) return false;
    if (search_line(current, find_direction(current))) return true;
    if (pairs_.empty()) return false;
    pairs_.clear();  // The curvature pairs may be stale, so it retries with steepest descent.
    return search_line(current, find_direction(current));
  }

  // The two-loop recursion.
  Vector<double> find_direction(const Point& current) {
    Vector<double> direction = -current.gradient;
    for (auto pair = pairs_.rbegin(); pair != pairs_.rend(); ++pair) {
      pair->alpha = pair->inverse_curvature * pair->step.dot(direction);
      direction -= pair->alpha * pair->gradient_change;
    }
    // Without curvature pairs, the step has a norm of at most 1, and is no longer than the one at
    // which the linearized cost is 0.
    direction /=
        pairs_.empty()
            ? std::fmax(direction.norm(),
                        current.value > 0 ? direction.squaredNorm() / current.value : 0)
            : pairs_.back().inverse_curvature * pairs_.back().gradient_change.squaredNorm();
    for (const CurvaturePair& pair : pairs_) {
      direction +=
          (pair.alpha - pair.inverse_curvature * pair.gradient_change.dot(direction)) * pair.step;
    }
    return direction;
  }

  bool search_line(Point& current, const Vector<double>& direction) {
    const double directional_derivative = current.gradient.dot(direction);
    double step_length = 1;
    double lower_bound = 0;
    double upper_bound = 0;  // 0 until a step fails the sufficient decrease condition
    for (int trial = 0; directional_derivative < 0 && trial < 30; ++trial) {
      std::optional<Point> candidate = evaluate(current.weights + step_length * direction);
      if (!candidate ||
          candidate->value >= current.value + 1e-4 * step_length * directional_derivative) {
        upper_bound = step_length;
      } else if (candidate->gradient.dot(direction) < 0.9 * directional_derivative) {
        lower_bound = step_length;
      } else {
        const Vector<double> change = candidate->gradient - current.gradient;
        pairs_.push_back(
            {step_length * direction, change, 1 / (step_length * direction.dot(change))});
        if (pairs_.size() > max_pair_count) pairs_.pop_front();
        current = std::move(*candidate);
        return true;
      }
      step_length = upper_bound == 0 ? 2 * step_length : (lower_bound + upper_bound) / 2;
    }
    return false;
  }

  GradientAccumulator<S> accumulator_{
      this->threads, {.mode = PlanMode::Derivatives, .has_parameter_gradients = true}};
  TargetTerm<S> target_term_{this->options.cost};
  std::deque<CurvaturePair> pairs_;
};

template <class S>
History run_lbfgs(Network<S>& net, const Batch<S>& data, const PointTerms<S>& conditions,
                  const SolverOptions<S>& options) {
  const FpTrapGuard<S> fp_trap_guard;
  return Lbfgs<S>(net, data, conditions, options).minimize();
}

}  // namespace ffwd::detail

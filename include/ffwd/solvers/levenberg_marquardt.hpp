// Levenberg–Marquardt with geodesic acceleration (Transtrum and Sethna, 2012).
//
// The damped Gauss–Newton step v assumes that the residuals r are linear in the weights θ. For a
// step δ, let e(δ) = r(θ + δ) − r(θ) − J δ be the nonlinear remainder. Then the same factorization
// gives a step that compensates for it:
//
//   δ ← v − (JᵀJ + D)⁻¹ Jᵀ e(δ)
//
// From δ = v this is v + a/2, where a is the geodesic acceleration by a finite difference over the
// whole step. Repeating it adds the higher orders, for one evaluation of r each. A correction is
// kept only if it lowers the cost, so kinks and rounding errors fall back to the plain step.
#pragma once

#include <cmath>

#include "ffwd/solvers/normal_equations.hpp"

namespace ffwd {

/// The limit on the smaller of the parameter count and the residual count. Levenberg–Marquardt
/// stores a square matrix of that size, which at the limit takes 2.2 GB.
inline constexpr Index levenberg_marquardt_limit = 16'384;

namespace detail {

template <class S>
class LevenbergMarquardt final : public Problem<S> {
 public:
  using Problem<S>::Problem;

 private:
  static constexpr int max_correction_count = 5;
  static constexpr double sufficient_gain = 0.9;  // actual ÷ predicted reduction

  struct Step {
    Point point;
    double gain = 0;
    int correction_count = 0;
  };

  void plan() override {
    equations_ = nullptr;
    jacobian_.reset();
    evaluator_.emplace(*this);
    const Index parameter_count = evaluator_->col_count();
    const Index residual_count = evaluator_->row_count();
    if (const Index size = min_index(parameter_count, residual_count);
        size > levenberg_marquardt_limit) {
      const double gigabytes = std::ceil(8e-8 * std::pow(static_cast<double>(size), 2)) / 10;
      throw_error({"the problem has ", parameter_count, " parameters and ", residual_count,
                   " residuals, so Levenberg-Marquardt would need ", gigabytes,
                   " GB; expected at most ", levenberg_marquardt_limit,
                   " of one or the other; use lbfgs() or train()"});
    }
    jacobian_.emplace(*this, *evaluator_);
    if (residual_count < parameter_count)
      equations_ = std::make_unique<DualEquations<S>>(*this, *jacobian_);
    else
      equations_ = std::make_unique<PrimalEquations<S>>(*this, *jacobian_);
  }

  std::optional<Point> evaluate(const Vector<double>& weights) override {
    Point point{.weights = this->round_weights(weights)};
    std::optional<Vector<double>> residuals = evaluator_->compute_residuals(point.weights);
    if (!residuals) return std::nullopt;
    point.residuals = std::move(*residuals);
    point.cost = point.residuals.squaredNorm() / 2;
    point.value = point.cost + this->get_penalty(point.weights);
    point.condition_costs = evaluator_->get_condition_costs(point.residuals);
    for (std::size_t i = 0; i < this->conditions.size(); ++i)
      this->conditions.data()[i]->last_loss = point.condition_costs[i];
    return is_finite(point.value) ? std::optional(std::move(point)) : std::nullopt;
  }

  bool advance(Point& current) override {
    evaluator_->clear_activation_derivatives();
    jacobian_->set_weights(current.weights);
    current.gradient = jacobian_->multiply_transposed(current.residuals) +
                       this->penalties.cwiseProduct(current.weights);
    if (this->has_converged(current)) return false;
    if (damping_ == 0) {
      const Vector<double> diagonal = jacobian_->compute_squared_column_norms() + this->penalties;
      damping_ = 1e-3 * diagonal.maxCoeff() + 1e-30;
    }
    equations_->assemble(damping_);
    for (double growth = 2; growth < 1e6; damping_ *= growth, growth *= 2) {
      std::optional<Step> step = equations_->factor(damping_) ? find_step(current) : std::nullopt;
      if (!step || step->point.value >= current.value) continue;
      // Nielsen's rule (1999). A step that needed many corrections is near the boundary of the
      // trust region, so the damping is then reduced less, which avoids most rejected steps.
      const double min_factor = std::fmax(1, step->correction_count) / max_correction_count;
      damping_ *= std::fmax(min_factor, 1 - std::pow(2 * step->gain - 1, 3));
      current = std::move(step->point);
      return true;
    }
    return false;
  }

  // The best step for the damping that was last factored.
  std::optional<Step> find_step(const Point& current) {
    const Vector<double> velocity = equations_->solve_step(current);
    const double predicted_reduction =
        velocity.dot(equations_->get_damping().cwiseProduct(velocity) - current.gradient) / 2;
    const auto get_gain = [&](const Point& point) {
      return (current.value - point.value) / predicted_reduction;
    };
    std::optional<Point> best = evaluate(current.weights + velocity);
    if (!best) return std::nullopt;
    int correction_count = 0;
    while (correction_count < max_correction_count && get_gain(*best) <= sufficient_gain) {
      ++correction_count;
      const Vector<double> correction = equations_->solve_correction(
          best->residuals - current.residuals, best->weights - current.weights);
      if (correction.norm() > velocity.norm()) break;  // The series diverges.
      std::optional<Point> candidate = evaluate(current.weights + velocity + correction);
      if (!candidate || candidate->value >= best->value) break;
      best = std::move(candidate);
    }
    const double gain = get_gain(*best);
    return Step{std::move(*best), gain, correction_count};
  }

  std::optional<ResidualEvaluator<S>> evaluator_;
  std::optional<Jacobian<S>> jacobian_;
  std::unique_ptr<NormalEquations<S>> equations_;
  double damping_ = 0;
};

template <class S>
History run_levenberg_marquardt(Network<S>& net, const Batch<S>& data,
                                const PointTerms<S>& conditions, SolverOptions<S> options) {
  if (options.cost.is_vector_cost() ||
      (!options.cost.is_default() && options.cost.name() != Quadratic::name)) {
    throw_error({"Levenberg-Marquardt minimises the quadratic cost, not ", options.cost.name(),
                 "; use lbfgs()"});
  }
  const FpTrapGuard<S> fp_trap_guard;
  options.cost = options.cost.is_masked() ? Cost<S>(Masked<Quadratic>{}) : Cost<S>(Quadratic{});
  return LevenbergMarquardt<S>(net, data, conditions, options).minimize();
}

}  // namespace detail
}  // namespace ffwd

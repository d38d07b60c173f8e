// The linear system of a Levenberg–Marquardt step, in whichever of two forms is smaller.
//
// With residuals r, weights θ, a diagonal matrix P of penalties and a damping λ, the step v solves
//
//   (JᵀJ + D) v = −(Jᵀ r + P θ),    D = P + λ I.
#pragma once

#include "ffwd/solvers/jacobian.hpp"
#include "ffwd/solvers/symmetric_matrix.hpp"

namespace ffwd::detail {

template <class S>
class NormalEquations {
 public:
  virtual ~NormalEquations() = default;

  // Forms the matrix from the current Jacobian, for dampings of at least `min_damping`.
  virtual void assemble(double min_damping) = 0;

  // Returns false if the damped matrix is not numerically positive definite.
  virtual bool factor(double damping) = 0;

  // The diagonal of D − P, as it was last factored.
  virtual Vector<double> get_damping() const = 0;

  // v at `point`, whose gradient is Jᵀ r + P θ.
  virtual Vector<double> solve_step(const Point& point) = 0;

  // −(JᵀJ + D)⁻¹ Jᵀ e, where e = change − J step is the nonlinear part of the residuals' change.
  virtual Vector<double> solve_correction(const Vector<double>& change,
                                          const Vector<double>& step) = 0;
};

// Factors JᵀJ + D, which has a row for each parameter.
template <class S>
class PrimalEquations final : public NormalEquations<S> {
 public:
  PrimalEquations(Problem<S>& problem, Jacobian<S>& jacobian)
      : jacobian_(jacobian),
        penalties_(problem.penalties),
        matrix_(problem.model.isa, jacobian.col_count(), problem.threads) {}

  void assemble(double /*min_damping*/) override {
    matrix_.assign_outer_products([&](const auto& add) {
      jacobian_.for_each_row_window([&](const Block<double>& rows, Index /*first_row*/) {
        add(StridedView<double>(rows).transposed(), rows.rows, [](Index /*row*/) { return 1.0; });
      });
    });
  }

  bool factor(double damping) override {
    damping_ = damping;
    return matrix_.factor(penalties_.array() + damping);
  }

  Vector<double> get_damping() const override {
    return Vector<double>::Constant(penalties_.size(), damping_);
  }

  Vector<double> solve_step(const Point& point) override { return -matrix_.solve(point.gradient); }

  Vector<double> solve_correction(const Vector<double>& change,
                                  const Vector<double>& step) override {
    return -matrix_.solve(jacobian_.multiply_transposed_difference(change, step));
  }

 private:
  Jacobian<S>& jacobian_;
  const Vector<double>& penalties_;
  SymmetricMatrix<double> matrix_;
  double damping_ = 0;
};

// Factors J W⁻¹ Jᵀ + λ I, which has a row for each residual, where D = λ W. By the Woodbury
// identity,
//
//   v = −(q + W⁻¹ Jᵀ (J W⁻¹ Jᵀ + λ I)⁻¹ (r − J q)),    q = D⁻¹ P θ.
//
// W is fixed at the smallest λ, so that a rejected step needs no new product. A larger λ then
// scales all of D, which damps the penalized weights a little more than P + λ I would.
template <class S>
class DualEquations final : public NormalEquations<S> {
 public:
  DualEquations(Problem<S>& problem, Jacobian<S>& jacobian)
      : jacobian_(jacobian),
        penalties_(problem.penalties),
        matrix_(problem.model.isa, jacobian.row_count(), problem.threads) {}

  void assemble(double min_damping) override {
    min_damping_ = min_damping;
    inverse_weights_ = min_damping / (penalties_.array() + min_damping);
    matrix_.assign_outer_products([&](const auto& add) {
      jacobian_.for_each_column_window([&](const Block<double>& columns, Index first_col) {
        add(columns, columns.cols, [&](Index col) { return inverse_weights_[first_col + col]; });
      });
    });
  }

  bool factor(double damping) override {
    damping_ = damping;
    return matrix_.factor(Vector<double>::Constant(jacobian_.row_count(), damping));
  }

  Vector<double> get_damping() const override {
    return damping_ + (damping_ / min_damping_ - 1) * penalties_.array();
  }

  Vector<double> solve_step(const Point& point) override {
    if (penalties_.isZero(0)) return solve(point.residuals);
    const Vector<double> q =
        penalties_.cwiseProduct(point.weights).cwiseProduct(inverse_weights_) / damping_;
    return solve_correction(point.residuals, q) - q;
  }

  Vector<double> solve_correction(const Vector<double>& change,
                                  const Vector<double>& step) override {
    return solve(change - jacobian_.multiply(step));
  }

 private:
  // −(JᵀJ + D)⁻¹ Jᵀ y
  Vector<double> solve(const Vector<double>& y) {
    return -inverse_weights_.cwiseProduct(jacobian_.multiply_transposed(matrix_.solve(y)));
  }

  Jacobian<S>& jacobian_;
  const Vector<double>& penalties_;
  SymmetricMatrix<double> matrix_;
  Vector<double> inverse_weights_;  // the diagonal of W⁻¹
  double min_damping_ = 0;
  double damping_ = 0;
};

}  // namespace ffwd::detail

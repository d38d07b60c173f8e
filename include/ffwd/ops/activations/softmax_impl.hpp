// Softmax and its logarithm.
#pragma once

#include "ffwd/kernels/gemm/kernels.hpp"
#include "ffwd/kernels/loss_params.hpp"
#include "ffwd/kernels/row_access.hpp"
#include "ffwd/ops/activations/vector_activation.hpp"

#define FFWD_EACH_ISA "ffwd/ops/activations/softmax.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

// The expansion, as kernels/jet.hpp defines it, of p = softmax z, or of log p = z − log Σ eᶻ, whose
// second term has p as its gradient. Softmax is the gradient of a scalar function, so its
// derivatives are symmetric.
template <class S, bool IsLogarithm>
struct SoftmaxExpansion {
  const S* p;
  Index size;

  void jvp(S* y, const S* u) const {
    const Centered du = center(u);
    for (Index i = 0; i < size; ++i) y[i] = IsLogarithm ? du[i] : p[i] * du[i];
  }

  void jvp(S* y, S w, const S* u, const S* v) const {
    if (!IsLogarithm) return add_second_order(y, w, center(u), center(v));
    const S change = w * get_covariance(center(u), center(v));
    for (Index i = 0; i < size; ++i) y[i] -= change;
  }

  void vjp(S* y, const S* g) const {
    if (!IsLogarithm) return jvp(y, g);
    const S total = sum(g);
    for (Index i = 0; i < size; ++i) y[i] = g[i] - total * p[i];
  }

  void vjp(S* y, S w, const S* g, const S* u) const {
    const Centered du = center(u);
    if (!IsLogarithm) return add_second_order(y, w, center(g), du);
    const S factor = w * sum(g);
    for (Index i = 0; i < size; ++i) y[i] -= factor * p[i] * du[i];
  }

  void vjp(S* y, S w, const S* g, const S* u, const S* v) const {
    const Centered du = center(u);
    const Centered dv = center(v);
    if (IsLogarithm) return add_second_order(y, -w * sum(g), du, dv);
    const Centered dg = center(g);
    const S uv = get_covariance(du, dv);
    const S gv = get_covariance(dg, dv);
    const S gu = get_covariance(dg, du);
    S moment = 0;
    for (Index i = 0; i < size; ++i) moment += p[i] * dg[i] * du[i] * dv[i];
    for (Index i = 0; i < size; ++i)
      y[i] += w * p[i] * (dg[i] * du[i] * dv[i] - moment - uv * dg[i] - gv * du[i] - gu * dv[i]);
  }

  // A vector minus its expectation under p.
  struct Centered {
    const S* values;
    S mean;
    S operator[](Index i) const { return values[i] - mean; }
  };

  FFWD_NOINLINE Centered center(const S* u) const {
    S mean = 0;
    for (Index i = 0; i < size; ++i) mean += p[i] * u[i];
    return {u, mean};
  }

  S sum(const S* g) const {
    S total = 0;
    for (Index i = 0; i < size; ++i) total += g[i];
    return total;
  }

  FFWD_NOINLINE S get_covariance(const Centered& u, const Centered& v) const {
    S total = 0;
    for (Index i = 0; i < size; ++i) total += p[i] * u[i] * v[i];
    return total;
  }

  FFWD_NOINLINE void add_second_order(S* y, S w, const Centered& u, const Centered& v) const {
    const S covariance = get_covariance(u, v);
    for (Index i = 0; i < size; ++i) y[i] += w * p[i] * (u[i] * v[i] - covariance);
  }
};

// The saved tensor is the probabilities.
template <class S, bool IsLogarithm>
class SoftmaxRules final : public VectorActivationRules<S> {
 public:
  void backward(Isa isa, const Block<S>& saved, const Block<S>& grad_output,
                const Block<S>& grad_input) const override {
    FFWD_SELECT_KERNEL(S, isa, softmax_backward<S>)(saved, grad_output, grad_input, IsLogarithm);
  }

  void apply_chain_rule(const JetLayout& layout, Sweep sweep, const S* saved, Index size,
                        const JetPointers<S>& pointers) const override {
    layout.apply_chain_rule(sweep, SoftmaxExpansion<S, IsLogarithm>{saved, size}, pointers);
  }

  S evaluate_cross_entropy(Isa isa, const LossParams<S>& params) const override {
    return FFWD_SELECT_KERNEL(S, isa, softmax_cross_entropy<S>)(params);
  }

  bool accepts_targets(Isa isa, const RowGatherView<S>& rows, S tolerance) const override {
    return FFWD_SELECT_KERNEL(S, isa, rows_sum_to_one<S>)(rows, tolerance);
  }
};

template <class S, bool IsLogarithm>
auto SoftmaxFunction<S, IsLogarithm>::select_kernel(Isa isa) -> Kernel {
  return FFWD_SELECT_KERNEL(S, isa, activate_softmax<S, IsLogarithm>);
}

template <class S, bool IsLogarithm>
const VectorActivationRules<S>* SoftmaxFunction<S, IsLogarithm>::get_rules() {
  static constexpr SoftmaxRules<S, IsLogarithm> rules;
  return &rules;
}

}  // namespace ffwd::detail

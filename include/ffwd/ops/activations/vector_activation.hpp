// The rules of an activation that is not elementwise, but a function of a sample's whole vector.
#pragma once

#include "ffwd/kernels/jet.hpp"
#include "ffwd/simd/isa.hpp"

namespace ffwd::detail {

template <class S>
struct LossParams;

// `saved` is what the forward kernel stores in place of an elementwise activation's f'(z). An
// Activation points to its rules, so only a program that names such an activation compiles them.
template <class S>
class VectorActivationRules {
 public:
  virtual void backward(Isa isa, const Block<S>& saved, const Block<S>& grad_output,
                        const Block<S>& grad_input) const = 0;

  // Propagates one sample's jet in the direction `sweep`.
  virtual void apply_chain_rule(const JetLayout& layout, Sweep sweep, const S* saved, Index size,
                                const JetPointers<S>& pointers) const = 0;

  // The cross-entropy loss, computed from the logits.
  virtual S evaluate_cross_entropy(Isa isa, const LossParams<S>& params) const = 0;

  // Whether each of the contiguous `rows` sums to 1, to within `tolerance`.
  virtual bool accepts_targets(Isa isa, const RowGatherView<S>& rows, S tolerance) const = 0;

 protected:
  ~VectorActivationRules() = default;
};

// Defined in softmax_impl.hpp.
template <class S, bool IsLogarithm>
struct SoftmaxFunction {
  using Kernel = bool (*)(const void*, const S*, const Block<S>&, S*);

  static Kernel select_kernel(Isa isa);
  static const VectorActivationRules<S>* get_rules();
};

}  // namespace ffwd::detail

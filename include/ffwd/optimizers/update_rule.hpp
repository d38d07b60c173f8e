// Optimizers that move each weight by its own gradient alone, and the kernel that runs one.
#pragma once

#include <bit>
#include <span>

#include "ffwd/core/built_in.hpp"
#include "ffwd/kernels/block.hpp"
#include "ffwd/kernels/policy.hpp"
#include "ffwd/optimizers/optimizers.hpp"

namespace ffwd::detail {

// The rule for a step, counted from 1: what prepare() returns, or else the optimizer itself.
template <class O>
auto get_update_rule(const O& optimizer, [[maybe_unused]] Index step) {
  if constexpr (requires { optimizer.prepare(step); })
    return optimizer.prepare(step);
  else
    return optimizer;
}

// The `count` weights from `offset` on, which are at most a pack and are followed by padding.
struct PackRange {
  int offset, count;
};

template <class S>
struct UpdateParams {
  StridedView<S> gradient;
  Block<S> weights;
  S* state = nullptr;      // laid out as the weights are
  Index state_stride = 0;  // from one of a weight's state values to the next
  S learning_rate = 0;
  // If there are any, only these are updated, and the gradient is laid out as the weights are.
  std::span<const PackRange> packs{};
  // If not null, row i of the gradient belongs to row row_indices[i] of the weights, and
  // weights.rows counts these.
  const std::uint32_t* row_indices = nullptr;
};

}  // namespace ffwd::detail

#define FFWD_EACH_ISA "ffwd/optimizers/update_kernel.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd {

/// O has a field `double rate`, its learning rate.
template <class O>
concept HasRate = requires(const O optimizer) {
  { optimizer.rate } -> std::convertible_to<double>;
};

/// O has `static constexpr int states`, the number of values that it keeps for each weight.
template <class O>
concept HasStates = O::states >= 0;

/// O, or what its `prepare(step)` returns, has `T direction(T weight, T gradient, State<T,
/// states>&)`.
template <class O, class T = double>
concept HasDirection = requires(const O optimizer, T x, State<T, O::states> state) {
  { detail::get_update_rule(optimizer, 1).direction(x, x, state) } -> std::convertible_to<T>;
};

/// An optimizer that moves each weight by its own gradient and state.
template <class O>
concept ElementwiseOptimizer =
    HasRate<O> && HasStates<O> && (HasDirection<O, detail::AnyPack> || HasDirection<O>);

namespace detail {

template <class O>
using UpdateRule = decltype(get_update_rule(std::declval<O>(), 1));

template <class S>
struct OptimizerTable {
  using BuiltIns = BuiltInOptimizers;
  using Kernel = bool (*)(const void*, const UpdateParams<S>&);
  using Pointer = Kernel (*)(Isa);

  template <class O>
  static Kernel run(Isa isa) {
    return FFWD_SELECT_POLICY_KERNEL(S, isa, (HasDirection<O, AnyPack>), apply_update,
                                     UpdateRule<O>, O::states);
  }
};

}  // namespace detail
}  // namespace ffwd

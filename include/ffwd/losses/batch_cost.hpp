// A caller's own cost of a whole batch of outputs.
#pragma once

#include <concepts>
#include <type_traits>

#include "ffwd/data/batch.hpp"
#include "ffwd/data/samples.hpp"
#include "ffwd/data/view.hpp"

namespace ffwd {

/// Marks a batch cost that takes (outputs, logits, gradient), and writes its gradient with respect
/// to the logits. These are the inputs of a Softmax, LogSoftmax or Sigmoid output, and stay exact
/// when it saturates.
template <class F>
struct ByLogits {
  F cost;  ///< The callable.
};

/// Deduces the callable's type.
template <class F>
ByLogits(F) -> ByLogits<F>;

namespace detail {

template <class F>
inline constexpr bool is_by_logits = false;
template <class F>
inline constexpr bool is_by_logits<ByLogits<F>> = true;

// Calls visit(batch_cost), where batch_cost is a type-erased reference to `cost`.
template <class S, class F, class Visit>
auto with_batch_cost(F& cost, const Visit& visit) {
  constexpr bool uses_logits = is_by_logits<std::remove_const_t<F>>;
  const auto evaluate_blocks = [&](const BatchOutputs<S>& batch) -> double {
    const ConstMatrixView<S> outputs = make_const_view(batch.outputs);
    MatrixView<S> gradient = make_matrix_view(batch.gradient, "the gradient is outputs x samples");
    // Only a matrix can be made from {}; a view cannot, and `auto` cannot be deduced from it.
    static_assert(
        !requires { cost(outputs, {}); } && !requires { cost.cost(outputs, outputs, {}); },
        "a cost that takes its gradient as a matrix writes only to a copy; take `auto& gradient`");
    if constexpr (uses_logits) {
      return cost.cost(outputs, make_const_view(batch.logits), gradient);
    } else if constexpr (std::is_void_v<decltype(cost(outputs, gradient))>) {
      static_assert(false, "a cost must end in a `return` statement that gives its value");
      return 0;
    } else {
      return cost(outputs, gradient);
    }
  };
  return visit(BatchCost<S>{evaluate_blocks, uses_logits});
}

}  // namespace detail

/// A callable that takes a batch's outputs, writes the gradient of its cost with respect to them,
/// and returns that cost.
template <class F, class S>
concept BatchCostFunction =
    detail::is_by_logits<std::remove_cvref_t<F>> ||
    (!SampleData<std::remove_cvref_t<F>> &&
     (std::is_invocable_r_v<double, F&, ConstMatrixView<S>, MatrixView<S>&> ||
      std::is_void_v<std::invoke_result_t<F&, ConstMatrixView<S>, MatrixView<S>&>>));

}  // namespace ffwd

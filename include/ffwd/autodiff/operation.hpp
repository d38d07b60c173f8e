// The operations that a formula is made of, and what each computes.
#pragma once

#include <utility>

#include "ffwd/simd/math.hpp"

// The unary functions of simd/math.hpp. The order of the enumerators below matters: those up to
// `copy` have one argument, and files store their values.
#define FFWD_EACH_FUNCTION(visit)                                                                \
  visit(abs) visit(sqrt) visit(exp) visit(expm1) visit(log) visit(log1p) visit(tanh) visit(erfc) \
      visit(sin) visit(cos)

namespace ffwd::detail {

// A comparison gives 1 or 0, which is what `select` takes.
enum class Operation {
#define FFWD_NAME(name) name,
  FFWD_EACH_FUNCTION(FFWD_NAME)
#undef FFWD_NAME
      copy,
  add,
  subtract,
  multiply,
  multiply_no_nan,  // 0 if either factor is 0, whatever the other is
  divide,
  less,
  less_equal,
  equal,
  select,
  constant,  // `constant` and `variable` are leaves: they have no arguments.
  variable
};

// Applies `Op` to scalars or to SIMD packs. Arguments that it does not take are ignored.
template <Operation Op, class T>
FFWD_INLINE T compute_operation(const T& a, [[maybe_unused]] const T& b,
                                [[maybe_unused]] const T& c) {
#define FFWD_CALL(name) \
  if constexpr (Op == Operation::name) return ffwd::name(a);
  FFWD_EACH_FUNCTION(FFWD_CALL)
#undef FFWD_CALL
  if constexpr (Op == Operation::copy) return a;
  if constexpr (Op == Operation::add) return a + b;
  if constexpr (Op == Operation::subtract) return a - b;
  if constexpr (Op == Operation::multiply) return a * b;
  if constexpr (Op == Operation::multiply_no_nan)
    return ffwd::select(a == 0 || b == 0, T(0), a * b);
  if constexpr (Op == Operation::divide) return a / b;
  if constexpr (Op == Operation::less) return ffwd::select(a < b, T(1), T(0));
  if constexpr (Op == Operation::less_equal) return ffwd::select(a <= b, T(1), T(0));
  if constexpr (Op == Operation::equal) return ffwd::select(a == b, T(1), T(0));
  if constexpr (Op == Operation::select) return ffwd::select(a > 0, b, c);
}

// Calls visit(op) with `op` as a std::integral_constant. Does nothing for `constant` and
// `variable`.
template <int First = 0, class Visit>
FFWD_INLINE void dispatch_operation(Operation op, const Visit& visit) {
  if constexpr (First < static_cast<int>(Operation::constant)) {
    constexpr auto candidate = static_cast<Operation>(First);
    if (op == candidate) return visit(std::integral_constant<Operation, candidate>{});
    dispatch_operation<First + 1>(op, visit);
  }
}

}  // namespace ffwd::detail

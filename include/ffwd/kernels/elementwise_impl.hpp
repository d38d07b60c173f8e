#pragma once

#include "ffwd/core/floating_point_mode.hpp"
#include "ffwd/kernels/elementwise.hpp"
#include "ffwd/kernels/elementwise_kernels.hpp"

namespace ffwd::detail {

template <class S>
bool Elementwise<S>::copy(Isa isa, const RowGatherView<S>& from, const Block<S>& to) {
  return FFWD_SELECT_KERNEL(S, isa, gather_rows<S>)(from, to);
}

template <class S>
void Elementwise<S>::add(Isa isa, const StridedView<S>& a, const StridedView<S>& b,
                         const Block<S>& to) {
  FFWD_SELECT_KERNEL(S, isa, apply_binary<S, BinaryOperation::Add>)(a, b, to);
}

template <class S>
void Elementwise<S>::blend(Isa isa, const Block<S>& from, const Block<S>& to, S fraction) {
  FFWD_SELECT_KERNEL(S, isa, interpolate<S>)(from, to, fraction);
}

template <class S>
void Elementwise<S>::map_columns(Isa isa, const Block<S>& x, const S* shifts, const S* factor,
                                 const S* offsets) {
  FFWD_SELECT_KERNEL(S, isa, map_columns<S>)(x, shifts, factor, offsets);
}

template <class S>
FFWD_NOINLINE bool Elementwise<S>::is_within(Isa isa, const RowGatherView<S>& values, Range range) {
  if (values.matrix.col_stride != 1 && values.matrix.row_stride == 1 && values.order == nullptr)
    return is_within(isa, {values.matrix.transposed(), values.cols, values.rows}, range);
  const auto scan = FFWD_SELECT_KERNEL(S, isa, all_within<S>);
  // This case needs no FpTrapGuard, which would take as long as a short scan.
  if (range.low == -range.high && values.matrix.col_stride == 1)
    return scan(values, -clamp_to_finite<S>(range.high), clamp_to_finite<S>(range.high));
  const FpTrapGuard<S> fp_trap_guard;
  const S low = clamp_to_finite<S>(range.low);
  const S high = clamp_to_finite<S>(range.high);
  if (values.matrix.col_stride == 1) return scan(values, low, high);
  for (Index i = 0; i < values.rows * values.cols; ++i) {
    const S value = values.row(i / values.cols)[i % values.cols * values.matrix.col_stride];
    if (!is_finite(value) || value < low || value > high) return false;
  }
  return true;
}

}  // namespace ffwd::detail

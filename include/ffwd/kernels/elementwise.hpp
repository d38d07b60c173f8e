// The elementwise kernels that code outside a plan calls. Each selects the instruction set itself.
#pragma once

#include <cstring>
#include <limits>

#include "ffwd/core/range.hpp"
#include "ffwd/kernels/block.hpp"
#include "ffwd/simd/isa.hpp"

namespace ffwd::detail {

template <class S>
struct Elementwise {
  // Returns whether the values are finite. Either side may be a user's memory.
  static bool copy(Isa isa, const RowGatherView<S>& from, const Block<S>& to);

  // to = a + b, where all three have one layout.
  static void add(Isa isa, const StridedView<S>& a, const StridedView<S>& b, const Block<S>& to);

  // to += fraction (from − to)
  static void blend(Isa isa, const Block<S>& from, const Block<S>& to, S fraction);

  // x ← (x − shift) factor + offset, with a value of each for every column.
  static void map_columns(Isa isa, const Block<S>& x, const S* shifts, const S* factor,
                          const S* offsets);

  // Whether all values are finite and in `range`. They may be a user's memory.
  static bool is_within(Isa isa, const RowGatherView<S>& values, Range range = {});
};

// Zeroes whole rows of the library's own memory.
template <class S>
void clear(const Block<S>& block) {
  std::memset(block.data, 0, sizeof(S) * static_cast<std::size_t>(block.rows * block.stride));
}

// The finite S that is nearest to `value`.
template <class S>
S clamp_to_finite(double value) {
  constexpr auto limit = static_cast<double>(
      (std::numeric_limits<std::conditional_t<sizeof(S) == 4, S, double>>::max)());
  return static_cast<S>(value < -limit ? -limit : value > limit ? limit : value);
}

}  // namespace ffwd::detail

#if !defined(FFWD_COMPILED)
#include "ffwd/kernels/elementwise_impl.hpp"
#endif

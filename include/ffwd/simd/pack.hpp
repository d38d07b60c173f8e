// Pack<S> for every instruction set, with the few operations that need an intrinsic.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "ffwd/simd/intrinsics.hpp"
#include "ffwd/simd/isa.hpp"
#include "ffwd/simd/register.hpp"

// Under Clang, Pack is defined outside the target regions. Their operators then inline into a
// policy's own helpers, which become small enough to be inlined in turn.
#if defined(__clang__) && FFWD_X86
namespace ffwd::detail {
namespace portable {
#include "ffwd/simd/pack.inc"
}
namespace baseline {
#include "ffwd/simd/pack.inc"
}
namespace avx2 {
#include "ffwd/simd/pack.inc"
}
namespace avx512 {
#include "ffwd/simd/pack.inc"
}
}  // namespace ffwd::detail
#else
#define FFWD_EACH_ISA "ffwd/simd/pack.inc"
#include "ffwd/simd/each_isa.hpp"
#endif

// Each of these files defines the same primitives, which portable.inc documents.
namespace ffwd::detail::portable {
#include "ffwd/simd/portable.inc"
}

#if FFWD_VECTORS
namespace ffwd::detail::baseline {
#include "ffwd/simd/baseline.inc"
}
#endif

#if FFWD_X86 || FFWD_INTRINSICS
FFWD_BEGIN_AVX2
namespace ffwd::detail::avx2 {
#include "ffwd/simd/avx2.inc"
}
FFWD_END_TARGET
#endif

#if FFWD_X86
FFWD_BEGIN_AVX512
namespace ffwd::detail::avx512 {
#include "ffwd/simd/avx512.inc"
}
FFWD_END_TARGET
#endif

#define FFWD_EACH_ISA "ffwd/simd/lanes.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd {

/// @cond INTERNAL

// Operators with a scalar left operand. Pack's member operators accept a scalar right operand.
#define FFWD_MIXED_OPERATOR(op)                             \
  template <detail::Arithmetic Number, detail::Packed T>    \
  FFWD_INLINE auto operator op(Number number, const T& b) { \
    return T(number).operator op(b);                        \
  }
FFWD_MIXED_OPERATOR(+)
FFWD_MIXED_OPERATOR(-)
FFWD_MIXED_OPERATOR(*)
FFWD_MIXED_OPERATOR(/)
FFWD_MIXED_OPERATOR(<)
FFWD_MIXED_OPERATOR(>)
FFWD_MIXED_OPERATOR(<=)
FFWD_MIXED_OPERATOR(>=)
FFWD_MIXED_OPERATOR(==)
FFWD_MIXED_OPERATOR(!=)
#undef FFWD_MIXED_OPERATOR

// Exact matches, without which the compiler would prefer to reverse `number == pack`.
template <detail::Packed T, detail::Arithmetic Number>
FFWD_INLINE auto operator==(const T& a, Number number) {
  return a.operator==(T(number));
}
template <detail::Packed T, detail::Arithmetic Number>
FFWD_INLINE auto operator!=(const T& a, Number number) {
  return a.operator!=(T(number));
}

/// @endcond

}  // namespace ffwd

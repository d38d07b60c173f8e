// The bit representation of floating-point numbers, and the native vector types of a SIMD pack.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "ffwd/core/compiler.hpp"

namespace ffwd {

/// The base class of every SIMD pack. It is in this namespace so that argument-dependent lookup of
/// `exp(z)` finds ffwd::exp.
struct PackBase {};

namespace detail {

template <class T>
concept Arithmetic = std::is_arithmetic_v<T>;

template <class T>
concept Packed = std::is_base_of_v<PackBase, T>;

// The IEEE 754 binary32 or binary64 encoding.
template <class S>
struct Encoding {
  using Bits = std::conditional_t<sizeof(S) == 4, std::uint32_t, std::uint64_t>;
  static constexpr int fraction_bits = std::numeric_limits<S>::digits - 1;
  static constexpr int bias = std::numeric_limits<S>::max_exponent - 1;
  static constexpr Bits sign = Bits{1} << (8 * sizeof(Bits) - 1);
  static constexpr Bits fraction = (Bits{1} << fraction_bits) - 1;
  static constexpr Bits exponent = ~(sign | fraction);
};

template <class S>
using Bits = Encoding<S>::Bits;

// An optimization barrier for an integer or an address. The compiler then uses offsets from that
// address, which take fewer instructions than computing each one.
template <class T>
FFWD_INLINE T force_to_register(T value) {
#if defined(__GNUC__)
  asm("" : "+r"(value));
#endif
  return value;
}

// Tested on the bits, because -ffast-math turns std::isfinite into `true`.
template <std::floating_point S>
bool is_finite(S value) {
  if constexpr (sizeof(S) == sizeof(Bits<S>)) {
    const auto bits = force_to_register(std::bit_cast<Bits<S>>(value));
    return (bits & Encoding<S>::exponent) != Encoding<S>::exponent;
  } else {
    return is_finite(static_cast<double>(value));
  }
}

// Made at run time, because under -ffast-math Clang drops the path that leads to a constant NaN.
inline double make_nan() {
  volatile const auto bits = ~Encoding<double>::sign;
  return std::bit_cast<double>(+bits);
}

template <std::floating_point S>
bool is_nan(S value) {
  if constexpr (sizeof(S) == sizeof(Bits<S>)) {
    const auto bits = force_to_register(std::bit_cast<Bits<S>>(value));
    return (bits & ~Encoding<S>::sign) > Encoding<S>::exponent;
  } else {
    return is_nan(static_cast<double>(value));
  }
}

// For each lane mask, the indices of its set bits in ascending order.
template <class Integer, int Lanes>
struct alignas(64) LaneTable {
  Integer indices[1 << Lanes][Lanes] = {};

  constexpr LaneTable() {
    for (int mask = 0; mask < 1 << Lanes; ++mask) {
      for (int lane = 0, count = 0; lane < Lanes; ++lane) {
        if ((mask >> lane & 1) != 0) indices[mask][count++] = static_cast<Integer>(lane);
      }
    }
  }
};

template <class Integer, int Lanes>
inline constexpr LaneTable<Integer, Lanes> lane_table;

// The compiler's vector type for `Bytes` bytes of S, and the type of a comparison of two of them.
template <class S, int Bytes>
struct Native;

template <class S>
struct Native<S, 0> {
  using Type = S;
  using Unaligned = S;
  using Comparison = bool;
};

#if FFWD_VECTORS
template <class S, int Bytes>
struct Native {
  // NOLINTBEGIN(modernize-use-using): GCC drops these attributes from a dependent alias.
  typedef S Type __attribute__((vector_size(Bytes)));
  // With `aligned` before `may_alias`, GCC 15 for AArch64 crashes on passing a loaded vector.
  typedef S Unaligned __attribute__((vector_size(Bytes), may_alias, aligned(alignof(S))));
  typedef std::make_signed_t<Bits<S>> Comparison __attribute__((vector_size(Bytes)));
  // NOLINTEND(modernize-use-using)
};
#endif

}  // namespace detail
}  // namespace ffwd

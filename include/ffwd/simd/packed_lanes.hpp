// Multiply-adds on packed lanes: 32-bit lanes that each hold two or four terms of one sum.
//
// The instructions that only some processors of a set have are written in assembly. That avoids a
// copy of every kernel for each of them, and keeps GCC from spilling the sums when it casts them.
#pragma once

#include <cstdint>

#include "ffwd/simd/pack.hpp"

namespace ffwd::detail {

using PackedLane = std::uint32_t;

template <LaneFormat Format>
struct LaneTraits {
  static constexpr LaneFormat format = Format;
  static constexpr int term_count = Format == LaneFormat::Int8 ? 4 : 2;
  static constexpr bool is_a_unsigned = false;  // If it is, 128 is added to it.
  // Whether the products of two adjacent bytes are summed in 16 bits, with saturation.
  static constexpr bool saturates_pairs = false;
};

#if FFWD_VECTORS && FFWD_X86
FFWD_BEGIN_AVX512
namespace avx512 {

// Sums in float. Needs AVX-512 BF16.
struct Bfloat16Unit : LaneTraits<LaneFormat::Bfloat16> {
  static Pack<PackedLane> add_product(const Pack<PackedLane>& a, const Pack<PackedLane>& b,
                                      Pack<PackedLane> sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }

  // Rounds both to the nearest bfloat16, and pairs them lane by lane.
  static Pack<PackedLane> pack_pair(const Pack<float>& first, const Pack<float>& second) {
    const Pack<PackedLane> indices =
        Pack<PackedLane>::iota() * 0x10001 + 0x100000;  // i, and 16 + i above it
    Pack<PackedLane> result;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(result.raw) : "v"(first.raw), "v"(second.raw));
    asm("vpermw %0, %1, %0" : "+v"(result.raw) : "v"(indices.raw));
    return result;
  }
};

// Needs AVX-512 BW, and VNNI if HasVnni.
template <bool HasVnni>
struct Int16Unit : LaneTraits<LaneFormat::Int16> {
  static Pack<PackedLane> add_product(const Pack<PackedLane>& a, const Pack<PackedLane>& b,
                                      Pack<PackedLane> sum) {
    if constexpr (HasVnni) {
      asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    } else {
      Pack<PackedLane>::Raw product;
      asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
          : "+v"(sum.raw), "=&v"(product)
          : "v"(a.raw), "v"(b.raw));
    }
    return sum;
  }
};

// Needs AVX-512 VNNI.
struct Int8Unit : LaneTraits<LaneFormat::Int8> {
  static constexpr bool is_a_unsigned = true;

  static Pack<PackedLane> add_product(const Pack<PackedLane>& a, const Pack<PackedLane>& b,
                                      Pack<PackedLane> sum) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};

}  // namespace avx512
FFWD_END_TARGET

FFWD_BEGIN_AVX2
namespace avx2 {

// Each addition is in the statement of its product. GCC would otherwise put all the additions last,
// and spill their terms.
struct Int16Unit : LaneTraits<LaneFormat::Int16> {
  static Pack<PackedLane> add_product(const Pack<PackedLane>& a, const Pack<PackedLane>& b,
                                      Pack<PackedLane> sum) {
    Pack<PackedLane>::Raw product;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+x"(sum.raw), "=&x"(product)
        : "x"(a.raw), "x"(b.raw));
    return sum;
  }
};

struct Int8Unit : LaneTraits<LaneFormat::Int8> {
  static constexpr bool is_a_unsigned = true;
  static constexpr bool saturates_pairs = true;

  static Pack<PackedLane> add_product(const Pack<PackedLane>& a, const Pack<PackedLane>& b,
                                      Pack<PackedLane> sum) {
    // The tile leaves no register for these.
    alignas(32) static constexpr std::int16_t ones[16] = {1, 1, 1, 1, 1, 1, 1, 1,
                                                          1, 1, 1, 1, 1, 1, 1, 1};
    Pack<PackedLane>::Raw product;
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+x"(sum.raw), "=&x"(product)
        : "x"(a.raw), "x"(b.raw), "m"(*reinterpret_cast<const __m256i*>(ones)));
    return sum;
  }
};

}  // namespace avx2
FFWD_END_TARGET

namespace baseline {

struct Int16Unit : LaneTraits<LaneFormat::Int16> {
  static Pack<PackedLane> add_product(const Pack<PackedLane>& a, const Pack<PackedLane>& b,
                                      const Pack<PackedLane>& sum) {
    return optimization_barrier(
        sum + Pack<PackedLane>::from_raw(_mm_madd_epi16((__m128i)a.raw, (__m128i)b.raw)));
  }
};

}  // namespace baseline
#endif

#if FFWD_VECTORS && defined(__aarch64__)
namespace baseline {

// Needs NEON's dot product.
struct Int8Unit : LaneTraits<LaneFormat::Int8> {
  static Pack<PackedLane> add_product(const Pack<PackedLane>& a, const Pack<PackedLane>& b,
                                      Pack<PackedLane> sum) {
    // The assembler refuses sdot unless the whole file is compiled for it, so this is its encoding,
    // with each register's number looked up by its name.
    asm(".irp "
        "n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        ".set .Lffwd_v\\n, \\n\n"
        ".endr\n"
        ".inst 0x4e809400 | .Lffwd_%0 | (.Lffwd_%1 << 5) | (.Lffwd_%2 << 16)"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
    return sum;
  }
};

}  // namespace baseline
#endif

}  // namespace ffwd::detail

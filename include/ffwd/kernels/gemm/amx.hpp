// Intel's matrix unit (AMX), whose registers each hold 16 rows of 16 packed lanes. On processors
// that have it, the vector instruction for bfloat16 is slower than float.
#pragma once

#include <cstdint>

#include "ffwd/kernels/gemm/params.hpp"
#include "ffwd/simd/packed_lanes.hpp"

#if FFWD_VECTORS && FFWD_X86
namespace ffwd::detail {

// While one exists, this thread's eight matrix registers have their full size.
class AmxTiles {
 public:
  static constexpr Index side = 16;

  AmxTiles() {
    asm volatile("sttilecfg %0" : "=m"(saved_));
    static constexpr Configuration full{
        1, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {side, side, side, side, side, side, side, side}};
    asm volatile("ldtilecfg %0" : : "m"(full));
  }
  // A palette of 0, as the caller has unless it uses the unit too, releases the registers.
  ~AmxTiles() { asm volatile("ldtilecfg %0" : : "m"(saved_)); }
  AmxTiles(const AmxTiles&) = delete;
  AmxTiles& operator=(const AmxTiles&) = delete;

  // The register tile on these registers: four of sums, two of `a` and two of `b`. k, and
  // c's rows and columns, are rounded up to whole tiles, so all three must be padded to those.
  template <int Terms>
  static void multiply(const GemmParams<PackedLane>& p) {
    for (Index row = 0; row < p.c.rows; row += 2 * side) {
      for (Index col = 0; col < p.c.cols; col += 2 * side) {
        const Index right = col + side < p.c.cols ? col + side : col;
        begin<0>(p, row, col), begin<1>(p, row, right);
        begin<2>(p, row + side, col), begin<3>(p, row + side, right);
        for (Index k = 0; k < p.k; k += side) {
          load<4>(p.a.from(row, k)), load<6>(p.b.from(k, col));
          add_product<Terms, 0, 4, 6>();
          load<7>(p.b.from(k, right));
          add_product<Terms, 1, 4, 7>();
          load<5>(p.a.from(row + side, k));
          add_product<Terms, 2, 5, 6>();
          add_product<Terms, 3, 5, 7>();
        }
        store<0>(p.c, row, col), store<1>(p.c, row, right);
        store<2>(p.c, row + side, col), store<3>(p.c, row + side, right);
      }
    }
  }

 private:
  struct alignas(64) Configuration {
    std::uint8_t palette;
    std::uint8_t reserved[15];
    std::uint16_t row_bytes[16];
    std::uint8_t rows[16];
  };

  template <int Register>
  static void load(const StridedView<PackedLane>& from) {
    asm volatile("tileloadd (%0,%1,4), %%tmm%c2"
                 :
                 : "r"(from.data), "r"(from.row_stride), "i"(Register)
                 : "memory");
  }

  template <int Register>
  static void begin(const GemmParams<PackedLane>& p, Index row, Index col) {
    if (p.initial.data != nullptr) return load<Register>(p.initial.from(row, col));
    asm volatile("tilezero %%tmm%c0" : : "i"(Register));
  }

  template <int Register>
  static void store(const Block<PackedLane>& to, Index row, Index col) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)"
                 :
                 : "r"(to.row(row) + col), "r"(to.stride), "i"(Register)
                 : "memory");
  }

  template <int Terms, int Sum, int A, int B>
  static void add_product() {
    if constexpr (Terms == 2) {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sum), "i"(A), "i"(B));
    } else {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sum), "i"(A), "i"(B));
    }
  }

  Configuration saved_{};
};

}  // namespace ffwd::detail
#endif

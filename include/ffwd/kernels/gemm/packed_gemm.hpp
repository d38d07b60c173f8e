// A reduced-precision GEMM: both operands are quantized into packed lanes, and multiplied by the
// register tile with that format's multiply-add instruction.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>

#include "ffwd/core/system/cache_sizes.hpp"
#include "ffwd/core/system/cpu_features.hpp"
#include "ffwd/kernels/gemm/amx.hpp"
#include "ffwd/kernels/gemm/equalization.hpp"
#include "ffwd/kernels/gemm/kernels.hpp"
#include "ffwd/kernels/gemm/low_precision.hpp"

#if FFWD_VECTORS && (FFWD_X86 || defined(__aarch64__))
namespace ffwd::detail {

// The rows of a, or the columns of b. Either they or their terms are contiguous.
struct OperandVectors {
  StridedView<float> values;  // vectors x terms
  Index count;
  Index k;
  const float* k_scales = nullptr;  // a factor for each term

  bool is_k_contiguous() const { return values.col_stride == 1; }
  OperandVectors slice(Index first, Index size) const {
    return {values.from(first), size, k, k_scales};
  }
};

// A matrix of packed lanes, in contiguous panels of 2^shift columns.
struct Panels {
  PackedLane* data;
  Index stride;
  int shift = 40;  // one panel
  Index panel_size = 0;

  PackedLane* at(Index row, Index col) const {
    return data + (col >> shift) * panel_size + row * stride + (col & ((Index{1} << shift) - 1));
  }
};

}  // namespace ffwd::detail

#define FFWD_VECTORS_ONLY
#define FFWD_EACH_ISA "ffwd/kernels/gemm/packing.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

// An integer format has a scale for each row of a and each column of b. Before that, term k of b is
// divided by a scale of its own and term k of a multiplied by it, so that each term is as large as
// its contribution to the result, whatever its unit.
template <class Kernels, bool HasAmx = false>
class PackedGemm final : public LowPrecisionGemm<float> {
 public:
  // Rounding a value costs as much as several multiply-adds, so each must be used often enough.
  bool is_profitable(Index m, Index n, Index k, bool is_prepacked) const override {
    const Index min_use_count = HasAmx || format == LaneFormat::Int8 ? 16 : 48;
    if (k < 32 || (format == LaneFormat::Int8 && k > max_int8_k)) return false;
    // A predictor that is made for batches may be given one sample, which must not be slower.
    if (is_prepacked) return n > min_use_count && n * k >= 12'000;
    return m * n >= min_use_count * (m + n) && m * n * k >= 200'000 &&
           (format != LaneFormat::Int16 || k >= 64);
  }

  double get_speedup() const override { return HasAmx ? 6 : 1.7; }

  Index get_prepacked_size(Index n, Index k) const override {
    return PackedB::get_size(n, k) + (is_integer ? (2 * pad(k) + 6 * pad(n)) : 0);
  }

  Index get_scratch_size(Index m, Index n, Index k, bool is_prepacked) const override {
    return Scratch(m, n, k, is_prepacked).size;
  }

  void prepack(const Block<float>& b, float* to) const override {
    std::memset(to, 0,
                sizeof(float) * static_cast<std::size_t>(get_prepacked_size(b.cols, b.rows)));
    float* const k_scales = to + PackedB::get_size(b.cols, b.rows);
    float* const inverses = k_scales + pad(b.rows);
    if constexpr (is_integer) {
      equalize_inputs(b, k_scales, reinterpret_cast<double*>(inverses + pad(b.rows)));
      invert(k_scales, b.rows, inverses);
    }
    pack_b({StridedView<float>(b).transposed(), b.cols, b.rows, inverses},
           PackedB(to, b.cols, b.rows));
  }

  void multiply(const GemmParams<float>& p, const float* prepacked_b, const GemmRegion& region,
                ThreadScratch<float>& scratch, const TileSink<float>& sink) const override {
    const Index m = region.end_row - region.row;
    const Index n = p.c.cols;
    const Scratch offsets(m, n, p.k, prepacked_b != nullptr);
    float* const memory = scratch.memory;
    float* const inverses = memory + offsets.k_scales + pad(p.k);
    if (is_integer && prepacked_b == nullptr) {
      Kernels::compute_maxima_and_squares({p.b, p.k, n}, memory + offsets.k_scales, inverses);
      invert(memory + offsets.k_scales, p.k, inverses);
    }
    const float* const k_scales = prepacked_b == nullptr ? memory + offsets.k_scales
                                                         : prepacked_b + PackedB::get_size(n, p.k);
    const Panels a{reinterpret_cast<PackedLane*>(memory + offsets.a),
                   get_padded_stride<PackedLane>(get_padded_k(p.k))};
    float* const row_steps = memory + offsets.row_steps;
    pack_a({p.a.from(region.row), m, p.k, k_scales}, a, row_steps);

    const Index block_cols = get_block_cols(p.k);
    for (Index col = region.col; col < region.end_col; col += block_cols) {
      const Index cols = min_index(block_cols, region.end_col - col);
      const PackedB b = prepacked_b == nullptr
                            ? PackedB(memory + offsets.b, cols, p.k)
                            : PackedB(const_cast<float*>(prepacked_b), n, p.k).from(col);
      if (prepacked_b == nullptr) pack_b({p.b.from(0, col).transposed(), cols, p.k, inverses}, b);
      const float* const bias = p.get_initial(0, col);
      for (Index row = 0; row < m; row += block_rows) {
        const Block<float> c{memory, min_index(block_rows, m - row), cols,
                             get_padded_stride<float>(round_up(cols, panel_width))};
        multiply_block({a.at(row, 0), a.stride}, b.lanes,
                       Unit::is_a_unsigned ? b.initial_sums
                       : is_integer        ? nullptr
                                           : bias,
                       c, p, scratch.samples);
        const Block<float> z =
            is_integer && p.c.data != nullptr ? p.c.slice(region.row + row, col, c.rows, cols) : c;
        if constexpr (is_integer) Kernels::dequantize(c, z, row_steps + row, b.steps, bias);
        sink(z, region.row + row, col);
      }
    }
  }

 private:
  using Unit = Kernels::LaneUnit;
  static constexpr LaneFormat format = Unit::format;
  static constexpr bool is_integer = Kernels::is_integer;
  static constexpr Index panel_width = Kernels::panel_width;
  static constexpr Index block_rows = 96;              // whole tiles, with AMX too
  static constexpr Index max_int8_k = Index{1} << 17;  // 127 × 127 times this fits an int32

  static Index pad(Index size) { return round_up(size, cache_line_elements<float>); }
  static Index get_lane_k(Index k) { return divide_up(k, Unit::term_count); }
  static Index get_padded_k(Index k) { return pad(get_lane_k(k)); }
  // This many columns of b stay in L2 for all the rows of a.
  static Index get_block_cols(Index k) {
    return min_index(512, max_index(1, l2_elements<PackedLane> / 2 / get_padded_k(k) / 64) * 64);
  }

  // The lanes of b, and three values for each of its columns.
  struct PackedB {
    Panels lanes;
    float* initial_sums;  // integers
    float* steps;
    float* factors;

    static Index get_size(Index n, Index k) {
      return pad(round_up(n, panel_width) * (get_padded_k(k) + 3));
    }

    PackedB(float* memory, Index n, Index k)
        : lanes{reinterpret_cast<PackedLane*>(memory), panel_width,
                std::countr_zero(std::size_t{panel_width}), panel_width * get_padded_k(k)},
          initial_sums(memory + round_up(n, panel_width) * get_padded_k(k)),
          steps(initial_sums + round_up(n, panel_width)),
          factors(steps + round_up(n, panel_width)) {}

    PackedB from(Index col) const {
      PackedB part = *this;
      part.lanes.data = lanes.at(0, col);
      for (float** values : {&part.initial_sums, &part.steps, &part.factors}) *values += col;
      return part;
    }
  };

  // Offsets in a thread's scratch memory. A block of c is first.
  struct Scratch {
    Index a, row_steps, k_scales, b, size;

    Scratch(Index m, Index n, Index k, bool is_prepacked) {
      const Index cols = round_up(min_index(n, get_block_cols(k)), panel_width);
      const Index rows = round_up(m, 32);
      a = min_index(rows, block_rows) * (pad(cols) + cache_line_elements<float>);
      row_steps = a + rows * (get_padded_k(k) + cache_line_elements<float>);
      k_scales = row_steps + 2 * rows;
      b = k_scales + 2 * pad(k);
      size = b + (is_prepacked ? 0 : PackedB::get_size(cols, k));
    }
  };

  // A scale that is too small to invert becomes 0.
  static void invert(float* scales, Index count, float* inverses) {
    for (Index k = 0; k < count; ++k) {
      if (is_finite(scales[k]) && scales[k] < 1e-37F) scales[k] = 0;
      inverses[k] = scales[k] == 0 ? 0 : 1 / scales[k];
    }
  }

  template <bool IsB>
  static void pack(const OperandVectors& x, const float* factors, const Panels& to) {
    if (x.is_k_contiguous() != IsB)
      return Kernels::template pack_operand<IsB, !IsB>(x, factors, to);
    // Only training transposes an operand.
    if constexpr (format != LaneFormat::Int8)
      Kernels::template pack_operand<IsB, IsB>(x, factors, to);
  }

  // A few rows at a time, so that finding their scales leaves them in the cache.
  static void pack_a(const OperandVectors& a, const Panels& to, float* steps) {
    float* const factors = steps + round_up(a.count, 32);
    const Index row_step = !is_integer ? a.count : a.is_k_contiguous() ? 16 : 128;
    for (Index row = 0; row < a.count; row += row_step) {
      const OperandVectors part = a.slice(row, min_index(row_step, a.count - row));
      if constexpr (is_integer) Kernels::find_scales(part, steps + row, factors);
      pack<false>(part, factors, {to.at(row, 0), to.stride});
    }
  }

  static void pack_b(const OperandVectors& b, const PackedB& to) {
    const Index col_step = is_integer && b.is_k_contiguous() ? panel_width : b.count;
    for (Index col = 0; col < b.count; col += col_step) {
      const OperandVectors part = b.slice(col, min_index(col_step, b.count - col));
      if constexpr (is_integer) Kernels::find_scales(part, to.steps + col, to.factors + col);
      pack<true>(part, to.factors + col, to.from(col).lanes);
    }
    if constexpr (Unit::is_a_unsigned) adapt_to_unsigned_a(b, to);
  }

  // Each sum starts from the opposite of what a's offset of 128 will add to it. If pairs saturate,
  // a column is first shrunk until no two adjacent bytes exceed 128 together, since 255 × 128 fits
  // an int16.
  static void adapt_to_unsigned_a(const OperandVectors& b, const PackedB& to) {
    const auto for_each_pair = [&](Index col, const auto& visit) {
      for (Index k = 0; k < get_lane_k(b.k); ++k) {
        const auto bytes = std::bit_cast<std::array<std::int8_t, 4>>(*to.lanes.at(k, col));
        visit(bytes[0], bytes[1]);
        visit(bytes[2], bytes[3]);
      }
    };
    if constexpr (Unit::saturates_pairs) {
      for (Index col = 0; col < b.count; ++col) {
        Index max_pair = 0;
        for_each_pair(
            col, [&](int x, int y) { max_pair = max_index(max_pair, std::abs(x) + std::abs(y)); });
        const float ratio = max_pair > 128 ? 127.0F / static_cast<float>(max_pair + 1) : 1;
        to.factors[col] *= ratio;
        to.steps[col] /= ratio;
      }
      pack<true>(b, to.factors, to.lanes);
    }
    for (Index col = 0; col < b.count; ++col) {
      std::int32_t sum = 0;
      for_each_pair(col, [&](int x, int y) { sum -= 128 * (x + y); });
      std::memcpy(to.initial_sums + col, &sum, sizeof sum);
    }
  }

  static void multiply_block(const StridedView<PackedLane>& a, const Panels& b,
                             const float* initial, const Block<float>& c,
                             const GemmParams<float>& full_params, Prefetcher& prefetcher) {
    const Index lane_k = get_lane_k(full_params.k);
    const auto get_panel = [&](Index row, Index rows, Index col) -> GemmParams<PackedLane> {
      return {
          a.from(row),
          {b.at(0, col), panel_width},
          {reinterpret_cast<const PackedLane*>(initial == nullptr ? initial : initial + col), 0},
          {reinterpret_cast<PackedLane*>(c.row(row) + col), rows,
           min_index(panel_width, c.cols - col), c.stride},
          lane_k};
    };
#if FFWD_X86
    if constexpr (HasAmx) {
      if (full_params.c.rows >= 6) {
        const AmxTiles tiles;
        for (Index row = 0; row < c.rows; row += 32) {
          for (Index col = 0; col < c.cols; col += panel_width) {
            prefetcher.prefetch();
            AmxTiles::multiply<Unit::term_count>(get_panel(row, min_index(32, c.rows - row), col));
          }
        }
        return;
      }
    }
#endif
    const Index kc = get_balanced_block_size(lane_k, l1_elements<PackedLane> / panel_width,
                                             cache_line_elements<PackedLane>);
    for (Index col = 0; col < c.cols; col += panel_width) {
      GemmParams<PackedLane> p = get_panel(0, c.rows, col);
      for (Index k = 0; k < lane_k; k += kc) {
        p.a = a.from(0, k);
        p.b.data = b.at(k, col);
        p.k = min_index(kc, lane_k - k);
        Kernels::multiply(p, prefetcher);
        p.initial = p.c;
      }
    }
  }
};

template <class Kernels, bool HasAmx = false>
inline constexpr PackedGemm<Kernels, HasAmx> packed_gemm;

}  // namespace ffwd::detail
#endif

namespace ffwd::detail {

template <LaneFormat Format>
const LowPrecisionGemm<float>* find_packed_gemm([[maybe_unused]] Isa isa) {
  using enum LaneFormat;
#if FFWD_VECTORS && FFWD_X86
  // Each Unit type depends on Format, so only that format's kernels are instantiated.
  if constexpr (is_isa_compiled(Isa::avx512) && Format == Int16) {
    if (isa == Isa::avx512 && __builtin_cpu_supports("avx512vnni"))
      return &packed_gemm<avx512::PackingKernels<avx512::Int16Unit<Format == Int16>>>;
    if (isa == Isa::avx512 && __builtin_cpu_supports("avx512bw"))
      return &packed_gemm<avx512::PackingKernels<avx512::Int16Unit<Format != Int16>>>;
  } else if constexpr (is_isa_compiled(Isa::avx512)) {
    using Kernels = avx512::PackingKernels<
        std::conditional_t<Format == Int8, avx512::Int8Unit, avx512::Bfloat16Unit>>;
    if (isa == Isa::avx512 && has_amx_permission()) return &packed_gemm<Kernels, true>;
    if (isa == Isa::avx512 &&
        (Format == Int8 ? __builtin_cpu_supports("avx512vnni")
                        : __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd")))
      return &packed_gemm<Kernels>;
  }
  if constexpr (is_isa_compiled(Isa::avx2) && Format != Bfloat16) {
    if (isa >= Isa::avx2)
      return &packed_gemm<avx2::PackingKernels<
          std::conditional_t<Format == Int8, avx2::Int8Unit, avx2::Int16Unit>>>;
  }
  if constexpr (is_isa_compiled(Isa::baseline) && Format == Int16)
    return &packed_gemm<
        baseline::PackingKernels<std::enable_if_t<Format == Int16, baseline::Int16Unit>>>;
#elif FFWD_VECTORS && defined(__aarch64__)
  if constexpr (Format == Int8) {
    if (has_neon_dot_product())
      return &packed_gemm<
          baseline::PackingKernels<std::enable_if_t<Format == Int8, baseline::Int8Unit>>>;
  }
#endif
  return nullptr;
}

}  // namespace ffwd::detail

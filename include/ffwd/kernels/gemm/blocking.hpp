// Selects a GEMM's kernel and its cache blocking from its shape.
//
// Whatever affects the order of a sum is chosen from the whole product and from the default cache
// sizes, so results depend neither on the thread count nor on the processor model.
#pragma once

#include "ffwd/core/system/cache_sizes.hpp"
#include "ffwd/kernels/gemm/sparsity.hpp"

namespace ffwd::detail {

enum class GemmMethod : unsigned char {
  Tiles,       // register tiles
  Packed,      // register tiles, on a copy of b in contiguous panels
  Rows,        // one row of a at a time
  Dots,        // dot products of rows of a with columns of b
  Transposed,  // cᵀ = bᵀ aᵀ, where b is narrow or costlier to transpose than a and c
  Sparse,      // skips the zeros of a
};

inline constexpr const char* gemm_method_names[] = {"tiles", "packed tiles", "rows",
                                                    "dots",  "transposed",   "sparse"};

// The block sizes, and the offsets of the buffers in a thread's scratch memory. A tile of c is
// first.
struct GemmBlocking {
  GemmMethod method = GemmMethod::Tiles;
  bool transposes_a = false;
  bool transposes_b = false;
  Index mc = 0, nc = 0, kc = 0;
  Index a_rows = 0;  // that Packed transposes at a time

  Index nonzero_group_size = 0;  // for Sparse
  Index a_offset = 0;
  Index b_offset = 0;
  Index list_offset = 0;  // the nonzeros, or cᵀ
  Index scratch_size = 0;
};

template <class S>
constexpr Index get_panel_width(Isa isa) {
  return get_register_count<S>(isa) / 8 * get_lane_count<S>(isa);
}

template <class S>
FFWD_COLD GemmMethod select_dense_method(Isa isa, const GemmShape& shape) {
  using enum GemmMethod;
  const auto [m, n, k, a_layout, b_layout] = shape;
  const Index lanes = get_lane_count<S>(isa);
  const bool has_a_rows = a_layout == OperandLayout::RowMajor;
  if (b_layout == OperandLayout::ColumnMajor && has_a_rows) {
    // A dot product ends in a horizontal sum, which must cost less than transposing an operand.
    if (m <= 3 || (m < 12 && k >= 24 * m)) return Dots;
    if (m >= lanes && m < 96 && 2 * m * (n + k) <= n * k) return Transposed;
  } else if (b_layout == OperandLayout::RowMajor && has_a_rows) {
    if (n == 1 ? k >= 6 : 2 * n <= lanes && m >= 4 && k >= 32 * divide_up(n, 4)) return Dots;
  } else if (b_layout == OperandLayout::RowMajor && a_layout == OperandLayout::ColumnMajor) {
    if (m >= lanes && (n == 1 || (2 * n <= lanes && k >= 8))) return Transposed;
  }
  if (m < 4) return Rows;
  // Packed copies whole columns of b, so a very long k would take too much memory.
  return m >= 48 && k >= 32 && k <= 8192 && n >= 4 * get_panel_width<S>(isa) &&
                 n * k > l2_elements<S> / 16
             ? Packed
             : Tiles;
}

// Sets mc, nc and kc.
template <class S>
FFWD_COLD void select_block_sizes(Isa isa, const GemmShape& shape, GemmBlocking& blocking) {
  using enum GemmMethod;
  constexpr Index line_elements = cache_line_elements<S>;
  const auto [m, n, k, a_layout, b_layout] = shape;
  const GemmMethod method = blocking.method;
  const CacheSizes cache = method == Tiles || method == Packed ? get_cache_sizes() : CacheSizes{};
  const Index l1 = cache.l1 / Index{sizeof(S)};
  const Index l2 = cache.l2 / Index{sizeof(S)};
  const Index panel_width = get_panel_width<S>(isa);
  if (method == Transposed) {
    blocking.kc = get_balanced_block_size(k, n == 1 ? 64 : 256, line_elements);
    blocking.nc = get_balanced_block_size(n, 96, 96);
    blocking.mc = get_balanced_block_size(m, n == 1 ? 512 : 256, 8 * line_elements);
    return;
  }
  if (method == Packed) {
    blocking.kc = get_balanced_block_size(k, 1024, line_elements);
    // Each block of b takes a pass over a, which is slower than a block that exceeds L2 if a is
    // large.
    const bool is_a_large = !blocking.transposes_a && m * k > 8 * l2;
    blocking.nc = get_balanced_block_size(
        n, max_index((is_a_large ? 2 * l2 : l2 / 2) / blocking.kc, 1), 4 * line_elements);
    blocking.mc = get_balanced_block_size(m, 60, 12);
    blocking.a_rows = get_balanced_block_size(m, max_index(8 * l2_elements<S> / k, 384), 48);
    return;
  }
  // A kc x nr panel of b stays in L1 for all the rows of a. A dot product cannot resume a
  // sum, and a narrow row's store overwrites the next row's partial sum.
  const Index panel_elements =
      method == Sparse
          ? l1 / 2
          : max_index(l1 / (a_layout == OperandLayout::ColumnMajor ? 4 : 2), 128 * panel_width);
  blocking.nonzero_group_size = get_nonzero_group_size<S>(isa, n);

  // With few rows nothing is reused, and b is best read nearly in order: hardware prefetchers
  // follow about 8 long rows at a time.
  const bool has_several_panels = method == Rows && n > 8 * get_lane_count<S>(isa);
  blocking.kc = method == Dots || is_narrow<S>(n) ? k
                : has_several_panels
                    ? min_index(k, n >= 48 * line_elements   ? 8
                                   : n >= 24 * line_elements ? 16
                                                             : 32)
                    : get_balanced_block_size(
                          k, panel_elements / min_index(panel_width, round_up(n, line_elements)),
                          line_elements);
  const bool is_streaming = m < 4 || k <= 16;
  blocking.nc = get_balanced_block_size(
      n, is_streaming && !blocking.transposes_b ? l1 / 2 : l2_elements<S> / 256, 8 * line_elements);
  // If b needs no blocking, a tile of c is kept small enough to reach the sink from L1.
  const bool is_b_small = blocking.kc == k && (is_streaming || k * blocking.nc <= l1);
  Index max_rows =
      min_index((is_b_small ? l1 / 3 : l2 - l1) / round_up(blocking.nc, line_elements), 768);
  if (method == Sparse)
    max_rows = min_index(max_rows, l2 / 4 / blocking.kc * 2 / blocking.nonzero_group_size);
  const Index alignment = is_narrow<S>(n)    ? 3 * row_alignment
                          : method == Sparse ? row_alignment
                                             : 6;
  blocking.mc = get_balanced_block_size(m, max_index(max_rows, alignment), alignment);
}

// Unless a is nearly all zeros, single rows touch most of their wider panel of b, which must fit
// L1.
template <class S>
FFWD_COLD Index select_sparse_kc(const GemmShape& shape, const GemmBlocking& blocking) {
  if (blocking.nonzero_group_size > 1) return blocking.kc;
  // With few rows nothing is reused, and long rows of b are best read a few at a time.
  const Index kc = shape.m < 4 && shape.n > l1_elements<S> / 8 ? 16 : 64;
  return min_index(blocking.kc, get_balanced_block_size(shape.k, kc, cache_line_elements<S>));
}

template <class S>
FFWD_COLD GemmBlocking select_blocking(Isa isa, const GemmShape& shape, GemmMethod method) {
  using enum GemmMethod;
  constexpr Index line_elements = cache_line_elements<S>;
  const bool has_b_rows = shape.b_layout == OperandLayout::RowMajor;
  GemmBlocking blocking{.method = method,
                        .transposes_a = method == Transposed
                                            ? shape.a_layout == OperandLayout::RowMajor
                                            : (method == Sparse || method == Packed) &&
                                                  shape.a_layout == OperandLayout::ColumnMajor,
                        .transposes_b = method == Dots ? has_b_rows && shape.n > 1
                                                       : method != Transposed && !has_b_rows};
  select_block_sizes<S>(isa, shape, blocking);
  // Every buffer is padded to whole lanes x lanes tiles, and to a padded stride.
  const auto get_size = [](Index rows, Index cols) {
    return round_up(rows, line_elements) * (round_up(cols, line_elements) + line_elements);
  };
  const auto [mc, nc, kc] = std::array{blocking.mc, blocking.nc, blocking.kc};
  blocking.a_offset =
      method == Transposed ? get_size(mc, nc) : mc * round_up(nc, line_elements) + line_elements;
  blocking.b_offset = blocking.a_offset;
  if (blocking.transposes_a)
    blocking.b_offset += method == Packed   ? get_size(blocking.a_rows, shape.k)
                         : method == Sparse ? get_size(mc, kc)
                                            : get_size(kc, mc);
  blocking.list_offset = blocking.b_offset;
  if (method == Packed)
    blocking.list_offset += get_size(shape.k, round_up(nc, get_panel_width<S>(isa)));
  else if (blocking.transposes_b)
    blocking.list_offset += method == Dots ? get_size(nc, kc) : get_size(kc, nc);
  blocking.scratch_size = blocking.list_offset;
  if (method == Transposed)
    blocking.scratch_size += get_size(nc, mc + line_elements) + line_elements;
  if (method == Sparse)
    blocking.scratch_size += round_up(mc * kc + 2 * mc + 4, line_elements) + 2 * line_elements;
  return blocking;
}

}  // namespace ffwd::detail

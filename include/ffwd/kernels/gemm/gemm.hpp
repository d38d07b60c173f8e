// A matrix multiplication of any size, planned once for a shape and then run many times.
#pragma once

#include "ffwd/core/buffer.hpp"
#include "ffwd/core/task_count.hpp"
#include "ffwd/kernels/elementwise.hpp"
#include "ffwd/kernels/gemm/blocking.hpp"
#include "ffwd/kernels/gemm/low_precision.hpp"

namespace ffwd::detail {

template <class S>
struct GemmOptions {
  Index max_task_count = 1;
  const LowPrecisionGemm<S>* low_precision = nullptr;  // is used where it is profitable
  bool is_b_prepacked = false;
};

// Runs any product that is no larger than its shape in m or in k. It is trivially copyable.
template <class S>
class Gemm {
 public:
  FFWD_COLD Gemm(Isa isa, GemmShape shape, const GemmOptions<S>& options = {})
      : isa_(isa), has_a_rows_(shape.a_layout != OperandLayout::ColumnMajor) {
    if (shape.k == 1) shape.b_layout = OperandLayout::RowMajor;  // A single row is contiguous.
    const auto [m, n, k, a_layout, b_layout] = shape;
    dense_ = select_blocking<S>(isa, shape, select_dense_method<S>(isa, shape));
    const bool is_single_row =
        dense_.method == GemmMethod::Rows || (dense_.method == GemmMethod::Transposed && n < 4);
    multiply_ = dense_.method == GemmMethod::Dots ? FFWD_SELECT_KERNEL(S, isa, multiply_dots<S>)
                : is_single_row                   ? FFWD_SELECT_KERNEL(S, isa, multiply_rows<S>)
                                                  : FFWD_SELECT_KERNEL(S, isa, multiply_tiles<S>);
    transpose_ = FFWD_SELECT_KERNEL(S, isa, transpose<S>);
    scratch_size_ = dense_.scratch_size;

    double dense_speedup = 1;
    if (const auto* const candidate = options.low_precision;
        candidate != nullptr &&
        (options.is_b_prepacked || candidate->is_profitable(m, n, k, false))) {
      low_precision_ = candidate;
      dense_speedup = candidate->get_speedup();
      scratch_size_ = candidate->get_scratch_size(m, n, k, options.is_b_prepacked);
    }
    // A prepacked b is used whatever the values, or a sample's outputs would depend on its batch.
    if (!options.is_b_prepacked && a_layout != OperandLayout::Constant &&
        k * round_up(n, cache_line_elements<S>) >= 256 * get_lane_count<S>(isa) &&
        (m > 3 || dense_.method != GemmMethod::Dots))
      sparsity_ = SparsityTest<S>(isa, shape, false, dense_speedup);

    if (sparsity_.can_be_profitable()) {
      very_sparse_ = sparse_ = select_blocking<S>(isa, shape, GemmMethod::Sparse);
      sparse_.kc = select_sparse_kc<S>(shape, sparse_);
      scratch_size_ = max_index(scratch_size_, sparse_.scratch_size);
    }

    // Each task gets its own part of the weights, which are b in the forward pass and c in the
    // gradient. Of c it takes whole rows, since hardware prefetchers contend for split rows.
    task_count_ = get_task_count(m * n * k, options.max_task_count);
    const bool splits_rows = !has_a_rows_ && m >= 2 * row_alignment * task_count_;
    column_task_count_ =
        splits_rows ? 1 : min_index(task_count_, max_index(1, n / (4 * cache_line_elements<S>)));
    while (task_count_ % column_task_count_ != 0) --column_task_count_;
  }

  Index task_count() const { return task_count_; }
  Index scratch_size() const { return round_up(scratch_size_, cache_line_elements<S>); }
  bool is_low_precision() const { return low_precision_ != nullptr; }
  const char* get_method_name() const {
    return is_low_precision() ? "low precision"
                              : gemm_method_names[static_cast<int>(dense_.method)];
  }

  // Computes the region of task number `task`. If p.c.data is null, the tiles that `sink` receives
  // are in scratch memory. Otherwise they are in p.c.
  FFWD_NOINLINE void run(const GemmParams<S>& p, Index task, ThreadScratch<S>& scratch,
                         const TileSink<S>& sink, const S* prepacked_b = nullptr) const {
    const GemmRegion region = get_region(p.c, task);
    if (region.row == region.end_row || region.col == region.end_col) return;
    const std::optional<double> density =
        sparsity_.estimate_density_if_sparse({p.a, p.c.rows, p.k});
    const bool is_sparse = density.has_value();
    const GemmBlocking& blocking = !is_sparse ? dense_ : *density < 0.1 ? very_sparse_ : sparse_;
    const bool uses_low_precision = low_precision_ != nullptr && !is_sparse;
    const bool accumulates = p.c.data != nullptr && p.initial.data == p.c.data;
    // A narrow row's store overruns into rows that hold partial sums, or are another task's.
    const bool is_in_place = !uses_low_precision && blocking.method != GemmMethod::Transposed &&
                             !(accumulates && blocking.method == GemmMethod::Dots) &&
                             !(is_narrow<S>(p.c.cols) && (accumulates || task_count_ > 1));
    if (is_in_place) return multiply_region(blocking, p, region, scratch, sink);

    GemmParams<S> product = p;
    if (!uses_low_precision || accumulates || is_narrow<S>(p.c.cols)) product.c.data = nullptr;
    if (accumulates) product.initial = {};
    const auto store_tile = [&](const Block<S>& tile, Index row, Index col) {
      if (p.c.data == nullptr) return sink(tile, row, col);
      const Block<S> c = p.c.slice(row, col, tile.rows, tile.cols);
      if (accumulates)
        Elementwise<S>::add(isa_, tile, c, c);
      else if (tile.data != c.data)
        Elementwise<S>::copy(isa_, tile, c);
      sink(c, row, col);
    };
    if (uses_low_precision)
      return low_precision_->multiply(product, prepacked_b, region, scratch, store_tile);
    multiply_region(blocking, product, region, scratch, store_tile);
  }

 private:
  // The grouping of a single row's terms depends on its panel, so no panel of eight packs is split.
  GemmRegion get_region(const Block<S>& c, Index task) const {
    if (task_count_ == 1) return {0, c.rows, 0, c.cols};
    const WorkPartition rows{task / column_task_count_, task_count_ / column_task_count_};
    const WorkPartition cols{task % column_task_count_, column_task_count_};
    const Index row_step = c.cols < 4 ? 8 * cache_line_elements<S> : row_alignment;
    const Index col_step = (dense_.method == GemmMethod::Rows ? 8 : 4) * cache_line_elements<S>;
    return {rows.begin(c.rows, row_step), rows.end(c.rows, row_step), cols.begin(c.cols, col_step),
            cols.end(c.cols, col_step)};
  }

  // A row-major copy, in `memory`, of rows x cols of a column-major matrix.
  StridedView<S> make_row_major(const StridedView<S>& matrix, Index rows, Index cols,
                                S* memory) const {
    const Block<S> copy{memory, rows, cols,
                        get_padded_stride<S>(round_up(cols, cache_line_elements<S>))};
    transpose_(matrix.transposed(), copy);
    return copy;
  }

  // Packed passes over a once for each block of columns, and so first makes a row-major copy.
  void multiply_region(const GemmBlocking& blocking, const GemmParams<S>& full_params,
                       GemmRegion region, ThreadScratch<S>& scratch,
                       const TileSink<S>& sink) const {
    const bool copies_a = blocking.method == GemmMethod::Packed && blocking.transposes_a;
    for (const Index end_row = region.end_row; region.row < end_row; region.row = region.end_row) {
      StridedView<S> a = full_params.a.from(region.row);
      if (copies_a) {
        region.end_row = min_index(end_row, region.row + blocking.a_rows);
        a = make_row_major(a, region.end_row - region.row, full_params.k,
                           scratch.memory + blocking.a_offset);
      }
      multiply_blocks(blocking, full_params, a, region, scratch, sink);
    }
  }

  // The loops over nc, mc and kc. `a` starts at the region's first row.
  FFWD_NOINLINE void multiply_blocks(const GemmBlocking& blocking, const GemmParams<S>& full_params,
                                     const StridedView<S>& a, const GemmRegion& region,
                                     ThreadScratch<S>& scratch, const TileSink<S>& sink) const {
    const GemmMethod method = blocking.method;
    S* const b_copy = scratch.memory + blocking.b_offset;
    const Index tile_stride = is_narrow<S>(full_params.c.cols)
                                  ? full_params.c.cols
                                  : round_up(blocking.nc, cache_line_elements<S>);
    const bool prefetches_b = full_params.k * full_params.c.cols > l2_elements<S> &&
                              full_params.c.rows >= 4 && method != GemmMethod::Transposed;
    Prefetcher& prefetcher =
        prefetches_b && method != GemmMethod::Packed ? scratch.weights : scratch.samples;
    GemmParams<S> p;
    for (Index col = region.col; col < region.end_col; col += blocking.nc) {
      const Index cols = min_index(blocking.nc, region.end_col - col);
      if (method == GemmMethod::Packed)
        pack_b(full_params.b.from(0, col), full_params.k, cols, blocking, b_copy);
      for (Index row = region.row; row < region.end_row; row += blocking.mc) {
        p.c = {scratch.memory, min_index(blocking.mc, region.end_row - row), cols, tile_stride};
        if (full_params.c.data != nullptr) p.c = full_params.c.slice(row, col, p.c.rows, cols);
        p.initial = {full_params.get_initial(row, col), full_params.initial.row_stride};
        for (Index k = 0; k < full_params.k; k += blocking.kc) {
          p.k = min_index(blocking.kc, full_params.k - k);
          p.a = a.from(row - region.row, k);
          if (method == GemmMethod::Packed) {
            multiply_packed(p, b_copy, k, full_params.k, prefetcher);
          } else {
            if (!blocking.transposes_b) {
              p.b = full_params.b.from(k, col);
            } else if (row == region.row ||
                       p.k < full_params.k) {  // Otherwise the copy is still there.
              p.b = method == GemmMethod::Dots
                        ? make_row_major(full_params.b.from(k, col).transposed(), cols, p.k, b_copy)
                              .transposed()
                        : make_row_major(full_params.b.from(k, col), p.k, cols, b_copy);
            }
            if (prefetches_b)
              prefetcher.set_target(get_next_b(blocking, full_params, region, row, col, k));
            if (method == GemmMethod::Sparse)
              multiply_sparse(p, scratch.memory, prefetcher);
            else if (method == GemmMethod::Transposed)
              multiply_transposed(p, k == 0, k + p.k == full_params.k, scratch.memory, prefetcher);
            else
              multiply_(p, prefetcher);
          }
          p.initial = p.c;
        }
        sink(p.c, row, col);
      }
    }
  }

  // The block of b that follows the one at `row`, `col` and `k`, in its storage order.
  static RowGatherView<S> get_next_b(const GemmBlocking& blocking, const GemmParams<S>& full_params,
                                     const GemmRegion& region, Index row, Index col, Index k) {
    k += blocking.kc;
    if (k >= full_params.k) {
      k = 0;
      if (row + blocking.mc >= region.end_row && col + blocking.nc < region.end_col)
        col += blocking.nc;
    }
    const Index rows = min_index(blocking.kc, full_params.k - k);
    const Index cols = min_index(blocking.nc, full_params.c.cols - col);
    const StridedView<S> b = full_params.b.from(k, col);
    return b.col_stride == 1 ? RowGatherView<S>{b, rows, cols}
                             : RowGatherView<S>{b.transposed(), cols, rows};
  }

  Index get_panel_size(Index k) const {
    return round_up(k, cache_line_elements<S>) * get_panel_width<S>(isa_);
  }

  void pack_b(const StridedView<S>& b, Index k, Index cols, const GemmBlocking& blocking,
              S* panels) const {
    if (!blocking.transposes_b)
      return FFWD_SELECT_KERNEL(S, isa_, pack_panels<S>)({b, k, cols}, panels, get_panel_size(k));
    const Index width = get_panel_width<S>(isa_);
    for (Index col = 0; col < cols; col += width, panels += get_panel_size(k))
      transpose_(b.from(0, col).transposed(), {panels, k, min_index(width, cols - col), width});
  }

  void multiply_packed(const GemmParams<S>& block, const S* panels, Index first_k, Index whole_k,
                       Prefetcher& prefetcher) const {
    const Index width = get_panel_width<S>(isa_);
    GemmParams<S> p = block;
    for (Index col = 0; col < block.c.cols; col += width, panels += get_panel_size(whole_k)) {
      p.b = {panels + first_k * width, width};
      p.initial.data = block.get_initial(0, col);
      p.c = block.c.slice(0, col, block.c.rows, min_index(width, block.c.cols - col));
      multiply_(p, prefetcher);
    }
  }

  // Sums cᵀ in scratch memory, and transposes it after the last block of k. `initial` is zero.
  FFWD_NOINLINE void multiply_transposed(const GemmParams<S>& block, bool is_first, bool is_last,
                                         S* memory, Prefetcher& prefetcher) const {
    const Index m = block.c.rows;
    const Index lanes = get_lane_count<S>(isa_);
    const Block<S> sums{memory + dense_.list_offset + cache_line_elements<S>, block.c.cols, m,
                        round_up(m, cache_line_elements<S>) + cache_line_elements<S>};
    GemmParams<S> p{block.b.transposed(), block.a.transposed(), {}, sums, block.k};
    if (dense_.transposes_a) p.b = make_row_major(p.b, p.k, m, memory + dense_.a_offset);
    if (!is_first) p.initial = sums;
    // An `a` in the user's memory has no padding, so the last pack is moved back to end with it.
    // That pack is summed separately, in the padding of each row of `sums`.
    const Index tail = dense_.transposes_a ? 0 : m % lanes;
    p.c.cols -= tail;
    multiply_(p, prefetcher);
    if (tail > 0) {
      p.b = p.b.from(0, m - lanes);
      p.c = {sums.data + round_up(m, cache_line_elements<S>), sums.rows, lanes, sums.stride};
      if (!is_first) p.initial = p.c;
      multiply_(p, prefetcher);
      for (Index row = 0; is_last && row < sums.rows; ++row)
        std::memcpy(sums.row(row) + m - tail, p.c.row(row) + lanes - tail,
                    sizeof(S) * static_cast<std::size_t>(tail));
    }
    if (!is_last) return;
    if (block.c.stride == 1)
      std::memcpy(block.c.data, sums.data, sizeof(S) * static_cast<std::size_t>(m));
    else
      transpose_(sums, block.c);
  }

  // Lists the nonzeros of a block of a, and multiplies by them.
  FFWD_NOINLINE void multiply_sparse(GemmParams<S> p, S* memory, Prefetcher& prefetcher) const {
    if (sparse_.transposes_a) p.a = make_row_major(p.a, p.c.rows, p.k, memory + sparse_.a_offset);
    S* const lists = memory + sparse_.list_offset;
    const NonzeroList<S> list{
        {p.a, p.c.rows, p.k},
        reinterpret_cast<Bits<S>*>(lists + round_up(2 * sparse_.mc + 4, cache_line_elements<S>)),
        reinterpret_cast<Index*>(lists),
        sparse_.nonzero_group_size};
    list.starts[0] = 0;
    FFWD_SELECT_KERNEL(S, isa_, list_nonzeros<S>)(list);
    const Index width = 4 * get_panel_width<S>(isa_) / list.group_size;
    const Index step = max_index(width, l1_elements<S> / 2 / p.k / width * width);
    for (Index col = 0; col < p.c.cols; col += step) {
      const GemmParams<S> panel{{},
                                p.b.from(0, col),
                                {p.get_initial(0, col), p.initial.row_stride},
                                p.c.slice(0, col, p.c.rows, min_index(step, p.c.cols - col)),
                                p.k};
      FFWD_SELECT_KERNEL(S, isa_, multiply_nonzeros<S>)(panel, list, prefetcher);
    }
  }

  Isa isa_;
  bool has_a_rows_;
  void (*multiply_)(const GemmParams<S>&, Prefetcher&);
  void (*transpose_)(const StridedView<S>&, const Block<S>&);
  const LowPrecisionGemm<S>* low_precision_ = nullptr;
  Index task_count_;
  Index column_task_count_;
  Index scratch_size_;
  GemmBlocking dense_;
  SparsityTest<S> sparsity_;
  GemmBlocking sparse_;
  GemmBlocking very_sparse_;  // It differs only in kc.
};

#if defined(FFWD_COMPILED)
extern template class Gemm<float>;
extern template class Gemm<double>;
#endif

// A sink for a GEMM that only has to fill c.
inline constexpr auto ignore_tile = [](const auto& /*tile*/, Index /*row*/, Index /*col*/) {};

// For a product whose shape is not known in advance. `p.c` is the library's own memory.
template <class S>
FFWD_NOINLINE void multiply_matrices(Isa isa, const GemmParams<S>& p, Buffer<S>& memory,
                                     const TileSink<S>& sink = ignore_tile) {
  const auto get_layout = [](const StridedView<S>& x) {
    return x.col_stride == 1 ? OperandLayout::RowMajor : OperandLayout::ColumnMajor;
  };
  const Gemm<S> gemm(isa, {p.c.rows, p.c.cols, p.k, get_layout(p.a), get_layout(p.b)});
  ThreadScratch<S> scratch;
  scratch.memory = memory.reserve(gemm.scratch_size());
  gemm.run(p, 0, scratch, sink);
}

}  // namespace ffwd::detail

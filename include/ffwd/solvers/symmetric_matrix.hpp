// A symmetric positive semidefinite matrix A: accumulated from outer products, and then factored as
// A + D = L Lᵀ for any number of diagonal matrices D.
//
// Tasks are blocks of rows, and each element is summed by one task in an order that depends on the
// size alone. So the result is bitwise identical at any thread count.
#pragma once

#include <algorithm>
#include <cmath>

#include "ffwd/core/thread_context.hpp"
#include "ffwd/data/matrix.hpp"
#include "ffwd/kernels/gemm/gemm.hpp"

namespace ffwd::detail {

// Only lower triangles are stored. L takes the start of each row, and a copy of A in reversed row
// order takes the end, so both fit in little more than one square.
template <class S>
class SymmetricMatrix {
 public:
  SymmetricMatrix(Isa isa, Index size, ThreadContext& threads)
      : threads_(threads),
        isa_(isa),
        panel_width_(max_index(subpanel_width, get_panel_width<S>(isa))),
        size_(size),
        padded_size_(round_up(size, panel_width_)),
        stride_(get_padded_stride<S>(padded_size_ + panel_width_ + 1)),
        memory_(padded_size_ * stride_),
        panels_(padded_size_ * max_k),
        diagonal_block_(factor_width * diagonal_stride),
        panel_gemm_(isa, {task_rows, panel_width_, max_k}, {.is_b_prepacked = true}),
        subpanel_gemm_(isa, {max_index(task_rows, factor_width), subpanel_width, factor_width}) {}

  // Sets A = X diag(w) Xᵀ. It calls for_each_block(add), which must call add(x, k, get_weight) for
  // each block `x` of `k` columns of X, with the weight of column i of the block as get_weight(i).
  template <class ForEachBlock>
  void assign_outer_products(const ForEachBlock& for_each_block) {
    for (Index i = 0; i < padded_size_; ++i) std::fill_n(get_row(i), get_row_end(i), 0);
    for_each_block([&](const StridedView<S>& x, Index k, const auto& get_weight) {
      const Index block_size = get_balanced_block_size(k, max_k, cache_line_elements<S>);
      for (Index first = 0; first < k; first += block_size)
        add_outer_products(0, x.from(0, first), min_index(block_size, k - first),
                           [&](Index i) { return get_weight(first + i); });
    });
    for (Index i = 0; i < padded_size_; ++i) std::copy_n(get_row(i), i + 1, get_saved_row(i));
  }

  // A blocked, right-looking Cholesky factorization. Returns false unless A + diag(shifts) is
  // positive definite to working precision.
  bool factor(const Vector<S>& shifts) {
    for (Index i = 0; i < padded_size_; ++i) {
      std::copy_n(get_saved_row(i), i + 1, get_row(i));
      get_row(i)[i] += i < size_ ? shifts[i] : 1;
    }
    for (Index first = 0; first < padded_size_; first += factor_width) {
      const Index end = min_index(first + factor_width, padded_size_);
      if (!factor_diagonal_block(first, end)) return false;
      run_row_tasks(end, end - first, [&](Index row, Index row_count, Scratch& scratch) {
        for (Index col = first; col < end; col += subpanel_width) {
          update_subpanel(first, col, row, row_count, scratch);
          solve_subpanel(col, row, row_count);
        }
      });
      if (end < size_)
        add_outer_products(end, {get_row(end) + first, stride_}, end - first,
                           [](Index /*i*/) { return S{-1}; });
    }
    return true;
  }

  // (L Lᵀ)⁻¹ b
  Vector<S> solve(Vector<S> b) const {
    const auto get_head = [&](Index i) { return Eigen::Map<const Vector<S>>(get_row(i), i); };
    for (Index i = 0; i < size_; ++i) b[i] = (b[i] - get_head(i).dot(b.head(i))) / get_row(i)[i];
    for (Index i = size_ - 1; i >= 0; --i) b.head(i) -= (b[i] /= get_row(i)[i]) * get_head(i);
    return b;
  }

 private:
  static constexpr Index max_k = 256;         // A panel of this length stays in L1.
  static constexpr Index task_rows = 96;      // This many rows of that length stay in L2.
  static constexpr Index factor_width = 96;   // of the columns that are factored between updates
  static constexpr Index subpanel_width = 8;  // of the columns that are factored without a GEMM
  static constexpr Index diagonal_stride = factor_width + subpanel_width;

  struct Scratch {
    Buffer<S> rows;
    Buffer<S> gemm_memory;
    ThreadScratch<S> gemm;
  };

  S* get_row(Index i) const { return memory_.data() + i * stride_; }
  // Products fill whole panels, so they also write a few elements to the right of the diagonal.
  Index get_row_end(Index i) const { return round_up(i + 1, panel_width_); }
  S* get_saved_row(Index i) const { return get_row(padded_size_ - i) - (i + 1); }

  // Calls task(row, row_count, scratch) for the rows from `first` on, which take `k` multiply-adds
  // for each element of their triangle.
  template <class Task>
  void run_row_tasks(Index first, Index k, const Task& task) {
    const Index row_count = padded_size_ - first;
    const Index block_count = divide_up(row_count, task_rows);
    const Index task_count = get_task_count(row_count * row_count * k / 2, block_count);
    threads_.reserve_threads(task_count);
    reserve_scratch();
    threads_.run(task_count, [&](Index task_index, Index thread_index) {
      for (Index block = task_index; block < block_count; block += task_count) {
        const Index row = first + block * task_rows;
        task(row, min_index(task_rows, padded_size_ - row), scratch_[thread_index]);
      }
    });
  }

  void reserve_scratch() {
    while (scratch_.count() < threads_.thread_count()) {
      Scratch& scratch = scratch_.emplace_back();
      scratch.rows.reserve(task_rows * get_padded_stride<S>(max_k));
      scratch.gemm.memory = scratch.gemm_memory.reserve(
          max_index(panel_gemm_.scratch_size(), subpanel_gemm_.scratch_size()));
    }
  }

  // Adds x diag(w) xᵀ to the rows and columns from `first` on. `x` has `k` ≤ max_k columns.
  template <class GetWeight>
  void add_outer_products(Index first, const StridedView<S>& x, Index k,
                          const GetWeight& get_weight) {
    run_row_tasks(first, k, [&](Index row, Index row_count, Scratch& /*scratch*/) {
      for (Index i = 0; i < k; ++i)
        pack_panels(x.from(row - first, i), row, row_count, i, get_weight(i));
    });
    run_row_tasks(first, k, [&](Index row, Index row_count, Scratch& scratch) {
      const Index end_row = min_index(row + row_count, size_);
      StridedView<S> a = x.from(row - first);
      if (a.col_stride != 1) {
        const Block<S> copy{scratch.rows.data(), end_row - row, k, get_padded_stride<S>(max_k)};
        FFWD_SELECT_KERNEL(S, isa_, transpose<S>)(a.transposed(), copy);
        a = copy;
      }
      for (Index col = first; col < end_row; col += panel_width_) {
        const Index top = max_index(row, col);
        const Block<S> c{get_row(top) + col, end_row - top, panel_width_, stride_};
        panel_gemm_.run({a.from(top - row), {get_panel(col), panel_width_}, c, c, k}, 0,
                        scratch.gemm, ignore_tile);
      }
    });
  }

  // The right operand diag(w) xᵀ for the columns from `col` on, with contiguous rows.
  S* get_panel(Index col) const { return panels_.data() + col * max_k; }

  // Writes row `i` of the panels of `count` columns from `first` on: `weight` times a column of
  // `x`.
  void pack_panels(const StridedView<S>& x, Index first, Index count, Index i, S weight) const {
    for (Index col = first; col < first + count; col += panel_width_) {
      S* const destination = get_panel(col) + i * panel_width_;
      const Index width = min_index(panel_width_, size_ - col);
      for (Index j = 0; j < width; ++j) destination[j] = weight * *x.at(col - first + j);
      for (Index j = width; j < panel_width_; ++j) destination[j] = 0;
    }
  }

  // Also leaves −Lᵀ of the block in `diagonal_block_`, as the right operand of update_subpanel().
  bool factor_diagonal_block(Index first, Index end) {
    reserve_scratch();
    for (Index col = first; col < end; col += subpanel_width) {
      for (Index k = first; k < col; ++k) {
        for (Index j = col; j < col + subpanel_width; ++j)
          diagonal_block_.data()[(k - first) * diagonal_stride + j - first] = -get_row(j)[k];
      }
      update_subpanel(first, col, col, end - col, scratch_[0]);
      for (Index i = col; i < col + subpanel_width; ++i) {
        S* const row = get_row(i);
        for (Index j = col; j <= i; ++j) {
          S sum = row[j];
          for (Index k = col; k < j; ++k) sum -= row[k] * get_row(j)[k];
          if (j == i && (!is_finite(sum) || sum <= 0)) return false;
          row[j] = j == i ? std::sqrt(sum) : sum / get_row(j)[j];
        }
      }
      solve_subpanel(col, col + subpanel_width, end - col - subpanel_width);
    }
    return true;
  }

  // Subtracts from the subpanel at `col` the contribution of the columns from `first` up to it.
  void update_subpanel(Index first, Index col, Index row, Index row_count, Scratch& scratch) const {
    if (col == first) return;
    const Block<S> c{get_row(row) + col, row_count, subpanel_width, stride_};
    subpanel_gemm_.run({{get_row(row) + first, stride_},
                        {diagonal_block_.data() + col - first, diagonal_stride},
                        c,
                        c,
                        col - first},
                       0, scratch.gemm, ignore_tile);
  }

  // Multiplies rows of the subpanel at `col` by L⁻ᵀ of its triangle on the diagonal.
  void solve_subpanel(Index col, Index first_row, Index row_count) const {
    S triangle[subpanel_width][subpanel_width] = {};
    for (Index j = 0; j < subpanel_width; ++j) {
      std::copy_n(get_row(col + j) + col, j, triangle[j]);
      triangle[j][j] = 1 / get_row(col + j)[col + j];
    }
    for (Index i = first_row; i < first_row + row_count; ++i) {
      S* const x = get_row(i) + col;
      FFWD_UNROLL
      for (Index j = 0; j < subpanel_width; ++j) {
        S sum = x[j];
        FFWD_UNROLL
        for (Index k = 0; k < j; ++k) sum -= x[k] * triangle[j][k];
        x[j] = sum * triangle[j][j];
      }
    }
  }

  ThreadContext& threads_;
  Isa isa_;
  Index panel_width_;
  Index size_;
  Index padded_size_;  // The padding is factored as an identity matrix.
  Index stride_;
  Buffer<S> memory_;
  Buffer<S> panels_;
  Buffer<S> diagonal_block_;
  Gemm<S> panel_gemm_;
  Gemm<S> subpanel_gemm_;
  List<Scratch> scratch_;  // for each thread
};

}  // namespace ffwd::detail

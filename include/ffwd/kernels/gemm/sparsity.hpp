// The one decision that depends on the data: whether a GEMM should skip the zeros of a.
#pragma once

#include <bit>
#include <cmath>
#include <optional>

#include "ffwd/core/system/cache_sizes.hpp"
#include "ffwd/kernels/gemm/kernels.hpp"

namespace ffwd::detail {

enum class OperandLayout : unsigned char { RowMajor, ColumnMajor, Constant };

// c is m x n, and a is m x k.
struct GemmShape {
  Index m, n, k;
  OperandLayout a_layout = OperandLayout::RowMajor;
  OperandLayout b_layout = OperandLayout::RowMajor;
};

// The rows of a that share one list of nonzeros. A single row has the fewest terms, but loads a
// pack of b for each multiply-add. A pair shares those loads, and so is faster unless it halves the
// panel.
template <class S>
constexpr Index get_nonzero_group_size(Isa isa, Index n) {
  return get_register_count<S>(isa) == 16 && n > 6 * get_lane_count<S>(isa) ? 1 : 2;
}

template <class S>
class SparsityTest {
 public:
  SparsityTest() = default;  // never passes

  // `includes_update` says that the same list of nonzeros would also limit an SGD update to those
  // rows of b. `dense_speedup` is that of a dense product in lower precision.
  //
  // Costs are in multiply-adds of one pack, for one element of a. The dense kernels spend one for
  // each pack of a row of b. The sparse kernel lists the element, mispredicts a branch for each
  // panel of each group of rows, and is slower for each term, most of all if b exceeds the cache.
  FFWD_COLD SparsityTest(Isa isa, const GemmShape& shape, bool includes_update = false,
                         double dense_speedup = 1)
      : count_nonzeros_(FFWD_SELECT_KERNEL(S, isa, count_nonzeros<S>)),
        is_row_major_(shape.a_layout == OperandLayout::RowMajor),
        has_pairs_(includes_update || get_nonzero_group_size<S>(isa, shape.n) == 2) {
    const Index packs = divide_up(shape.n, get_lane_count<S>(isa));
    if (!includes_update && (packs == 1 || packs * shape.k < 256)) return;
    const auto rows = static_cast<double>(shape.m);
    const auto width = static_cast<double>(packs);
    const double dense_cost = includes_update ? width * (1 + 2 / rows) : width / dense_speedup;
    const double listing_cost =
        (is_row_major_ ? 0.4 : 0.8) + (includes_update ? 0 : 64 / static_cast<double>(shape.k));
    const Index panel_count = packs / 8 + std::popcount(static_cast<unsigned>(packs % 8));
    const auto panels = static_cast<double>(panel_count);
    const double branch_cost = (has_pairs_ || shape.m < 4 ? 20 : 60) * panels /
                               static_cast<double>(min_index(shape.k, packs > 2 ? 64 : 256));
    const bool exceeds_cache = shape.m >= 48 && shape.n * shape.k > 3 * l2_elements<S>;
    const double term_cost = has_pairs_ || shape.m < 4 ? 1.05 : exceeds_cache ? 1.5 : 1.25;
    max_density_ = (dense_cost - listing_cost - branch_cost) /
                   (term_cost * (width + (includes_update ? 1 : std::fmin(panels, 3))));
    // A sparse update stores a row of b for each term, so it is slower if rows are listed often.
    if (includes_update) max_density_ = std::fmin(max_density_, std::fmin(0.7, 13 / rows));
  }

  bool can_be_profitable() const { return max_density_ > 0; }

  // The estimated density of a, if that is low enough for the sparse kernel.
  std::optional<double> estimate_density_if_sparse(const RowGatherView<S>& a) const {
    if (!can_be_profitable()) return std::nullopt;
    const double density = estimate_density(a);
    return density < max_density_ ? std::optional(density) : std::nullopt;
  }

 private:
  // The fraction of a's columns that a group of its rows would list, from a few evenly spaced runs.
  FFWD_NOINLINE double estimate_density(const RowGatherView<S>& a) const {
    const Index pair_count = max_index(1, a.rows - 1);
    const Index vector_count = is_row_major_ ? pair_count : a.cols;
    Index length = min_index(is_row_major_ ? a.cols : pair_count, 4096);
    Index run_count = min_index(vector_count, length > 256 ? (a.rows <= 16 ? 1 : 2) : 4);
    // Reading all of a single row would take up to a fifth of its product's time.
    const bool splits_row = is_row_major_ && a.rows == 1 && length > 256;
    if (splits_row) {
      length = 32;
      run_count = 4;
    }
    Index count = 0;
    for (Index i = 0; i < run_count; ++i) {
      const Index index = i * (vector_count / run_count);
      const Index start = splits_row ? (2 * i + 1) * a.cols / (2 * run_count) - length / 2 : 0;
      const S* const run = is_row_major_ ? a.row(index) + start : a.matrix.at(0, index);
      count += count_nonzeros_(run, length,
                               a.rows == 1 || !has_pairs_ ? 0
                               : is_row_major_            ? a.row(index + 1) - run
                                                          : 1);
    }
    return static_cast<double>(count) / static_cast<double>(run_count * length);
  }

  Index (*count_nonzeros_)(const S*, Index, Index) = nullptr;
  double max_density_ = 0;
  bool is_row_major_ = true;
  bool has_pairs_ = false;
};

}  // namespace ffwd::detail

// The operands of a matrix multiplication (GEMM).
#pragma once

#include "ffwd/core/function_ref.hpp"
#include "ffwd/kernels/prefetcher.hpp"

namespace ffwd::detail {

// c = initial + a b, where c is m x n and a is m x k. `b` is the library's own, padded memory.
template <class S>
struct GemmParams {
  StridedView<S> a;
  StridedView<S> b;
  StridedView<S> initial;  // a bias with a row stride of 0, or c itself; zero if it has no data
  Block<S> c;
  Index k = 0;

  const S* get_initial(Index row, Index col) const {
    return initial.data == nullptr ? nullptr : initial.data + row * initial.row_stride + col;
  }
};

// Receives each finished tile of c, with its first row and column, while the tile is in the cache.
template <class S>
using TileSink = FunctionRef<void(const Block<S>&, Index, Index)>;

// The rows and columns of c that one task computes.
struct GemmRegion {
  Index row, end_row;
  Index col, end_col;
};

}  // namespace ffwd::detail

// The matrix views that kernels take: pointers, sizes and strides.
//
// They are row-major. A row is one sample, or the weights of one input, so each view is the
// transpose, in the same memory, of the column-major matrix that a user sees.
#pragma once

#include <cstdint>
#include <cstring>

#include "ffwd/core/index.hpp"
#include "ffwd/core/scalar.hpp"

namespace ffwd::detail {

// A kernel's struct parameter. A copy would stall on store forwarding, and a
// plain reference would be reloaded after each of the kernel's own stores.
template <class T>
using RestrictRef = const T& __restrict;

// Narrow rows are stored without padding, so that one pack spans several samples.
template <class S>
constexpr bool is_narrow(Index cols) {
  return cols <= cache_line_elements<S> / 2;
}

// 16 narrow rows fill whole cache lines, so a range of rows may start at any multiple of 16.
inline constexpr Index row_alignment = 16;

// The row stride of the library's own matrices. A multiple of 1 KB would map all rows to the same
// few cache sets, so one cache line is added to it.
template <class S>
constexpr Index get_padded_stride(Index cols) {
  if (is_narrow<S>(cols)) return cols;
  const Index lines = divide_up(cols, cache_line_elements<S>);
  return (lines % 16 == 0 ? lines + 1 : lines) * cache_line_elements<S>;
}

// The elements that such a matrix occupies, in whole cache lines, including the overrun of a pack
// that is stored at the last narrow row.
template <class S>
constexpr Index get_padded_size(Index rows, Index cols) {
  const Index stride = get_padded_stride<S>(cols);
  return round_up((rows - 1) * stride + max_index(stride, cache_line_elements<S>),
                  cache_line_elements<S>);
}

// Part of one of the library's own matrices. Kernels read and write whole packs of it, so the
// padding after a row holds unspecified values, which never enter a sum.
template <class S>
struct Block {
  S* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index stride = 0;

  S* row(Index r) const { return data + r * stride; }
  Block slice(Index first_row, Index first_col, Index row_count, Index col_count) const {
    return {row(first_row) + first_col, row_count, col_count, stride};
  }
  Block slice_rows(Index first, Index count) const { return slice(first, 0, count, cols); }

  // The copy constructor would use loads that are wider than the preceding stores, which defeats
  // store forwarding.
  FFWD_INLINE Block copy_fields() const {
    return {force_to_register(data), force_to_register(rows), force_to_register(cols),
            force_to_register(stride)};
  }

  // Narrow rows as one long row. Blocks of one width all flatten alike.
  Block flatten_if_narrow() const {
    const bool is_flat = stride == cols && is_narrow<S>(cols);
    return {data, is_flat ? 1 : rows, is_flat ? rows * cols : cols, stride};
  }
};

// A read-only matrix with any strides: a block, its transpose, or a user's memory.
template <class S>
struct StridedView {
  const S* data = nullptr;
  Index row_stride = 0;
  Index col_stride = 1;

  StridedView() = default;
  StridedView(const S* first, Index row_step, Index col_step = 1)
      : data(first), row_stride(row_step), col_stride(col_step) {}
  StridedView(const Block<S>& block) : data(block.data), row_stride(block.stride) {}

  const S* at(Index row, Index col = 0) const { return data + row * row_stride + col * col_stride; }
  StridedView from(Index row, Index col = 0) const {
    return {at(row, col), row_stride, col_stride};
  }
  StridedView transposed() const { return {data, col_stride, row_stride}; }
};

// The rows of a dense matrix that `order` lists or, without an order, its first rows.
template <class S>
struct RowGatherView {
  StridedView<S> matrix;
  Index rows = 0;
  Index cols = 0;
  const std::uint32_t* order = nullptr;

  RowGatherView() = default;
  RowGatherView(const StridedView<S>& all, Index row_count, Index col_count,
                const std::uint32_t* row_indices = nullptr)
      : matrix(all), rows(row_count), cols(col_count), order(row_indices) {}
  RowGatherView(const Block<S>& block) : matrix(block), rows(block.rows), cols(block.cols) {}

  const S* row(Index r) const { return matrix.at(order == nullptr ? r : Index{order[r]}); }
  RowGatherView slice_rows(Index first, Index count) const {
    if (order == nullptr) return {matrix.from(first), count, cols};
    return {matrix, count, cols, order + first};
  }
  RowGatherView slice_cols(Index first, Index count) const {
    return rows == 0 ? *this : RowGatherView{matrix.from(0, first), rows, count, order};
  }
};

// The nonzeros of one row, in any order. Two in the same column add up.
template <class S>
struct SparseRow {
  const int* columns;
  const S* values;
  Index count;
};

// The columns in which a dense matrix has nonzeros: columns[starts[i]] up to columns[starts[i + 1]]
// for group i of its rows. `columns` needs one cache line of padding.
template <class S>
struct NonzeroList {
  RowGatherView<S> matrix;
  Bits<S>* columns = nullptr;
  Index* starts = nullptr;
  Index group_size = 2;
};

// Copies `count` values, at least 1. For a few values this is faster than calling memcpy.
template <class S>
FFWD_INLINE void copy_values(const S* from, Index count, S* to) {
  if (count > cache_line_elements<S>) {
    std::memcpy(to, from, sizeof(S) * static_cast<std::size_t>(count));
  } else {
    do *to++ = *force_to_register(from++);
    while (--count > 0);
  }
}

// Adding a product of three factors up to this magnitude cannot round a finite S to infinity.
template <class S>
inline constexpr S max_safe_magnitude = static_cast<S>(sizeof(S) == 4 ? 1e10 : 1e90);

}  // namespace ffwd::detail

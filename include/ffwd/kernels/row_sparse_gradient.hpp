// The gradient of a matrix of which a batch touches few rows: the first layer's weights under
// sparse inputs, or an embedding table.
#pragma once

#include <algorithm>

#include "ffwd/core/buffer.hpp"
#include "ffwd/core/system/cache_sizes.hpp"
#include "ffwd/kernels/elementwise.hpp"
#include "ffwd/kernels/gradient_sink.hpp"

namespace ffwd::detail {

// Holds one row of sums for each row that has been touched. Its time and its memory for sums are
// proportional to their number, and not to the matrix's row count.
template <class S>
class RowSparseGradient {
 public:
  // Starts an empty gradient of `matrix`, with capacity for `max_touched_count` rows.
  void reset(const Block<S>& matrix, Index max_touched_count) {
    for (Index i = 0; i < sums_.rows; ++i) slots_.data()[row_indices_.data()[i]] = 0;
    sums_.rows = 0;
    if (slots_.size() != matrix.rows) slots_ = Buffer<int>::zeros(matrix.rows);
    const Index count = min_index(max_touched_count, matrix.rows) + 1;
    if (count > row_indices_.size()) {  // with slack, since batches differ
      const Index capacity = min_index(2 * count, matrix.rows + 1);
      memory_.reserve(capacity * matrix.stride);
      row_indices_.reserve(capacity);
    }
    sums_ = {memory_.data(), 0, matrix.cols, matrix.stride};
  }

  // Writes the row of sums() that belongs to each of `count` rows. New ones start at zero.
  void find_slots(const int* rows, Index count, int* slot_indices) {
    const Index old_count = sums_.rows;
    int touched_count = static_cast<int>(old_count);
    for (Index i = 0; i < count; ++i) {  // without a branch, which could not be predicted
      const int row = rows[i];
      const int old_slot = slots_.data()[row];
      row_indices_.data()[touched_count] = static_cast<std::uint32_t>(row);
      touched_count += old_slot == 0 ? 1 : 0;
      slot_indices[i] = (slots_.data()[row] = old_slot == 0 ? touched_count : old_slot) - 1;
    }
    sums_.rows = touched_count;
    if (sums_.rows > old_count) clear(sums_.slice_rows(old_count, sums_.rows - old_count));
  }

  const Block<S>& sums() const { return sums_; }
  const std::uint32_t* row_indices() const { return row_indices_.data(); }

  // Keeps only the rows that for_each_row(mark) passes to mark(row).
  template <class ForEachRow>
  void keep_rows(const ForEachRow& for_each_row) {
    int* const slot_indices = slots_.data();
    for_each_row([&](Index row) {
      slot_indices[row] = slot_indices[row] > 0 ? -slot_indices[row] : slot_indices[row];
    });
    Index count = 0;
    for (Index i = 0; i < sums_.rows; ++i) {
      const std::uint32_t row = row_indices_.data()[i];
      const bool is_kept = slot_indices[row] < 0;
      slot_indices[row] = is_kept ? static_cast<int>(count + 1) : 0;
      if (!is_kept) continue;
      if (count < i) std::copy_n(sums_.row(i), sums_.cols, sums_.row(count));
      row_indices_.data()[count++] = row;
    }
    sums_.rows = count;
  }

  void add_to(const Block<S>& dense) const {
    for (Index i = 0; i < sums_.rows; ++i) {
      S* const to = dense.row(row_indices_.data()[i]);
      for (Index col = 0; col < sums_.cols; ++col) to[col] += sums_.row(i)[col];
    }
  }

  // The elements of scratch memory that emit_dense_tiles() needs.
  static Index get_tile_size(Index stride) {
    return get_tile_rows(stride) * stride + cache_line_elements<S>;
  }

  // Gives every row in `partition` to the sink, the untouched ones as zeros.
  void emit_dense_tiles(GradientSink<S>& sink, Index parameter, WorkPartition partition,
                        S* scratch) const {
    const Index tile_rows = get_tile_rows(sums_.stride);
    const Index end = partition.end(slots_.size(), row_alignment);
    for (Index first = partition.begin(slots_.size(), row_alignment); first < end;
         first += tile_rows) {
      const Block<S> tile{scratch, min_index(tile_rows, end - first), sums_.cols, sums_.stride};
      clear(tile);
      for (Index row = 0; row < tile.rows; ++row) {
        if (const int slot = slots_.data()[first + row]; slot > 0)
          std::copy_n(sums_.row(slot - 1), tile.cols, tile.row(row));
      }
      sink.update(parameter, tile, first, 0);
    }
  }

 private:
  static Index get_tile_rows(Index stride) {
    return round_up(max_index(1, l1_elements<S> / 4 / stride), row_alignment);
  }

  Block<S> sums_;
  Buffer<S> memory_;
  Buffer<std::uint32_t> row_indices_;  // of each row of sums_
  Buffer<int> slots_;  // for each row of the matrix, its row of sums_ plus 1, or 0 if it has none
};

}  // namespace ffwd::detail

// Samples in the caller's memory, in any of the formats that ffwd reads.
#pragma once

#include <variant>

#include "ffwd/kernels/csr_view.hpp"
#include "ffwd/kernels/elementwise.hpp"

namespace ffwd::detail {

// One class label per sample. A label represents a one-hot row or, if there is one column, the
// value 0 or 1.
struct LabelArray {
  const int* labels;
};

// One row per sample. Row r is row `order[r]` of `storage`, or row r if `order` is null.
template <class S>
struct SampleView {
  using Storage = std::variant<StridedView<S>, CsrMatrix<S>, LabelArray>;

  Storage storage;
  Index rows = 0;
  Index cols = 0;
  const std::uint32_t* order = nullptr;
  Index skipped_rows = 0;  // the rows that slice_rows() has removed from the start of `storage`

  SampleView() = default;
  SampleView(const StridedView<S>& matrix, Index row_count, Index col_count,
             const std::uint32_t* row_indices = nullptr)
      : storage(matrix), rows(row_count), cols(col_count), order(row_indices) {}
  template <std::same_as<CsrMatrix<S>> Matrix>
  SampleView(const Matrix& matrix, Index row_count, Index col_count)
      : storage(matrix), rows(row_count), cols(col_count) {}
  template <std::same_as<LabelArray> Labels>
  SampleView(Labels labels, Index row_count, Index col_count)
      : storage(labels), rows(row_count), cols(col_count) {}
  SampleView(const RowGatherView<S>& view)
      : SampleView(view.matrix, view.rows, view.cols, view.order) {}
  SampleView(const Block<S>& block) : SampleView(block, block.rows, block.cols) {}

  bool is_dense() const { return storage.index() == 0; }
  bool is_sparse() const { return storage.index() == 1; }
  bool is_labels() const { return storage.index() == 2; }

  // Precondition of each accessor: the storage has its format.
  RowGatherView<S> dense() const { return {*std::get_if<0>(&storage), rows, cols, order}; }
  CsrView<S> csr() const { return {*std::get_if<1>(&storage), rows, cols, order}; }
  Index label(Index r) const { return std::get_if<2>(&storage)->labels[index(r)]; }

  // The index in `storage` of sample `r`.
  Index index(Index r) const { return order == nullptr ? r : Index{order[r]}; }

  // The index of sample `r` in the caller's data, for an error message.
  Index get_sample_number(Index r) const { return skipped_rows + index(r); }

  // As Block::copy_fields().
  FFWD_INLINE SampleView copy_fields() const {
    const StridedView<S>* const x = std::get_if<0>(&storage);
    if (x == nullptr || skipped_rows != 0) return *this;
    return {{force_to_register(x->data), x->row_stride, x->col_stride},
            force_to_register(rows),
            cols,
            order};
  }

  // Keeps only `count` rows, from `first` on.
  FFWD_INLINE void keep_rows(Index first, Index count) {
    rows = count;
    if (order != nullptr) {
      order += first;
      return;
    }
    skipped_rows += first;
    if (auto* const matrix = std::get_if<0>(&storage))
      matrix->data = matrix->at(first);
    else if (auto* const csr = std::get_if<1>(&storage))
      *csr = csr->from(first);
    else
      std::get_if<2>(&storage)->labels += first;
  }

  SampleView slice_rows(Index first, Index count) const {
    SampleView slice = *this;
    slice.keep_rows(first, count);
    return slice;
  }

  // An estimate of the number of values that the samples occupy in memory.
  Index count_stored_values() const {
    if (is_sparse() && rows > 0) return csr().matrix.starts[rows] - csr().matrix.starts[0];
    return is_labels() ? rows : rows * cols;
  }

  // The nonzeros of a sample that is not dense.
  SparseRow<S> get_sparse_row(Index r) const {
    static constexpr int zero = 0;
    static constexpr S one = 1;
    if (is_sparse()) return csr().row(r);
    const int* const label = std::get_if<2>(&storage)->labels + index(r);
    return {cols == 1 ? &zero : label, &one, cols == 1 ? *label : 1};
  }

  // Calls visit(col, value) for each stored value of a sample.
  template <class Visit>
  void for_each(Index r, Visit visit) const {
    if (is_dense()) {
      const StridedView<S> row = dense().matrix.from(index(r));
      for (Index col = 0; col < cols; ++col) visit(col, *row.at(0, col));
    } else {
      const SparseRow<S> row = get_sparse_row(r);
      for (Index i = 0; i < row.count; ++i) visit(Index{row.columns[i]}, row.values[i]);
    }
  }
};

// Whether all values, implicit zeros included, are finite and in `range`.
template <class S>
FFWD_NOINLINE bool is_within(Isa isa, const SampleView<S>& values, Range range = {}) {
  if (values.is_dense()) return Elementwise<S>::is_within(isa, values.dense(), range);
  const bool allows_zero = range.low <= 0 && range.high >= 0;
  for (Index r = 0; r < values.rows; ++r) {
    const SparseRow<S> row = values.get_sparse_row(r);
    if ((row.count < values.cols && !allows_zero) ||
        !Elementwise<S>::is_within(isa, {{row.values, 0}, 1, row.count}, range))
      return false;
  }
  return true;
}

template <class S>
bool is_within(Isa isa, const Block<S>& block, Range range = {}) {
  return Elementwise<S>::is_within(isa, block, range);
}

// Copies samples into dense rows, and returns whether they are finite.
template <class S>
FFWD_NOINLINE bool copy_rows(Isa isa, const SampleView<S>& source, const Block<S>& destination) {
  if (source.is_dense()) return Elementwise<S>::copy(isa, source.dense(), destination);
  const bool has_padding = destination.stride != source.cols;
  if (!has_padding) clear(destination.slice_rows(0, source.rows));
  for (Index r = 0; r < source.rows; ++r) {
    if (has_padding) clear<S>({destination.row(r), 1, source.cols, source.cols});
    const SparseRow<S> row = source.get_sparse_row(r);
    for (Index i = 0; i < row.count; ++i) destination.row(r)[row.columns[i]] += row.values[i];
  }
  return source.is_labels() || is_within(isa, source);
}

}  // namespace ffwd::detail

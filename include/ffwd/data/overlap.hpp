// Aliasing tests between a caller's inputs and outputs.
#pragma once

#include <cstdint>

#include "ffwd/kernels/block.hpp"

namespace ffwd::detail {

// The half-open range of addresses that a matrix spans. They are integers, since pointers into
// different arrays are not ordered.
struct AddressRange {
  std::intptr_t begin, end;

  template <class S>
  AddressRange(const StridedView<S>& matrix, Index rows, Index cols) {
    const Index row_span = (rows - 1) * matrix.row_stride;
    const Index col_span = (cols - 1) * matrix.col_stride;
    const auto first = reinterpret_cast<std::intptr_t>(matrix.data);
    begin = first + (min_index(row_span, 0) + min_index(col_span, 0)) * Index{sizeof(S)};
    end = first + (max_index(row_span, 0) + max_index(col_span, 0) + 1) * Index{sizeof(S)};
  }

  bool overlaps(const AddressRange& other) const { return begin < other.end && other.begin < end; }
};

// Whether writing the outputs of the first `written_count` samples may change the inputs of the
// others.
template <class S>
bool overwrites_unread_input(const Block<S>& outputs, const RowGatherView<S>& inputs,
                             Index written_count) {
  return AddressRange(StridedView<S>(outputs), written_count, outputs.cols)
      .overlaps(AddressRange(inputs.matrix.from(written_count), inputs.rows - written_count,
                             inputs.cols));
}

// Whether any element of `matrix` aliases one of `row`. A strided matrix may span the row without
// doing so.
template <class S>
bool has_common_element(const RowGatherView<S>& matrix, const Block<S>& row) {
  const AddressRange range(StridedView<S>(row), 1, row.cols);
  if (!range.overlaps(AddressRange(matrix.matrix, matrix.rows, matrix.cols))) return false;
  for (Index i = 0; i < matrix.rows * matrix.cols; ++i) {
    if (range.overlaps(AddressRange(matrix.matrix.from(i / matrix.cols, i % matrix.cols), 1, 1)))
      return true;
  }
  return false;
}

}  // namespace ffwd::detail

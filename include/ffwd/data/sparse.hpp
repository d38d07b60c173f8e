// Views of Eigen's sparse matrices. ffwd does not include Eigen's sparse module, so its types are
// forward-declared or are template parameters.
#pragma once

#include "ffwd/data/matrix.hpp"

namespace Eigen {
template <class Scalar, int Options, class StorageIndex>
class SparseMatrix;
}

namespace ffwd {

/// Any sparse Eigen matrix or expression.
template <class T>
concept SparseExpression = std::same_as<typename T::StorageKind, Eigen::Sparse>;

/// A column-major sparse matrix, map or range of columns that the kernels can read without a copy.
template <class T, class S>
concept SparseColumns = SparseExpression<T> && !T::IsRowMajor && requires(const T& x) {
  { x.valuePtr() } -> std::same_as<const S*>;
  { x.outerIndexPtr() } -> std::same_as<const int*>;
};

namespace detail {

template <class S>
using SparseMatrix = Eigen::SparseMatrix<S, Eigen::ColMajor, int>;

// Creates the SampleView of a sparse matrix, and owns the index array that a SparseVector lacks.
template <class S>
class SparseView {
 public:
  SparseView() = default;
  SparseView(const SparseView&) = delete;
  SparseView& operator=(const SparseView&) = delete;

  template <SparseColumns<S> T>
  SampleView<S> view_columns(const T& x) {
    CsrMatrix<S> matrix{x.innerIndexPtr(), x.valuePtr(), x.outerIndexPtr(), x.innerNonZeroPtr()};
    if (matrix.starts == nullptr) {  // a SparseVector
      vector_starts_[1] = static_cast<int>(x.nonZeros());
      matrix.starts = vector_starts_;
    }
    const SampleView<S> columns(matrix, x.cols(), x.rows());
    // Eigen maintains the invariants of a SparseMatrix, but a Map may refer to arbitrary arrays.
    if constexpr (!std::same_as<T, SparseMatrix<S>>) check_indices(columns);
    return columns;
  }

 private:
  static void check_indices(const SampleView<S>& x) {
    for (Index row = 0; row < x.rows; ++row) {
      const SparseRow<S> entries = x.csr().row(row);
      if (entries.count > x.cols)
        throw_error({"sample ", row, " of the sparse matrix has ", entries.count,
                     " values; expected at most its ", x.cols, " rows"});
      if (entries.count < 0 || x.csr().matrix.starts[row] < 0)
        throw_error({"the sparse matrix's outer indices are out of order at sample ", row,
                     "; expected non-negative, non-decreasing indices"});
      for (Index i = 0; i < entries.count; ++i) {
        if (entries.columns[i] < 0 || entries.columns[i] >= x.cols)
          throw_error({"sample ", row, " of the sparse matrix has a value in row ",
                       entries.columns[i], " but the rows run from 0 to ", x.cols - 1});
      }
    }
  }

  int vector_starts_[2] = {};
};

}  // namespace detail
}  // namespace ffwd

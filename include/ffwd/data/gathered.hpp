// A copy of selected samples that keeps their format: dense, sparse or labels.
#pragma once

#include <span>

#include "ffwd/data/dataset.hpp"
#include "ffwd/kernels/column_map.hpp"

namespace ffwd::detail {

template <class S>
class GatheredSamples {
 public:
  // Copies the samples whose indices are in `order`, and applies `scaling` to them.
  GatheredSamples(SampleView<S> source, std::span<const std::uint32_t> order,
                  const ColumnMap<S>& scaling = {}, bool as_dense = false)
      : rows_(std::ssize(order)), cols_(source.cols), is_dense_(as_dense || source.is_dense()) {
    source.order = order.data();
    source.rows = rows_;
    if (is_dense_) {
      dense_ = allocate_large_matrix<S>(cols_, rows_);
      copy_rows(choose_isa(), source, to_block(dense_));
      scaling.apply(choose_isa(), to_block(dense_));
    } else if (source.is_labels()) {
      for (Index row = 0; row < rows_; ++row)
        columns_.push_back(static_cast<int>(source.label(row)));
    } else {
      copy_nonzeros(source, scaling);
    }
  }
  GatheredSamples(const GatheredSamples&) = delete;
  GatheredSamples& operator=(const GatheredSamples&) = delete;

  SampleView<S> view() const {
    if (is_dense_) return view_columns(dense_);
    if (starts_.empty()) return {LabelArray{columns_.data()}, rows_, cols_};
    return {CsrMatrix<S>{columns_.data(), values_.data(), starts_.data(), nullptr, gemm_}, rows_,
            cols_};
  }

  // Moves the samples into a T, which must have their format.
  template <class T>
  T release() {
    if constexpr (SparseExpression<T>) {
      return Eigen::Map<const T>(cols_, rows_, values_.count(), starts_.data(), columns_.data(),
                                 values_.data());
    } else if constexpr (IntegerRange<T>) {
      return std::move(columns_);
    } else {
      return std::move(dense_);
    }
  }

 private:
  void copy_nonzeros(const SampleView<S>& source, const ColumnMap<S>& scaling) {
    const Buffer<int> columns(2 * scaling.size());
    const Buffer<S> values(2 * scaling.size());
    gemm_ = source.csr().matrix.gemm;
    starts_.push_back(0);
    for (Index row = 0; row < rows_; ++row) {
      const SparseRow<S> x = scaling.apply(source.csr().row(row), columns.data(), values.data());
      columns_.insert(columns_.end(), x.columns, x.columns + x.count);
      values_.insert(values_.end(), x.values, x.values + x.count);
      if (!std::in_range<int>(values_.size()))
        throw_error({"the sparse samples have more than the limit of ", INT32_MAX, " values"});
      starts_.push_back(static_cast<int>(values_.size()));
    }
  }

  Index rows_;
  Index cols_;
  bool is_dense_;
  Matrix<S> dense_;
  List<int> columns_;  // the column indices of sparse samples, or the labels
  List<S> values_;
  List<int> starts_;  // the CSR row offsets; empty unless the samples are sparse
  const CsrGemm<S>* gemm_ = nullptr;
};

}  // namespace ffwd::detail

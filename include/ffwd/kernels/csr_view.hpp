// Sparse samples, and the interface of the first layer's products with them.
#pragma once

#include "ffwd/kernels/column_map.hpp"
#include "ffwd/kernels/gradient_sink.hpp"
#include "ffwd/kernels/row_sparse_gradient.hpp"

namespace ffwd::detail {

template <class S>
class CsrGemm;

// A matrix in compressed sparse row format. It carries the code that multiplies by it, so that only
// a program that has sparse inputs compiles that code.
template <class S>
struct CsrMatrix {
  const int* columns;
  const S* values;
  const int* starts;  // of each row's entries, and then their end
  const int* counts;  // of each row's entries if there are gaps between the rows, or else null
  const CsrGemm<S>* gemm = &CsrGemm<S>::get();

  SparseRow<S> row(Index r) const {
    return {columns + starts[r], values + starts[r],
            counts == nullptr ? starts[r + 1] - starts[r] : counts[r]};
  }
  CsrMatrix from(Index r) const {
    return {columns, values, starts + r, counts == nullptr ? nullptr : counts + r, gemm};
  }
};

// The rows that `order` lists or, without an order, the first rows.
template <class S>
struct CsrView {
  CsrMatrix<S> matrix;
  Index rows;
  Index cols;
  const std::uint32_t* order;

  SparseRow<S> row(Index r) const { return matrix.row(order == nullptr ? r : Index{order[r]}); }
};

template <class S>
struct CsrGemmParams {
  Isa isa;
  CsrView<S> inputs;
  const ColumnMap<S>& scaling;
  Block<S> weights;
  S* scratch;  // of CsrGemm::get_scratch_size() elements
};

template <class S>
class CsrGemm {
 public:
  static const CsrGemm& get();

  // A standardized row's columns and values, and the slots of its entries.
  static Index get_scratch_size(Index input_size) {
    return 3 * round_up(2 * input_size, cache_line_elements<S>);
  }

  // The rows of z = inputs weights + bias from `first_row` on. Prefetches the same rows of `next`.
  virtual void multiply(const CsrGemmParams<S>& p, const S* bias, const Block<S>& z,
                        Index first_row, const CsrView<S>* next) const = 0;

  // Gives inputsᵀ grad_output to the sink under `fusion`. Under UpdateFusion::None, adds it to
  // `stored`. Returns false if `gradient` is left for the caller to emit as dense tiles.
  virtual bool compute_weight_gradient(const CsrGemmParams<S>& p, const Block<S>& grad_output,
                                       RowSparseGradient<S>& gradient, UpdateFusion fusion,
                                       GradientSink<S>* sink, Index parameter,
                                       const Block<S>& stored) const = 0;

  virtual void emit_dense_tiles(const RowSparseGradient<S>& gradient, GradientSink<S>& sink,
                                Index parameter, WorkPartition partition, S* scratch) const = 0;

 protected:
  ~CsrGemm() = default;
};

}  // namespace ffwd::detail

#if !defined(FFWD_COMPILED)
#include "ffwd/kernels/csr_gemm_impl.hpp"
#endif

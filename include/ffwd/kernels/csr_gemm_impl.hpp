// The first layer's products with sparse inputs. Their time is proportional to the nonzero count.
#pragma once

#include "ffwd/kernels/csr_view.hpp"
#include "ffwd/kernels/gemm/kernels.hpp"

namespace ffwd::detail {

template <class S>
class CsrGemmKernels final : public CsrGemm<S> {
 public:
  void multiply(const CsrGemmParams<S>& p, const S* bias, const Block<S>& z, Index first_row,
                const CsrView<S>* next) const override {
    const auto kernel = FFWD_SELECT_KERNEL(S, p.isa, multiply_sparse_row<S>);
    for (Index row = 0; row < z.rows; ++row) {
      if (next != nullptr && first_row + row < next->rows) prefetch(next->row(first_row + row));
      // The last narrow row's pack would overrun into another task's rows.
      if (row + cache_line_elements<S> / z.cols < z.rows || !is_narrow<S>(z.cols)) {
        kernel(standardize(p, first_row + row), p.weights, bias, z.row(row));
      } else {
        S sums[cache_line_elements<S>];
        kernel(standardize(p, first_row + row), p.weights, bias, sums);
        std::copy_n(sums, z.cols, z.row(row));
      }
    }
  }

  bool compute_weight_gradient(const CsrGemmParams<S>& p, const Block<S>& grad_output,
                               RowSparseGradient<S>& gradient, UpdateFusion fusion,
                               GradientSink<S>* sink, Index parameter,
                               const Block<S>& stored) const override {
    if (fusion == UpdateFusion::PlainSgd &&
        try_sgd_update(p, grad_output, sink->get_learning_rate(parameter)))
      return true;
    accumulate(p, grad_output, gradient);
    if (fusion == UpdateFusion::None) gradient.add_to(stored);
    if (fusion != UpdateFusion::RowSparse) return fusion == UpdateFusion::None;
    // An input that is zero throughout the batch may still have been stored, or centered.
    gradient.keep_rows([&](const auto& mark) {
      for (Index row = 0; row < p.inputs.rows; ++row) {
        const SparseRow<S> x = p.inputs.row(row);
        for (Index i = 0; i < x.count; ++i) {
          if (x.values[i] != 0) mark(x.columns[i]);
        }
      }
    });
    sink->update_rows(parameter, gradient.sums(), gradient.row_indices());
    return true;
  }

  void emit_dense_tiles(const RowSparseGradient<S>& gradient, GradientSink<S>& sink,
                        Index parameter, WorkPartition partition, S* scratch) const override {
    gradient.emit_dense_tiles(sink, parameter, partition, scratch);
  }

 private:
  static S* get_scratch(const CsrGemmParams<S>& p, Index index) {
    return p.scratch + index * CsrGemm<S>::get_scratch_size(p.inputs.cols) / 3;
  }

  static SparseRow<S> standardize(const CsrGemmParams<S>& p, Index row) {
    return p.scaling.apply(p.inputs.row(row), reinterpret_cast<int*>(get_scratch(p, 0)),
                           get_scratch(p, 1));
  }

  // Shuffled samples are far apart, and each is too short for the hardware prefetcher.
  static void prefetch(const SparseRow<S>& row) {
    for (Index i = 0; i < min_index(row.count + cache_line_elements<S>, 512);
         i += cache_line_elements<S>) {
      FFWD_PREFETCH(row.columns + min_index(i, row.count));
      FFWD_PREFETCH(row.values + min_index(i, row.count));
    }
  }

  // Subtracts the gradient from the weights directly, unless that could overflow.
  static bool try_sgd_update(const CsrGemmParams<S>& p, const Block<S>& grad_output,
                             double learning_rate) {
    const auto all_within = [&](const RowGatherView<S>& values, S limit) {
      return Elementwise<S>::is_within(p.isa, values,
                                       {-static_cast<double>(limit), static_cast<double>(limit)});
    };
    if (!all_within(grad_output, get_max_safe_gradient<S>(learning_rate))) return false;
    for (Index row = 0; row < p.inputs.rows; ++row) {
      const SparseRow<S> x = standardize(p, row);
      if (!all_within({{x.values, 0}, 1, x.count}, max_safe_magnitude<S>)) return false;
    }
    const auto scatter = FFWD_SELECT_KERNEL(S, p.isa, scatter_sparse_row<S>);
    for (Index row = 0; row < p.inputs.rows; ++row)
      scatter(standardize(p, row), static_cast<S>(-learning_rate), grad_output.slice_rows(row, 1),
              p.weights);
    return true;
  }

  static void accumulate(const CsrGemmParams<S>& p, const Block<S>& grad_output,
                         RowSparseGradient<S>& gradient) {
    Index entry_count = p.scaling.centered_count();
    for (Index row = 0; row < p.inputs.rows; ++row) entry_count += p.inputs.row(row).count;
    gradient.reset(p.weights, entry_count);
    int* const slot_indices = reinterpret_cast<int*>(get_scratch(p, 2));
    const auto scatter = FFWD_SELECT_KERNEL(S, p.isa, scatter_sparse_row<S>);
    for (Index row = 0; row < p.inputs.rows; ++row) {
      const SparseRow<S> x = standardize(p, row);
      gradient.find_slots(x.columns, x.count, slot_indices);
      scatter({slot_indices, x.values, x.count}, 1, grad_output.slice_rows(row, 1),
              gradient.sums());
    }
  }
};

template <class S>
const CsrGemm<S>& CsrGemm<S>::get() {
  static constexpr CsrGemmKernels<S> instance;
  return instance;
}

}  // namespace ffwd::detail

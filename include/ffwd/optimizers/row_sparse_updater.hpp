// The updater of an optimizer, such as SparseAdam, that moves only the rows that a batch touches.
#pragma once

#include "ffwd/optimizers/elementwise_updater.hpp"

namespace ffwd::detail {

// The row-sparse tensors are the embedding tables or, if there are none, the first layer's weights.
template <class S>
class RowSparseUpdater final : public ElementwiseUpdater<S> {
 public:
  FFWD_COLD explicit RowSparseUpdater(const UpdaterParams<S>& params)
      : ElementwiseUpdater<S>(params) {
    const ParameterLayout& layout = *params.weights.layout();
    for (const ParameterInfo& tensor : layout.tensors) has_tables_ |= tensor.is_table;
    if (!has_tables_ && (layout.dense_layers.empty() || layout.dense_layers[0].layer != 0))
      throw_error({params.optimizer.name,
                   " needs a network that begins with a Dense layer, or has an Embedding"});
    if (!has_tables_ && layout.tensors[0].use_count > 1)
      throw_error({params.optimizer.name, " cannot train a first layer that is Shared; use Adam"});
    for (Index parameter = 0; parameter < layout.tensors.count(); ++parameter) {
      if (!is_row_sparse(parameter)) continue;
      const Index stride = layout.tensors[parameter].stride;
      copy_size_ = max_index(copy_size_, get_block_rows(stride) * stride + cache_line_elements<S>);
      row_indices_.reserve(get_block_rows(stride));
    }
    copies_ = Buffer<S>::zeros(2 * copy_size_);
    if (!has_tables_) nonzero_rank_counts_.reserve(layout.tensors[0].rows);
  }

  UpdateFusion get_fusion(bool has_sparse_inputs) const override {
    return (has_tables_ || has_sparse_inputs) && params_.average == 0 ? UpdateFusion::RowSparse
                                                                      : UpdateFusion::None;
  }

  // Zeroes the gradient of the inputs that are zero throughout the batch. Centering makes it
  // nonzero.
  void mask_gradient(const ParameterStore<S>& gradient, const SampleView<S>& inputs,
                     Collective<S>& ranks) const override {
    if (has_tables_) return;
    const Block<S> weights = gradient[0];
    const std::span activity(nonzero_rank_counts_.data(), static_cast<std::size_t>(weights.rows));
    std::ranges::fill(activity, 0);
    for (Index row = 0; row < inputs.rows; ++row) {
      inputs.for_each(row, [&](Index input, S x) {
        if (x != 0) activity.data()[input] = 1;
      });
    }
    ranks.sum(activity);
    for (Index row = 0; row < weights.rows; ++row) {
      if (activity.data()[row] == 0) clear(weights.slice_rows(row, 1));
    }
  }

  void update_all(const ParameterStore<S>& gradient, double scale) override {
    this->gradient_scale_ = scale;
    for (Index parameter = 0; parameter < gradient.tensors().count(); ++parameter) {
      if (is_row_sparse(parameter) && this->get_rate_factor(parameter) > 0)
        update_nonzero_rows(parameter, gradient[parameter]);
    }
    this->update_blocks(gradient);
  }

  // A row-sparse tensor comes here only from update_all(), after its rows have been updated.
  void update(Index parameter, const Block<S>& gradient, Index row, Index col) override {
    if (!is_row_sparse(parameter))
      return ElementwiseUpdater<S>::update(parameter, gradient, row, col);
    if (params_.average > 0)
      this->update_average(
          params_.weights[parameter].slice(row, col, gradient.rows, gradient.cols));
  }

  void update_rows(Index parameter, const Block<S>& gradient,
                   const std::uint32_t* row_indices) override {
    const Block<S> weights = params_.weights[parameter];
    const Index block_rows = get_block_rows(gradient.stride);
    for (Index first = 0; this->needs_adjustment(parameter) && first < gradient.rows;
         first += block_rows) {
      const Block<S> block =
          gradient.slice_rows(first, min_index(block_rows, gradient.rows - first));
      this->clip_and_regularize(parameter, block,
                                gather_rows(weights, row_indices + first, block.rows, 0));
    }
    this->record_finiteness(
        this->kernel_(this->rules_.row_sparse,
                      {.gradient = gradient,
                       .weights = weights.slice_rows(0, gradient.rows),
                       .state = params_.state.get_values(params_.weights, weights, 0).data,
                       .state_stride = params_.state.stride,
                       .learning_rate = static_cast<S>(this->get_learning_rate(parameter)),
                       .row_indices = row_indices}));
  }

 private:
  using ElementwiseUpdater<S>::params_;

  static Index get_block_rows(Index stride) {
    return round_up(divide_up(1024, stride), row_alignment);
  }

  bool is_row_sparse(Index parameter) const {
    return has_tables_ ? params_.weights.tensors()[parameter].is_table : parameter == 0;
  }

  // Copies `count` rows of `matrix` to one of two buffers.
  Block<S> gather_rows(const Block<S>& matrix, const std::uint32_t* rows, Index count,
                       Index buffer_index) const {
    const Block<S> copy{copies_.data() + buffer_index * copy_size_, count, matrix.cols,
                        matrix.stride};
    Elementwise<S>::copy(params_.isa, {matrix, count, matrix.cols, rows}, copy);
    return copy;
  }

  void update_nonzero_rows(Index parameter, const Block<S>& gradient) {
    Index count = 0;
    for (Index row = 0; row < gradient.rows; ++row) {
      if (!is_within(params_.isa, gradient.slice_rows(row, 1), {0, 0}))
        row_indices_.data()[count++] = static_cast<std::uint32_t>(row);
      if (count == 0 || (count < get_block_rows(gradient.stride) && row + 1 < gradient.rows))
        continue;
      update_rows(parameter, gather_rows(gradient, row_indices_.data(), std::exchange(count, 0), 1),
                  row_indices_.data());
    }
  }

  bool has_tables_ = false;
  Index copy_size_ = 0;
  Buffer<S> copies_;
  Buffer<std::uint32_t> row_indices_;
  Buffer<double>
      nonzero_rank_counts_;  // for each input, the number of ranks in whose batch it is not zero
};

}  // namespace ffwd::detail

// A piecewise-linear encoding of a table's columns (Gorishniy et al., 2022). Each feature is linear
// between two values of one input and constant outside them, which bounds the effect of outliers.
#pragma once

#include <cstdint>
#include <span>

#include "ffwd/core/list.hpp"
#include "ffwd/data/sample_view.hpp"

namespace ffwd::detail::fitting {

// One feature: gain * (fraction − center), where the fraction rises from 0 to 1 across the bin.
template <class S>
struct Bin {
  Index input_index;
  S lower_edge;
  S inverse_width;
  S gain;
  S center = 0;  // The fraction at the input's median, so that most features are 0.
};

// Encoded samples in CSR format.
template <class S>
struct EncodedFeatures {
  List<int> row_starts;
  List<int> columns;
  List<S> values;

  CsrMatrix<S> get_view() const {
    return {columns.data(), values.data(), row_starts.data(), nullptr};
  }
};

// It uses no Eigen object, so that ffwd::compiled can hold it.
template <class S>
class PiecewiseLinearEncoder {
 public:
  // Chooses the bins from the quantiles of `inputs`.
  explicit PiecewiseLinearEncoder(const SampleView<S>& inputs);

  const List<Bin<S>>& get_bins() const { return bins_; }

  // True if no input has more than two distinct values.
  bool has_only_binary_inputs() const { return has_only_binary_inputs_; }

  // Encodes `rows` of `inputs`, and reserves memory for about `nonzeros_per_row` values in each.
  EncodedFeatures<S> encode_rows(const SampleView<S>& inputs, std::span<const std::uint32_t> rows,
                                 double nonzeros_per_row = 0) const;

 private:
  struct SortedColumn;

  void add_bins(Index input_index, const SortedColumn& column, Index row_count);

  bool has_only_binary_inputs_ = true;
  List<Bin<S>> bins_;
  List<Index> bin_starts_;    // The bins of input i are [bin_starts_[i], bin_starts_[i + 1]).
  List<Index> dense_inputs_;  // The inputs for which 0 encodes to a nonzero feature.
};

}  // namespace ffwd::detail::fitting

#if !defined(FFWD_COMPILED)
#include "ffwd/automl/fit/piecewise_linear_encoder_impl.hpp"
#endif

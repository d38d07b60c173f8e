// Computes the offset and scale that normalise each column of a data set.
#pragma once

#include <span>

#include "ffwd/core/collective.hpp"
#include "ffwd/core/list.hpp"
#include "ffwd/data/matrix.hpp"

namespace ffwd {

/// A per-feature affine normalisation: the network computes on (x − mean) / deviation.
template <std::floating_point S>
struct Scaling {
  Vector<S> mean;       ///< The offset of each feature.
  Vector<S> deviation;  ///< The divisor of each feature, usually its standard deviation.
};

namespace detail {

// One column is normalised as (x − offset) / scale.
template <class S>
struct ColumnScale {
  S offset;
  S scale;
  bool is_constant;  // True if the variation is within rounding error; it is then not amplified.
};

// The passes over the data. They use no Eigen object, so that ffwd::compiled can hold them.
template <class S>
struct ColumnStatistics {
  // Returns each column's mean and standard deviation over all ranks, ignoring NaNs.
  //
  // `modes` is empty, or has one value per column. Where more than half of a column equals its
  // mode, the offset is the mode and the scale is the RMS of the other values' distances from it.
  // Standardising such a column would make it dense, and would amplify its rare values.
  static List<ColumnScale<S>> compute_scales(const SampleView<S>& data, Collective<S>& ranks,
                                             std::span<const S> modes = {});

  // Returns each column's majority value, or an arbitrary value for a column that has none.
  static List<S> find_majority_values(const SampleView<S>& data);

  static Index count_nonzeros(const SampleView<S>& data);
};

template <class S>
Scaling<S> to_scaling(const List<ColumnScale<S>>& columns) {
  Scaling<S> scaling{Vector<S>(columns.count()), Vector<S>(columns.count())};
  S* mean = scaling.mean.data();
  S* deviation = scaling.deviation.data();
  for (const ColumnScale<S>& column : columns) {
    *mean++ = column.offset;
    *deviation++ = column.scale;
  }
  return scaling;
}

// Standardises every column. `column_count` is explicit because an empty shard has no shape.
template <class S>
Scaling<S> compute_column_scaling(SampleView<S> data, Index column_count, Collective<S>& ranks) {
  data.cols = column_count;
  return to_scaling(ColumnStatistics<S>::compute_scales(data, ranks));
}

// As compute_column_scaling(), except that a mostly zero column of sparse data keeps its zeros.
template <class S>
Scaling<S> compute_input_scaling(SampleView<S> data, Index column_count, Collective<S>& ranks) {
  data.cols = column_count;
  const List<S> modes(ranks.any(data.is_sparse()) ? static_cast<std::size_t>(data.cols) : 0);
  return to_scaling(ColumnStatistics<S>::compute_scales(data, ranks, modes));
}

}  // namespace detail
}  // namespace ffwd

#if !defined(FFWD_COMPILED)
#include "ffwd/data/column_statistics_impl.hpp"
#endif

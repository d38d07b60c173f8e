// A per-column affine map, x ← (x − shift) scale + offset, for standardization and its inverse.
#pragma once

#include <cmath>

#include "ffwd/core/buffer.hpp"
#include "ffwd/kernels/elementwise.hpp"

namespace ffwd::detail {

template <class S>
class ColumnMap {
 public:
  ColumnMap() = default;  // the identity

  // x ← (x − mean) / deviation
  static ColumnMap make_standardizing(const S* mean, const S* deviation, Index size) {
    ColumnMap map(mean, deviation, size, true);
    map.centered_columns_ = Buffer<int>(2 * size);
    for (Index i = 0; i < size; ++i) {
      map.centered_columns_.data()[size + i] = mean[i] == 0 ? -1 : map.centered_count_;
      if (mean[i] != 0) map.centered_columns_.data()[map.centered_count_++] = static_cast<int>(i);
      map.get_array(inverse_deviations)[i] = 1 / deviation[i];
      // Centering may be deferred until after the GEMM, which keeps the zeros of sparse inputs. A
      // large mean is not deferred, since that would cause cancellation; a mostly zero feature
      // never has one. Nor is that of a constant feature, whose deviation is 1: it must become
      // exactly 0, or Adam would normalize the rounding error of its gradient to a full step.
      const bool is_deferred = std::abs(mean[i]) <= 2 * std::abs(deviation[i]) && deviation[i] != 1;
      map.get_array(undeferred_means)[i] = is_deferred ? 0 : mean[i];
      map.get_array(deferred_offsets)[i] = is_deferred ? -mean[i] / deviation[i] : 0;
    }
    return map;
  }

  // x ← x deviation + mean
  static ColumnMap make_restoring(const S* mean, const S* deviation, Index size) {
    return {mean, deviation, size, false};
  }

  explicit operator bool() const { return values_.size() > 0; }
  Index size() const { return values_.size() / array_count; }
  const S* mean() const { return get_array(means); }
  const S* deviation() const { return get_array(deviations); }
  Index centered_count() const { return centered_count_; }

  bool operator==(const ColumnMap& other) const {
    return size() == other.size() &&
           (size() == 0 || std::memcmp(mean(), other.mean(),
                                       2 * sizeof(S) * static_cast<std::size_t>(size())) == 0);
  }

  // The offsets that apply() omits if `defer` is true, in standardized units.
  const S* get_deferred_offsets() const { return get_array(deferred_offsets); }

  // Maps `x` in place. Its column 0 is column `first` of the map.
  void apply(Isa isa, const Block<S>& x, Index first = 0, bool defer = false) const {
    if (!*this) return;
    const S* const shifts = get_array(!is_standardizing_ ? zeros
                                      : defer            ? undeferred_means
                                                         : means) +
                            first;
    const S* const scales = get_array(is_standardizing_ ? inverse_deviations : deviations) + first;
    const S* const offsets = get_array(is_standardizing_ ? zeros : means) + first;
    Elementwise<S>::map_columns(isa, x, shifts, scales, offsets);
  }

  // Standardizes a sparse row into `columns` and `values`, which have 2 * size() elements. Implicit
  // zeros become nonzero only in the columns whose mean is not 0.
  SparseRow<S> apply(const SparseRow<S>& x, int* columns, S* values) const {
    if (!*this) return x;
    const int* const centered_columns = centered_columns_.data();
    const int* const centered_indices = centered_columns + size();
    const S* const factors = get_array(inverse_deviations);
    for (int i = 0; i < centered_count_; ++i) values[i] = 0;
    Index count = centered_count_;
    for (Index i = 0; i < x.count; ++i) {
      if (const int k = x.columns[i]; centered_indices[k] >= 0) {
        values[centered_indices[k]] += x.values[i];
      } else {
        columns[count] = k;
        values[count++] = x.values[i] * factors[k];
      }
    }
    for (int i = 0; i < centered_count_; ++i) {
      columns[i] = centered_columns[i];
      values[i] = (values[i] - mean()[centered_columns[i]]) * factors[centered_columns[i]];
    }
    return {columns, values, count};
  }

  // Multiplies `x` by the map's diagonal Jacobian.
  void apply_derivative(Isa isa, const Block<S>& x, Index first = 0) const {
    if (!*this) return;
    const S* const scales = get_array(is_standardizing_ ? inverse_deviations : deviations) + first;
    const S* const zero_offsets = get_array(zeros);
    Elementwise<S>::map_columns(isa, x, zero_offsets, scales, zero_offsets);
  }

 private:
  enum ArrayId : Index {
    means,
    deviations,
    zeros,
    inverse_deviations,
    undeferred_means,
    deferred_offsets
  };
  static constexpr Index array_count = deferred_offsets + 1;

  ColumnMap(const S* mean, const S* deviation, Index size, bool is_standardizing)
      : values_(Buffer<S>::zeros(array_count * size)), is_standardizing_(is_standardizing) {
    for (Index i = 0; i < size; ++i) {
      get_array(means)[i] = mean[i];
      get_array(deviations)[i] = deviation[i];
    }
  }

  S* get_array(ArrayId id) const { return values_.data() + id * size(); }

  Buffer<S> values_;
  // The indices of the columns whose mean is not 0, and from size() on the inverse mapping, or -1.
  Buffer<int> centered_columns_;
  int centered_count_ = 0;
  bool is_standardizing_ = false;
};

// The conversions between a user's units and the standardized units of a network.
template <class S>
struct ModelScaling {
  ColumnMap<S> input_map;   // standardizes the inputs
  ColumnMap<S> target_map;  // standardizes the targets
  ColumnMap<S> output_map;  // the inverse of target_map
};

}  // namespace ffwd::detail

// Converts a sample's outputs or targets to a class index.
#pragma once

#include <optional>

#include "ffwd/core/error.hpp"
#include "ffwd/data/sample_view.hpp"

namespace ffwd::detail {

// The argmax of `values` or, if `size` is 1, whether the value is above `threshold`.
template <class S>
Index get_class(const StridedView<S>& values, Index size, S threshold = S{0.5}) {
  if (size == 1) return *values.data > threshold ? 1 : 0;
  Index argmax = 0;
  S max_value = *values.data;
  for (Index i = 1; i < size; ++i) {
    const S value = *values.at(0, i);
    argmax = value > max_value ? i : argmax;
    max_value = value > max_value ? value : max_value;
  }
  return argmax;
}

// The class index that the targets of sample `row` encode.
template <class S>
Index get_class(const SampleView<S>& targets, Index row) {
  Index label = 0;
  targets.for_each(row, [&](Index col, S y) {
    label = y <= S{0.5} ? label : targets.cols == 1 ? 1 : col;
  });
  return label;
}

// Returns the first sample whose targets do not encode a class. Valid targets are in [0, 1], and
// exactly one is above 0.5. If there is only one, or `require_one_hot` is true, each must be 0 or
// 1.
template <class S>
std::optional<Index> find_invalid_label(const SampleView<S>& targets,
                                        bool require_one_hot = false) {
  for (Index row = 0; row < targets.rows && !targets.is_labels(); ++row) {
    Index hot_count = 0;
    bool in_range = true;
    targets.for_each(row, [&](Index /*col*/, S y) {
      hot_count += y > S{0.5} ? 1 : 0;
      in_range &= require_one_hot || targets.cols == 1 ? y == 0 || y == 1 : y >= 0 && y <= 1;
    });
    if (!in_range || (targets.cols > 1 && hot_count != 1)) return row;
  }
  return std::nullopt;
}

template <class S>
void check_classes(const SampleView<S>& targets) {
  if (const std::optional<Index> sample = find_invalid_label(targets)) {
    throw_error({"the targets of sample ", *sample,
                 " do not name a class; they must be integer labels, one-hot, or a single 0 or 1"});
  }
}

}  // namespace ffwd::detail

// Inputs with their targets.
#pragma once

#include "ffwd/data/targets.hpp"

namespace ffwd {

/// A data set, with one sample per column. `Inputs` may also be an `Eigen::SparseMatrix<S>`, and
/// `Outputs` a `std::vector<int>` of class labels.
template <std::floating_point S, class Inputs = Matrix<S>, class Outputs = Matrix<S>>
struct Dataset {
  Inputs inputs{};    ///< Features × samples.
  Outputs targets{};  ///< Outputs × samples.
};

/// Returns one-hot targets, `classes` × samples. Throws Error unless each label is in [0, classes).
template <std::floating_point S, IntegerRange Labels = std::initializer_list<int>>
Matrix<S> one_hot(Labels&& labels, Count classes) {
  const Index rows = detail::check_count(1, classes, "classes");
  Matrix<S> targets = Matrix<S>::Zero(rows, std::ranges::distance(labels));
  Index sample = 0;
  for (const auto label : labels) {
    if (std::cmp_less(+label, 0) || std::cmp_greater_equal(+label, rows)) {
      detail::throw_error({"sample ", sample, " has label ", +label, " but labels of ", rows,
                           " classes run from 0 to ", rows - 1});
    }
    targets(static_cast<Index>(label), sample++) = 1;
  }
  return targets;
}

}  // namespace ffwd

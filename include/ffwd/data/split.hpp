// Splits a data set into training and validation sets.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "ffwd/core/list.hpp"
#include "ffwd/core/random.hpp"
#include "ffwd/data/classes.hpp"
#include "ffwd/data/gathered.hpp"

namespace ffwd {

/// The result of split().
template <std::floating_point S, class... Storage>
struct Split {
  Dataset<S, Storage...> train;       ///< The training set.
  Dataset<S, Storage...> validation;  ///< The validation set.
};

namespace detail {

// Stratified sampling: selects `fraction` of each class, to within one sample, but leaves each
// class at least one training sample.
inline List<char> sample_validation_mask(const List<int>& classes, Index class_count,
                                         double fraction, std::uint64_t seed) {
  List<Index> class_sizes(static_cast<std::size_t>(class_count));
  for (const int label : classes) ++class_sizes[label];
  List<Index> quotas;
  Index cumulative_size = 0;
  Index quota_sum = 0;
  for (const Index size : class_sizes) {  // Each rounding error is carried to the next class.
    cumulative_size += size;
    quotas.push_back(max_index(
        0, min_index(size - 1,
                     std::lround(fraction * static_cast<double>(cumulative_size)) - quota_sum)));
    quota_sum += quotas.back();
  }
  if (quota_sum == 0)
    throw_error({"fraction is ", fraction, ", which selects none of the ", classes.count(),
                 " samples for validation; expected at least 1"});

  List<std::uint32_t> order(classes.size());
  Random(seed).permute(order);
  List<char> is_validation(classes.size());
  // In a large data set each iteration is a cache miss, so the loop ends once all quotas are met.
  for (Index i = 0; quota_sum > 0; ++i) {
    if (quotas[classes[order[i]]]-- <= 0) continue;
    is_validation[order[i]] = 1;
    --quota_sum;
  }
  return is_validation;
}

template <class T>
concept LabelRange = IntegerRange<const T>;

// Converts `targets` where no network gives their shape. An integer Eigen matrix with one row or
// one column is read as labels.
template <class S, class T>
Targets<S> to_targets(const T& targets) {
  if constexpr (AnyExpression<T> && !SparseExpression<T> &&
                requires { requires Integer<typename T::Scalar>; }) {
    if (targets.rows() == 1 || targets.cols() == 1) return {targets.reshaped()};
  }
  return {targets};
}

// The owning type for a subset of the samples of a T.
template <class T, class S>
using StorageOf =
    std::conditional_t<SparseExpression<T>, SparseMatrix<S>,
                       std::conditional_t<LabelRange<T>, std::vector<int>, Matrix<S>>>;

// Split<S>, with no further arguments, if both types are Matrix<S>.
template <class S, class X, class Y>
using SplitOf =
    std::conditional_t<std::same_as<Dataset<S, X, Y>, Dataset<S>>, Split<S>, Split<S, X, Y>>;

}  // namespace detail

/// Copies a random `fraction` of the samples into `validation`, and the others into `train`, both
/// in their original order. If the targets are classes, the split is stratified. Sparse inputs and
/// integer labels keep their formats.
template <SampleData Inputs, std::floating_point S = Inputs::Scalar, class Outputs>
  requires Expression<Outputs, S> || SparseExpression<Outputs> || detail::LabelRange<Outputs>
auto split(const Inputs& inputs, const Outputs& targets, double fraction = 0.2, Seed seed = 0) {
  using namespace detail;
  const Samples<S> input_samples(inputs);
  const Targets<S> target_samples = to_targets<S>(targets);
  const SampleView<S> x = input_samples.view();
  const SampleView<S> y = target_samples.view();
  check_fraction(fraction, "fraction");
  if (x.rows != y.rows) throw_error({"inputs have ", x.rows, " samples but targets have ", y.rows});
  List<int> classes(static_cast<std::size_t>(x.rows));
  if (y.cols > 0 && !find_invalid_label(y)) {
    for (Index i = 0; i < y.rows; ++i) classes[i] = static_cast<int>(get_class(y, i));
  }
  const List<char> is_validation = sample_validation_mask(classes, y.cols + 1, fraction, seed);

  const Index validation_count = std::count(is_validation.begin(), is_validation.end(), 1);
  List<std::uint32_t> rows[2];
  rows[0].reserve(static_cast<std::size_t>(x.rows - validation_count));
  rows[1].reserve(static_cast<std::size_t>(validation_count));
  for (Index i = 0; i < x.rows; ++i)
    rows[is_validation[i] == 1 ? 1 : 0].push_back(static_cast<std::uint32_t>(i));

  using X = StorageOf<Inputs, S>;
  using Y = StorageOf<Outputs, S>;
  const auto gather = [&](int subset) -> Dataset<S, X, Y> {
    const List<std::uint32_t>& indices = rows[subset];
    return {GatheredSamples<S>(x, indices).template release<X>(),
            GatheredSamples<S>(y, indices).template release<Y>()};
  };
  return SplitOf<S, X, Y>{gather(0), gather(1)};
}

/// Splits a Dataset in the same way.
template <std::floating_point S, class... Storage>
auto split(const Dataset<S, Storage...>& data, double fraction = 0.2, Seed seed = 0) {
  return split(data.inputs, data.targets, fraction, seed);
}

}  // namespace ffwd

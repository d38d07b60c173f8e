// Evaluation metrics for classification and regression.
#pragma once

#include <cmath>

#include "ffwd/data/classes.hpp"
#include "ffwd/network/network.hpp"

namespace ffwd {
namespace detail {

// Calls visit(actual, predicted) with the classes of each sample.
template <class S>
void for_each_class(const Model<S>& model, const Batch<S>& data, Index threads,
                    const FunctionRef<void(Index, Index)>& visit) {
  check_shapes(model, data.inputs, data.targets);
  check_can_classify(model);
  check_classes(data.targets);
  ModelCalls<S>::for_each_prediction(
      model, data, threads, [&](const StridedView<S>& outputs, const StridedView<S>& targets) {
        visit(get_class(targets, model.outputs()), get_class(outputs, model.outputs()));
      });
}

// One row per output. Its columns are the residual sum of squares, the total sum of squares (by
// Welford's algorithm), and the mean of the targets.
template <class S>
Matrix<double> compute_sums_of_squares(const Network<S>& net, const Samples<S>& inputs,
                                       const Targets<S>& targets) {
  Matrix<double> sums = Matrix<double>::Zero(net.output_size(), 3);
  double count = 0;
  ModelCalls<S>::for_each_prediction(
      Access::model(net), detail::make_batch(inputs, targets, net.output_size()), 1,
      [&](const StridedView<S>& a, const StridedView<S>& y) {
        ++count;
        for (Index i = 0; i < sums.rows(); ++i) {
          const auto target = static_cast<double>(*y.at(0, i));
          const double error = static_cast<double>(a.data[i]) - target;
          const double deviation = target - sums(i, 2);
          sums(i, 0) += error * error;
          sums(i, 2) += deviation / count;
          sums(i, 1) += deviation * (target - sums(i, 2));
        }
      });
  return sums;
}

}  // namespace detail

/// The fraction of samples that are classified correctly. The predicted class is the argmax of the
/// outputs or, for a single output, whether it is above 0.5.
template <std::floating_point S>
double accuracy(const Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                const detail::NonDeduced<Targets<S>>& targets,
                const FeedforwardOptions& options = {}) {
  Index correct_count = 0;
  detail::for_each_class(
      detail::Access::model(net), detail::make_batch(inputs, targets, net.output_size()),
      options.threads,
      [&](Index actual, Index predicted) { correct_count += actual == predicted ? 1 : 0; });
  return static_cast<double>(correct_count) / static_cast<double>(inputs.count());
}

/// The mean loss per sample, as training computes it, without regularization.
template <std::floating_point S>
double mean_cost(const Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                 const detail::NonDeduced<Targets<S>>& targets,
                 const detail::NonDeduced<Cost<S>>& cost = {}) {
  return detail::ModelCalls<S>::compute_mean_loss(
      detail::Access::model(net), detail::make_batch(inputs, targets, net.output_size()), cost);
}

/// A confusion matrix.
struct Confusion {
  /// `counts(actual, predicted)` is a number of samples.
  Eigen::Matrix<Index, Eigen::Dynamic, Eigen::Dynamic> counts;

  /// True positives divided by the samples that are predicted as `label`, or 0 if there are none.
  double precision(Count label) const { return divide_diagonal(label, /*by_row_sum=*/false); }

  /// True positives divided by the samples that have `label`, or 0 if there are none.
  double recall(Count label) const { return divide_diagonal(label, /*by_row_sum=*/true); }

 private:
  double divide_diagonal(Index label, bool by_row_sum) const {
    if (label < 0 || label >= counts.rows())
      detail::throw_error({"label is ", label, "; expected a class from 0 to ", counts.rows() - 1});
    Index total = 0;
    for (Index i = 0; i < counts.rows(); ++i)
      total += by_row_sum ? counts(label, i) : counts(i, label);
    return total == 0 ? 0 : static_cast<double>(counts(label, label)) / static_cast<double>(total);
  }
};

/// Counts the samples by actual and predicted class.
template <std::floating_point S>
Confusion confusion_matrix(const Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                           const detail::NonDeduced<Targets<S>>& targets) {
  Confusion confusion;
  const Index classes = detail::max_index(2, net.output_size());
  confusion.counts.setZero(classes, classes);
  detail::for_each_class(
      detail::Access::model(net), detail::make_batch(inputs, targets, net.output_size()), 1,
      [&](Index actual, Index predicted) { ++confusion.counts(actual, predicted); });
  return confusion;
}

/// The root mean squared error over all outputs, in the units of the targets.
template <std::floating_point S>
double rmse(const Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
            const detail::NonDeduced<Targets<S>>& targets) {
  const detail::FpTrapGuard<S> fp_trap_guard;
  return std::sqrt(detail::compute_sums_of_squares(net, inputs, targets).col(0).mean() /
                   static_cast<double>(inputs.count()));
}

/// The coefficient of determination, R², averaged over the outputs. An output whose targets are
/// constant scores 1 if it is exact, and otherwise 0.
template <std::floating_point S>
double r_squared(const Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                 const detail::NonDeduced<Targets<S>>& targets) {
  const detail::FpTrapGuard<S> fp_trap_guard;
  const auto sums = detail::compute_sums_of_squares(net, inputs, targets);
  double total = 0;
  for (Index i = 0; i < sums.rows(); ++i)
    total += sums(i, 1) > 0 ? 1 - sums(i, 0) / sums(i, 1) : sums(i, 0) == 0 ? 1 : 0;
  return total / static_cast<double>(sums.rows());
}

/// accuracy() on a Dataset.
template <std::floating_point S, std::floating_point T = S, class... DataKinds>
double accuracy(const Network<S>& net, const Dataset<T, DataKinds...>& data,
                const FeedforwardOptions& options = {}) {
  return accuracy(net, data.inputs, data.targets, options);
}

/// mean_cost() on a Dataset.
template <std::floating_point S, std::floating_point T = S, class... DataKinds>
double mean_cost(const Network<S>& net, const Dataset<T, DataKinds...>& data,
                 const detail::NonDeduced<Cost<S>>& cost = {}) {
  return mean_cost(net, data.inputs, data.targets, cost);
}

/// confusion_matrix() on a Dataset.
template <std::floating_point S, std::floating_point T = S, class... DataKinds>
Confusion confusion_matrix(const Network<S>& net, const Dataset<T, DataKinds...>& data) {
  return confusion_matrix(net, data.inputs, data.targets);
}

/// rmse() on a Dataset.
template <std::floating_point S, std::floating_point T = S, class... DataKinds>
double rmse(const Network<S>& net, const Dataset<T, DataKinds...>& data) {
  return rmse(net, data.inputs, data.targets);
}

/// r_squared() on a Dataset.
template <std::floating_point S, std::floating_point T = S, class... DataKinds>
double r_squared(const Network<S>& net, const Dataset<T, DataKinds...>& data) {
  return r_squared(net, data.inputs, data.targets);
}

}  // namespace ffwd

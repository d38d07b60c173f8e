// The scores of a table's predictions.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "ffwd/automl/table/schema.hpp"
#include "ffwd/data/dataset.hpp"
#include "ffwd/network/metrics.hpp"

namespace ffwd {

/// One metric of a model, beside that of a constant.
struct TableScore {
  /// "accuracy", "log-loss" or "AUC"; or "R² of price" or "RMSE of price".
  std::string name;
  /// The model's value.
  double model;
  /// The value of the best constant prediction for the same rows.
  double constant;
};

/// The scores of some rows, with their predictions.
struct TableScores {
  /// Accuracy, log-loss and AUC; or R² and RMSE for each target.
  std::vector<TableScore> scores;
  /// The targets, outputs × rows. Classes are one-hot.
  Matrix<double> actual;
  /// The predictions, outputs × rows.
  Matrix<double> predicted;
  /// Empty for a regression.
  Confusion confusion;
};

namespace detail::table {

// The mean of get_term(k) for k below `count`. It compiles far faster than an Eigen reduction.
template <class GetTerm>
double compute_mean(Index count, const GetTerm& get_term) {
  double sum = 0;
  for (Index k = 0; k < count; ++k) sum += get_term(k);
  return sum / static_cast<double>(count);
}

// Returns one row, for output `i`. Takes a value that is not positive, or is infinite, as the
// nearest that is neither.
inline Matrix<double> compute_logarithms(const Matrix<double>& values, Index i) {
  Matrix<double> logarithms(1, values.cols());
  for (Index k = 0; k < values.cols(); ++k)
    logarithms(0, k) = std::log(std::clamp(values(i, k), 1e-300, 1e300));
  return logarithms;
}

// The next four functions take matrices of outputs × rows, and score output `i`.
inline double compute_output_mean(const Matrix<double>& actual, Index i) {
  return compute_mean(actual.cols(), [&](Index k) { return actual(i, k); });
}

inline double compute_variance(const Matrix<double>& actual, Index i) {
  const double mean = compute_output_mean(actual, i);
  return compute_mean(actual.cols(), [&](Index k) { return std::pow(actual(i, k) - mean, 2); });
}

inline double compute_squared_error(const Matrix<double>& actual, const Matrix<double>& predicted,
                                    Index i) {
  return compute_mean(actual.cols(),
                      [&](Index k) { return std::pow(actual(i, k) - predicted(i, k), 2); });
}

// The probability that a positive row has a higher score than a negative one. A tie counts half.
inline double compute_auc(const Matrix<double>& actual, const Matrix<double>& predicted, Index i) {
  List<std::pair<double, double>> rows;
  for (Index k = 0; k < actual.cols(); ++k) rows.emplace_back(predicted(i, k), actual(i, k));
  std::ranges::sort(rows);
  double concordant_count = 0;
  double negative_count = 0;
  for (Index k = 0; k < rows.count();) {
    double tie_counts[2] = {0, 0};  // negative, positive
    const double score = rows[k].first;
    do ++tie_counts[rows[k++].second == 1 ? 1 : 0];
    while (k < rows.count() && rows[k].first == score);
    concordant_count += tie_counts[1] * (negative_count + tie_counts[0] / 2);
    negative_count += tie_counts[0];
  }
  return concordant_count / (negative_count * (static_cast<double>(rows.size()) - negative_count));
}

// `actual` is one-hot.
inline double compute_log_loss(const Matrix<double>& actual, const Matrix<double>& predicted) {
  return compute_mean(actual.cols(), [&](Index k) {
    const Index label = get_class<double>({&actual(0, k), 0}, actual.rows());
    return -std::log((std::max)(predicted(label, k), 1e-15));
  });
}

inline void add_classification_scores(TableScores& result) {
  const Matrix<double>& actual = result.actual;
  auto& counts = result.confusion.counts;
  counts.setZero(actual.rows(), actual.rows());
  for (Index i = 0; i < actual.cols(); ++i)
    ++counts(get_class<double>({&actual(0, i), 0}, actual.rows()),
             get_class<double>({&result.predicted(0, i), 0}, actual.rows()));
  double max_prior = 0;
  double entropy = 0;
  double auc_sum = 0;  // of each class against the rest
  double class_count = 0;
  for (Index i = 0; i < actual.rows(); ++i) {
    const double prior = compute_output_mean(actual, i);
    max_prior = std::fmax(max_prior, prior);
    if (prior == 0 || prior == 1) continue;
    entropy -= prior * std::log(prior);
    auc_sum += compute_auc(actual, result.predicted, i);
    ++class_count;
  }
  result.scores = {
      {"accuracy", static_cast<double>(counts.trace()) / static_cast<double>(actual.cols()),
       max_prior},
      {"log-loss", compute_log_loss(actual, result.predicted), entropy}};
  if (class_count > 0) result.scores.push_back({"AUC", auc_sum / class_count, 0.5});
}

// Makes one row of class indices one-hot, and returns a regression's targets as they are.
inline Matrix<double> to_outputs(const Schema& schema, const Matrix<double>& targets,
                                 Index output_count) {
  if (!schema.is_classification()) return targets;
  return one_hot<double>(Eigen::VectorXi(targets.row(0).cast<int>()), output_count);
}

inline TableScores compute_scores(const Schema& schema, const Matrix<double>& targets,
                                  Matrix<double> predicted) {
  TableScores result{{}, to_outputs(schema, targets, predicted.rows()), std::move(predicted), {}};
  if (schema.is_classification()) add_classification_scores(result);
  for (Index i = 0; !schema.is_classification() && i < targets.rows(); ++i) {
    const double variance = compute_variance(targets, i);
    const double squared_error = compute_squared_error(targets, result.predicted, i);
    const std::string suffix =
        " of " + to_printable(schema.targets[static_cast<std::size_t>(i)].get_title());
    result.scores.push_back({"R²" + suffix, variance > 0 ? 1 - squared_error / variance : 0, 0});
    result.scores.push_back({"RMSE" + suffix, std::sqrt(squared_error), std::sqrt(variance)});
  }
  return result;
}

}  // namespace detail::table
}  // namespace ffwd

// Models with the rows that each was not trained on, and what those rows measure.
#pragma once

#include "ffwd/automl/table/encoder.hpp"
#include "ffwd/automl/table/scores.hpp"

namespace ffwd::detail::table {

class HeldOutPredictions {
 public:
  explicit HeldOutPredictions(const Encoder& encoder) : encoder_(&encoder) {}

  Index get_fold_count() const { return folds_.count(); }

  // `net` is finished, as by Encoder::finish_network().
  void add_fold(Network<float> net, RowSpan rows) {
    // More rows would not change the first digits of a score.
    const std::size_t max_count = encoder_->get_class_names().size() > 100 ? 4000 : 20'000;
    HeldOutFold& fold = folds_.emplace_back(TablePredictor(std::move(net)));
    for (std::size_t i = 0; i < rows.size(); i += 1 + (rows.size() - 1) / max_count)
      fold.rows.push_back(rows[i]);
    fold.predicted = fold.predictor.predict(get_schema(), encoder_->encode_inputs(fold.rows));
  }

  TableScores compute_scores() const {
    const auto [targets, predicted] = concatenate_folds(folds_.count());
    return table::compute_scores(get_schema(), targets, predicted);
  }

  // The criterion of model selection, on the first `fold_count` folds: the log-loss, or the
  // geometric mean of the targets' squared errors relative to their squared ranges.
  //
  // The squared error of a target that spans decades depends on its largest values alone. So if
  // `is_logarithmic`, and the errors are at least 10 times smaller by the likelihood of a
  // log-normal model, the square root of that further ratio is credited.
  double compute_error(Index fold_count, bool is_logarithmic) const {
    const auto [targets, predicted] = concatenate_folds(fold_count);
    if (!predicted.allFinite()) return Range::unbounded;
    if (get_schema().is_classification())
      return compute_log_loss(to_outputs(get_schema(), targets, predicted.rows()), predicted);
    double log_error = 0;
    for (Index i = 0; i < targets.rows(); ++i) {
      double error = compute_squared_error(targets, predicted, i);
      if (is_logarithmic && std::ranges::contains(encoder_->get_wide_range_targets(), i)) {
        const Matrix<double> log_targets = compute_logarithms(targets, i);
        const double log_normal_error =
            compute_squared_error(log_targets, compute_logarithms(predicted, i), 0) *
            std::exp(2 * compute_output_mean(log_targets, 0));
        error = std::fmin(error, std::sqrt(10 * log_normal_error * error));
      }
      const Range range = get_schema().targets[static_cast<std::size_t>(i)].range;
      // Errors below the rounding error of a float are ties.
      log_error += std::log(1e-13 + error / std::fmax(1e-200, std::pow(range.high - range.low, 2)));
    }
    return std::exp(log_error / static_cast<double>(targets.rows()));
  }

  // Permutation importance: for each input column, the increase of the squared error when its cells
  // come from random rows, relative to the error of a constant.
  List<double> compute_importances() const {
    const Index column_count = std::ssize(get_schema().inputs);
    const auto max_count = static_cast<std::size_t>(
        std::clamp<Index>(15'000 / column_count, 100, 2000) / folds_.count());
    List<List<std::uint32_t>> fold_rows;
    List<std::uint32_t> all_rows;
    for (const HeldOutFold& fold : folds_) {
      List<std::uint32_t>& rows = fold_rows.emplace_back();
      for (Index i = 0; i < fold.rows.count();
           i += 1 + static_cast<Index>((fold.rows.size() - 1) / max_count))
        rows.push_back(fold.rows[i]);
      all_rows.append_range(rows);
    }
    const Matrix<double> actual =
        to_outputs(get_schema(), encoder_->get_targets(all_rows), folds_[0].predicted.rows());
    const auto compute_relative_error = [&](Index shuffled_index) {
      Matrix<double> predicted(actual.rows(), 0);
      for (Index k = 0; k < folds_.count(); ++k)
        append_columns(folds_[k].predictor.predict(
                           get_schema(), encoder_->encode_inputs(fold_rows[k], shuffled_index)),
                       predicted);
      const auto get_error = [&](Index i) { return compute_squared_error(actual, predicted, i); };
      const auto get_baseline = [&](Index i) { return compute_variance(actual, i) + 1e-300; };
      if (get_schema().is_classification())
        return compute_mean(actual.rows(), get_error) / compute_mean(actual.rows(), get_baseline);
      return compute_mean(actual.rows(), [&](Index i) { return get_error(i) / get_baseline(i); });
    };
    const double unshuffled_error = compute_relative_error(-1);
    List<double> importances;
    for (Index i = 0; i < column_count; ++i)
      importances.push_back(compute_relative_error(i) - unshuffled_error);
    return importances;
  }

 private:
  struct HeldOutFold {
    TablePredictor predictor;
    List<std::uint32_t> rows{};
    Matrix<double> predicted{};
  };

  const Schema& get_schema() const { return encoder_->get_schema(); }

  static void append_columns(const Matrix<double>& columns, Matrix<double>& matrix) {
    Matrix<double> result(matrix.rows(), matrix.cols() + columns.cols());
    std::copy_n(columns.data(), columns.size(),
                std::copy_n(matrix.data(), matrix.size(), result.data()));
    matrix = std::move(result);
  }

  // Returns the targets and the predictions.
  std::pair<Matrix<double>, Matrix<double>> concatenate_folds(Index fold_count) const {
    List<std::uint32_t> rows;
    Matrix<double> predicted(folds_[0].predicted.rows(), 0);
    for (Index k = 0; k < fold_count; ++k) {
      rows.append_range(folds_[k].rows);
      append_columns(folds_[k].predicted, predicted);
    }
    return {encoder_->get_targets(rows), predicted};
  }

  const Encoder* encoder_;
  List<HeldOutFold> folds_;
};

}  // namespace ffwd::detail::table

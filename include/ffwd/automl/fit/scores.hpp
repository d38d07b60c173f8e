// The held-out scores of a fit.
#pragma once

#include "ffwd/automl/fit/normalized_data.hpp"
#include "ffwd/automl/fit/result.hpp"
#include "ffwd/network/metrics.hpp"

namespace ffwd::detail::fitting {

// Accumulates metrics over one or more networks, each evaluated on its own held-out rows.
template <class S>
class ScoreAccumulator {
 public:
  ScoreAccumulator(TargetKind kind, const Batch<S>& data)
      : kind_(kind),
        data_(data),
        target_scales_(kind == TargetKind::regression ? compute_scales(data.targets)
                                                      : List<ColumnScale<S>>()) {}

  void add_samples(const Network<S>& net, std::span<const std::uint32_t> rows) {
    const GatheredSamples<S> inputs(data_.inputs, rows);
    const GatheredSamples<S> targets(data_.targets, rows);
    const Index output_count = data_.targets.cols;
    if (kind_ != TargetKind::regression)
      log_loss_sum_ +=
          mean_cost(net, inputs.view(), targets.view()) * static_cast<double>(rows.size());
    ModelCalls<S>::for_each_prediction(
        Access::model(net), {inputs.view(), targets.view()}, 1,
        [&](const StridedView<S>& a, const StridedView<S>& y) {
          ++sample_count_;
          if (kind_ == TargetKind::multiclass)
            correct_count_ += get_class(a, output_count) == get_class(y, output_count) ? 1 : 0;
          if (kind_ == TargetKind::multilabel)
            correct_count_ +=
                std::equal(a.data, a.data + output_count, y.data,
                           [](S output, S target) { return (output > S{0.5}) == (target == 1); })
                    ? 1
                    : 0;
          for (Index i = 0; i < output_count && kind_ == TargetKind::regression; ++i) {
            // Welford's update of the mean and the sum of squares.
            const auto scale = static_cast<double>(target_scales_[i].scale);
            const double target = static_cast<double>(y.data[i]) / scale;
            const double delta = target - target_means_[i];
            target_means_[i] += delta / static_cast<double>(sample_count_);
            squared_deviations_[i] += delta * (target - target_means_[i]);
            squared_errors_[i] += std::pow(static_cast<double>(a.data[i]) / scale - target, 2);
          }
        });
  }

  void write_scores(Fit<S>& result) const {
    result.held_out = sample_count_;
    if (kind_ == TargetKind::regression) {
      double error_norm = 0;
      double r_squared_sum = 0;
      for (Index i = 0; const double error : squared_errors_) {
        error_norm =
            std::hypot(error_norm, std::sqrt(error) * static_cast<double>(target_scales_[i].scale));
        const double deviation = squared_deviations_[i++];
        r_squared_sum += deviation > 0 ? 1 - error / deviation : error == 0 ? 1 : 0;
      }
      const auto output_count = static_cast<double>(squared_errors_.size());
      result.rmse = error_norm / std::sqrt(static_cast<double>(sample_count_) * output_count);
      result.r_squared = r_squared_sum / output_count;
    } else {
      result.log_loss = log_loss_sum_ / static_cast<double>(sample_count_);
      result.accuracy = static_cast<double>(correct_count_) / static_cast<double>(sample_count_);
    }
  }

 private:
  TargetKind kind_;
  const Batch<S>& data_;
  List<ColumnScale<S>> target_scales_;  // Errors are summed in these units, to avoid overflow.
  Index sample_count_ = 0;
  Index correct_count_ = 0;
  double log_loss_sum_ = 0;
  List<double> target_means_ = List<double>(target_scales_.size());
  List<double> squared_deviations_ = target_means_;
  List<double> squared_errors_ = target_means_;
};

}  // namespace ffwd::detail::fitting

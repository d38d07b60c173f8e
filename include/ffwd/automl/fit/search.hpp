// Model selection by successive halving: each round triples the training budget, and eliminates the
// families whose validation error has stopped improving.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "ffwd/automl/fit/training_config.hpp"
#include "ffwd/network/metrics.hpp"

namespace ffwd::detail::fitting {

// A likelihood-ratio test against the constant model. The threshold is strict because, on pure
// noise, the best of many trials is slightly better than the constant by chance.
inline bool is_significantly_better(double error, double constant_error, Index sample_count) {
  return error < constant_error * std::exp(-7 / static_cast<double>(sample_count));
}

template <class S>
struct Trial {
  TrainingConfig config;
  double error;        // proportional to the validation MSE (for classes, the Brier score)
  Network<S> network;  // from the last fold
  bool is_last_round = false;
};

template <class S>
class ConfigSearch {
 public:
  // `data` must be shuffled.
  ConfigSearch(TargetKind kind, const Batch<S>& data, const FitOptions& options)
      : kind_(kind),
        data_(data),
        options_(options),
        fold_count_(data.size() < cross_validation_limit ? 5 : 1),
        validation_count_(fold_count_ > 1 ? data.size() / fold_count_
                                          : min_index(data.size() / 8, 3000)),
        density_(static_cast<double>(ColumnStatistics<S>::count_nonzeros(
                     data.inputs.slice_rows(0, validation_count_))) /
                 static_cast<double>(validation_count_ * data.inputs.cols)) {
    options_.on_epoch = [this, &options](const EpochReport& report) {
      is_stopped_ |= options.on_epoch(report) == Control::Stop;
      return is_stopped_ ? Control::Stop : Control::Continue;
    };
  }

  Trial<S> find_best_trial() {
    const Trial<S> constant_trial = run_trial({ModelFamily::constant, data_.size()});
    Trial<S> best_trial = constant_trial;
    std::vector<Candidate> candidates{{ModelFamily::linear}};
    if (!has_jacobians()) candidates.push_back({ModelFamily::noisy});
    if (has_jacobians() || data_.inputs.cols <= 128) candidates.push_back({ModelFamily::smooth});
    for (int remaining_rounds = get_round_count(); remaining_rounds >= 0 && !candidates.empty();
         --remaining_rounds) {
      if (options_.on_progress) options_.on_progress(std::pow(3, -remaining_rounds - 1));
      // The last round is two thirds of all the work, so only the best family runs it.
      if (remaining_rounds == 0)
        candidates = {*std::ranges::min_element(candidates, {}, &Candidate::min_error)};
      for (Candidate& candidate : candidates) {
        const TrainingConfig config = make_config(candidate.family, remaining_rounds);
        if (is_stopped_ ||
            (remaining_rounds > 0 &&
             config.sample_budget < min_step_count * static_cast<double>(config.get_batch_size())))
          continue;
        Trial<S> trial = run_trial(config);
        trial.is_last_round = remaining_rounds == 0;
        candidate.stalled_rounds =
            trial.error < 0.998 * candidate.min_error ? 0 : candidate.stalled_rounds + 1;
        candidate.min_error = std::fmin(candidate.min_error, trial.error);
        if (trial.error < best_trial.error) best_trial = std::move(trial);
      }
      // A family that is not yet better than the constant may be on a plateau, so it gets one more
      // round.
      std::erase_if(candidates, [&](const Candidate& candidate) {
        return candidate.stalled_rounds >=
                   (is_significantly_better(candidate.min_error, constant_trial) ? 2 : 3) ||
               (remaining_rounds <= 2 && candidate.has_run() &&
                candidate.min_error > 10 * best_trial.error);
      });
    }
    return is_significantly_better(best_trial.error, constant_trial) ? best_trial : constant_trial;
  }

 private:
  struct Candidate {
    ModelFamily family;
    double min_error = Range::unbounded;
    int stalled_rounds = 0;  // rounds since min_error last improved

    bool has_run() const { return min_error < Range::unbounded; }
  };

  static constexpr double min_step_count = 12;

  bool has_jacobians() const { return data_.jacobians.data != nullptr; }

  TrainingConfig make_config(ModelFamily family, int remaining_rounds) const {
    const SampleView<S> inputs = data_.inputs;
    TrainingConfig config{family, data_.size()};
    if (has_jacobians()) config.pass_count += min_index(inputs.cols, data_.targets.cols);
    config.is_row_sparse =
        !has_jacobians() && inputs.is_sparse() && inputs.cols > 1000 && density_ < 0.02;
    config.sample_budget =
        std::fmax(1, options_.effort *
                         config.get_max_sample_budget(inputs.cols, data_.targets.cols, density_) /
                         std::pow(3, remaining_rounds));
    return config;
  }

  // Large enough that the first round is below min_step_count for every family.
  int get_round_count() const {
    return 8 + static_cast<int>(std::log(std::fmax(1, options_.effort)));
  }

  bool is_significantly_better(double error, const Trial<S>& constant_trial) const {
    return fitting::is_significantly_better(error, constant_trial.error,
                                            fold_count_ * validation_count_);
  }

  Trial<S> run_trial(const TrainingConfig& config) const {
    const Index train_count = data_.size() - validation_count_;
    double error = 0;
    const auto run_fold = [&](const Batch<S>& data) {
      Network<S> net = train_new_network<S>(config, kind_, data.slice(0, train_count), options_);
      error += mean_cost(net, data.inputs.slice_rows(train_count, validation_count_),
                         data.targets.slice_rows(train_count, validation_count_), Quadratic{});
      return net;
    };
    // Rotates the samples so that each fold in turn is the validation suffix.
    for (Index fold = fold_count_ - 1; fold > 0; --fold) {
      List<std::uint32_t> order;
      for (Index i = 0; i < data_.size(); ++i)
        order.push_back(static_cast<std::uint32_t>((i + data_.size() - fold * validation_count_) %
                                                   data_.size()));
      const GatheredSamples<S> jacobians(get_jacobians(data_),
                                         {order.data(), has_jacobians() ? order.size() : 0});
      run_fold({GatheredSamples<S>(data_.inputs, order).view(),
                GatheredSamples<S>(data_.targets, order).view(), jacobians.view().dense().matrix});
    }
    Network<S> net = run_fold(data_);
    return {config, is_finite(error) ? error : Range::unbounded, std::move(net)};
  }

  TargetKind kind_;
  Batch<S> data_;
  FitOptions options_;
  Index fold_count_;
  Index validation_count_;  // per fold
  double density_;          // the fraction of nonzero inputs
  bool is_stopped_ = false;
};

}  // namespace ffwd::detail::fitting

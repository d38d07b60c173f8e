// fit(): automatic scaling, model selection and training.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "ffwd/automl/fit/label_encoder.hpp"
#include "ffwd/automl/fit/scores.hpp"
#include "ffwd/automl/fit/search.hpp"
#include "ffwd/automl/fit/tabular.hpp"
#include "ffwd/data/split.hpp"

namespace ffwd {

namespace detail::fitting {

template <class S>
Fit<S> fit_tabular(const Batch<S>& data, TargetKind kind, const FitOptions& options,
                   const EnsemblePlan& plan = {}) {
  if (options.target_jacobians)
    throw_error(
        {"FitOptions::target_jacobians requires tabular == false: the tabular model is piecewise "
         "linear, so its Jacobian is discontinuous"});
  if (data.size() < fold_count)
    throw_error({"inputs have ", data.size(), " samples; expected at least ", fold_count,
                 " with FitOptions::tabular"});
  LabelEncoder<S> label_encoder;
  Fit<S> result = TabularTrainer<S>(label_encoder.encode_targets(data, kind), kind, label_encoder,
                                    options, plan)
                      .train_ensemble();
  ScoreAccumulator<S> scores(kind, data);
  for (const Fold<S>& fold : result.folds) {
    const List<std::uint32_t> rows(fold.held_out.begin(), fold.held_out.end());
    scores.add_samples(fold.network,
                       std::span(rows).first((std::min)(rows.size(), std::size_t{2000})));
  }
  scores.write_scores(result);
  return result;
}

// Trains the final network for at least one epoch on all of `data`.
template <class S>
Network<S> refit_on_all_samples(Trial<S> best, TargetKind kind, const Batch<S>& data,
                                const FitOptions& options) {
  TrainingConfig config = best.config;
  const auto sample_count = static_cast<double>(data.size());
  // Repeating the longest run would add two thirds to the time, so that one is fine-tuned.
  const bool is_expensive = best.is_last_round && config.sample_count >= cross_validation_limit &&
                            config.sample_budget > sample_count;
  if (is_expensive) {
    config.sample_budget /= 6;
    config.rate_factor = 0.1;
  } else {
    best.network = create_network(config, kind, data, options.seed);
  }
  config.sample_budget = std::fmax(config.sample_budget, sample_count);
  train_network(best.network, config, kind, data, options);
  return std::move(best.network);
}

template <class S>
Fit<S> fit(Batch<S> data, const FitOptions& options) {
  const FpTrapGuard<S> fp_trap_guard;
  options.validate();
  const Index sample_count = data.size();
  if (sample_count != data.targets.rows)
    throw_error({"inputs have ", sample_count, " samples but targets have ", data.targets.rows,
                 "; samples are columns"});
  if (sample_count == 0 || data.inputs.cols == 0 || data.targets.cols == 0)
    throw_error({"the data has no samples or no features: inputs are ", data.inputs.cols, " x ",
                 sample_count, " and targets are ", data.targets.cols, " x ", sample_count});
  if (!std::in_range<std::uint32_t>(sample_count))
    throw_error({"inputs have ", sample_count, " samples; expected at most ", UINT32_MAX});
  check_finite(choose_isa(), data.inputs, "inputs");
  check_finite(choose_isa(), data.targets, "targets");
  const TargetKind kind =
      options.target_jacobians ? TargetKind::regression : infer_target_kind(data.targets);
  if (options.tabular) return fit_tabular(data, kind, options);
  const List<std::uint32_t> permutation = make_permutation(sample_count, options.seed);
  const std::span<const std::uint32_t> order = permutation;
  const SampleView<double> target_jacobians = options.target_jacobians.view();
  const Matrix<S> jacobians =
      Eigen::Map<const Matrix<double>>(target_jacobians.dense().matrix.data, target_jacobians.cols,
                                       target_jacobians.rows)
          .template cast<S>();
  if (options.target_jacobians) {
    check_jacobians(view_columns(jacobians), data.inputs.cols, data.targets.cols,
                    "target_jacobians");
    check_jacobian_count(target_jacobians.rows, sample_count, "target_jacobians");
    data.jacobians = view_columns(jacobians).dense().matrix;
  }

  LabelEncoder<S> label_encoder;
  const NormalizedData<S> normalized_data(kind, label_encoder.encode_targets(data, kind), order);
  const auto finalize_network = [&](Network<S> net) {
    return normalized_data.attach_scaling(label_encoder.decode_outputs(std::move(net)));
  };

  // There are too few samples to split, so they are assumed to be noise-free and interpolated.
  if (sample_count < 20) {
    const TrainingConfig config{
        ModelFamily::smooth, sample_count,
        std::fmax(1, 400 * options.effort) * static_cast<double>(sample_count)};
    return {
        finalize_network(train_new_network<S>(config, kind, normalized_data.get_batch(), options)),
        config.get_name()};
  }

  const Index test_count =
      min_index(sample_count / (sample_count < cross_validation_limit ? 5 : 10), 2000);
  const Batch<S> search_data =
      normalized_data.get_batch().slice(test_count, sample_count - test_count);
  Trial<S> best = ConfigSearch<S>(kind, search_data, options).find_best_trial();
  FitOptions refit_options = options;
  refit_options.on_epoch = {};
  // After cross-validation no network has been trained on all of search_data.
  if (search_data.size() < cross_validation_limit)
    best.network = train_new_network<S>(best.config, kind, search_data, refit_options);
  ScoreAccumulator<S> scores(kind, data);
  scores.add_samples(finalize_network(best.network),
                     order.first(static_cast<std::size_t>(test_count)));

  const std::string recipe_name = best.config.get_name();
  Fit<S> result{finalize_network(refit_on_all_samples(std::move(best), kind,
                                                      normalized_data.get_batch(), refit_options)),
                recipe_name};
  scores.write_scores(result);
  return result;
}

}  // namespace detail::fitting

/// Selects the scaling, architecture, optimizer and training length by validation, and trains a
/// network on all the samples. Integer labels, and targets that are all 0 or 1, select
/// classification; any other targets select regression. The network has the scalar type of
/// `inputs`.
template <SampleData Inputs, std::floating_point S = Inputs::Scalar>
Fit<S> fit(const Inputs& inputs, const detail::NonDeduced<Targets<S>>& targets,
           const FitOptions& options = {}) {
  Fit<S> result = detail::fitting::fit<S>({Samples<S>(inputs).view(), targets.view()}, options);
  if (options.on_progress) options.on_progress(1);
  return result;
}

/// The same for an Eigen matrix of integers. One row or one column of them is class labels.
template <SampleData Inputs, AnyExpression Integers>
  requires Integer<typename Integers::Scalar>
Fit<typename Inputs::Scalar> fit(const Inputs& inputs, const Integers& targets,
                                 const FitOptions& options = {}) {
  return fit(inputs, detail::to_targets<typename Inputs::Scalar>(targets), options);
}

/// The same for a Dataset.
template <std::floating_point S, class... DataKinds>
Fit<S> fit(const Dataset<S, DataKinds...>& data, const FitOptions& options = {}) {
  return fit(data.inputs, data.targets, options);
}

}  // namespace ffwd

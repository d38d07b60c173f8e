// The model families and hyperparameters that fit() searches over.
#pragma once

#include <cmath>
#include <string>

#include "ffwd/automl/fit/normalized_data.hpp"
#include "ffwd/automl/fit/options.hpp"
#include "ffwd/optimizers/soap.hpp"
#include "ffwd/training/trainer.hpp"

namespace ffwd::detail::fitting {

enum class ModelFamily {
  constant,  // the mean, or the class frequencies
  linear,
  noisy,  // ReLU layers, regularised by dropout and weight decay
  smooth  // tanh layers, trained by Soap without regularisation
};

// Below this sample count the search uses five-fold cross-validation, since a single validation
// split would be too noisy.
inline constexpr Index cross_validation_limit = 3000;

struct TrainingConfig {
  ModelFamily family = ModelFamily::constant;
  Index sample_count = 0;      // determines the widths and the batch size
  double sample_budget = 0;    // samples processed in a run, over all epochs
  bool is_row_sparse = false;  // updates only the weights of nonzero inputs
  Index pass_count = 1;        // passes per sample; above 1 with Jacobians
  double rate_factor = 1;      // multiplies the learning rate

  Index get_batch_size() const {
    return std::clamp<Index>(sample_count / 24, 32, family == ModelFamily::noisy ? 128 : 256);
  }

  List<Index> get_layer_sizes(Index input_count, Index output_count) const {
    const Index width = sample_count < 10'000 ? 128 : 256;
    if (family == ModelFamily::noisy) return {input_count, width, width, output_count};
    if (family == ModelFamily::smooth && sample_count < 500)
      return {input_count, 32, 32, output_count};
    if (family == ModelFamily::smooth) return {input_count, 64, 64, 64, output_count};
    return {input_count, output_count};
  }

  // A cost model in multiply-add equivalents. Work is estimated and not timed, so that the result
  // is deterministic. `density` is the fraction of nonzero inputs.
  double estimate_work_per_sample(Index input_count, Index output_count, double density) const {
    const List<Index> widths = get_layer_sizes(input_count, output_count);
    double sample_work = 0;
    double step_work = 1e5;
    for (Index layer = 1; layer < widths.count(); ++layer) {
      const auto fan_in = static_cast<double>(widths[layer - 1]);
      const auto fan_out = static_cast<double>(widths[layer]);
      if (layer == 1 && is_row_sparse) {
        sample_work += (40 * density * fan_in + 100) * fan_out;
        continue;
      }
      // The first layer computes no input gradient, and skips zero inputs.
      sample_work +=
          ((layer == 1 ? 2 * std::clamp(2 * density, 0.25, 1.0) : 3) * fan_in + 100) * fan_out;
      step_work +=
          fan_in * fan_out * (family == ModelFamily::smooth ? 4 * (fan_in + fan_out) + 200 : 20);
    }
    return sample_work * static_cast<double>(pass_count) +
           step_work / static_cast<double>(min_index(get_batch_size(), sample_count));
  }

  // The sample budget of the longest run at effort 1. With cross-validation there are five runs.
  double get_max_sample_budget(Index input_count, Index output_count, double density) const {
    const double max_work = 1.5e11 / (sample_count < cross_validation_limit ? 3.5 * 5 : 1);
    const double max_step_count = family == ModelFamily::linear ? 3000 : 30'000;
    return std::fmin(max_work / estimate_work_per_sample(input_count, output_count, density),
                     max_step_count * static_cast<double>(get_batch_size()));
  }

  std::string get_name() const {
    constexpr const char* names[] = {"constant", "linear", "noisy", "smooth"};
    return names[static_cast<int>(family)];
  }
};

template <class S>
Activation<S> get_output_activation(TargetKind kind) {
  if (kind == TargetKind::multiclass) return Softmax{};
  return kind == TargetKind::multilabel ? Activation<S>(Sigmoid{}) : Identity{};
}

// Sets the output biases to the best constant prediction, and multiplies the output weights by
// `weight_gain`. A short run from this state is never much worse than the constant.
template <class S>
void initialize_output_layer(Network<S>& net, TargetKind kind, const SampleView<S>& targets,
                             S weight_gain) {
  const auto sample_count = static_cast<double>(targets.rows);
  List<double> sums(static_cast<std::size_t>(targets.cols));
  for (Index row = 0; row < targets.rows; ++row)
    targets.for_each(row, [&](Index col, S y) { sums[col] += static_cast<double>(y); });
  VectorView<S> biases = net.biases(net.depth() - 1);
  for (Index i = 0; i < targets.cols; ++i) {
    const double prior = (sums[i] + 0.5) / (sample_count + 1);  // never 0 or 1
    biases[i] = static_cast<S>(
        kind == TargetKind::regression
            ? sums[i] / sample_count
            : std::log(kind == TargetKind::multiclass ? prior : prior / (1 - prior)));
  }
  net.weights(net.depth() - 1) *= weight_gain;
}

template <class S>
Network<S> create_network(const TrainingConfig& config, TargetKind kind, const Batch<S>& data,
                          Seed seed) {
  Network<S> net(config.get_layer_sizes(data.inputs.cols, data.targets.cols),
                 {.hidden = config.family == ModelFamily::smooth ? Activation<S>(Tanh{}) : Relu{},
                  .output = get_output_activation<S>(kind),
                  .seed = seed});
  initialize_output_layer(net, kind, data.targets,
                          config.family == ModelFamily::constant ? 0 : S(0.1));
  // With zero biases a tanh network is an odd function, and slow to learn an even one such as XOR.
  if (config.family == ModelFamily::smooth) net.biases(0).setLinSpaced(-1, 1);
  return net;
}

// `data` must be shuffled, since a run of less than one epoch uses a prefix of it.
template <class S>
void train_network(Network<S>& net, const TrainingConfig& config, TargetKind kind,
                   const Batch<S>& data, const FitOptions& fit_options) {
  if (config.family == ModelFamily::constant) return;
  const Index used_count = min_index(data.size(), std::llround(config.sample_budget));
  TrainOptions<S> options{
      .epochs = std::llround(config.sample_budget / static_cast<double>(used_count)),
      .batch_size = config.get_batch_size(),
      .optimizer = Adam{.rate = 0.03 * config.rate_factor},
      .schedule = OneCycle{.warmup = 0.2},
      .seed = fit_options.seed,
      .threads = fit_options.threads,
      .on_epoch = fit_options.on_epoch};
  if (kind == TargetKind::regression) options.cost = Quadratic{};
  if (config.family == ModelFamily::smooth)
    options.optimizer = Soap{.rate = 0.01 * config.rate_factor, .largest_side = 256};
  if (config.family == ModelFamily::noisy) {
    options.optimizer =
        AdamW{.rate = 0.005 * config.rate_factor, .beta2 = 0.99, .weight_decay = 0.1};
    options.dropout = 0.1;
    if (kind == TargetKind::multiclass) options.cost = CrossEntropy{.label_smoothing = 0.01};
  }
  if (config.is_row_sparse)
    options.optimizer = SparseAdam{
        .rate = (config.family == ModelFamily::noisy ? 0.003 : 0.03) * config.rate_factor,
        .beta2 = 0.99};
  if (data.jacobians.data != nullptr) {
    options.target_jacobians = get_jacobians(data.slice(0, used_count));
    options.jacobian_weight = fit_options.jacobian_weight;
  }
  train(net, data.inputs.slice_rows(0, used_count), data.targets.slice_rows(0, used_count),
        options);
}

template <class S>
Network<S> train_new_network(const TrainingConfig& config, TargetKind kind, const Batch<S>& data,
                             const FitOptions& options) {
  Network<S> net = create_network(config, kind, data, options.seed);
  train_network(net, config, kind, data, options);
  return net;
}

}  // namespace ffwd::detail::fitting

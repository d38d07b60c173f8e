// Trains one recipe, tabular, linear or smooth, on some of a table's rows.
#pragma once

#include <Eigen/Cholesky>

#include "ffwd/automl/fit/fit.hpp"
#include "ffwd/automl/table/encoder.hpp"
#include "ffwd/automl/table/scores.hpp"

namespace ffwd::detail::table {

enum class RecipeFamily { tabular, linear, smooth };

struct Recipe {
  RecipeFamily family = RecipeFamily::tabular;
  bool is_logarithmic = false;  // predicts the logarithms of Encoder::get_wide_range_targets()
  double budget_fraction = 1;   // of the longest run that fit() would give a smooth network
  Index sample_count = 0;  // sets the layer sizes, so that the final network has those of the folds
};

// Least squares on standardised inputs, by the normal equations in double. The small ridge term
// only makes collinear inputs, such as one-hot ones, solvable.
inline Network<float> solve_least_squares(const Matrix<float>& inputs,
                                          const Matrix<float>& targets) {
  Scaling<float> scaling{Vector<float>(inputs.rows()), Vector<float>(inputs.rows())};
  for (Index i = 0;
       const ColumnScale<float>& scale : fitting::compute_scales(view_columns(inputs))) {
    scaling.mean[i] = scale.offset;
    scaling.deviation[i++] = scale.scale;
  }
  const Index size = inputs.rows() + 1;  // The last is the bias.
  const List<ColumnScale<float>> target_scales = fitting::compute_scales(view_columns(targets));
  Matrix<double> gram = Matrix<double>::Zero(size, size);
  for (Index i = 0; i < size; ++i) gram(i, i) = 1e-9 * static_cast<double>(inputs.cols());
  Matrix<double> moments = Matrix<double>::Zero(size, targets.rows());
  constexpr Index block_size = 1024;
  for (Index first = 0; first < inputs.cols(); first += block_size) {
    Matrix<double> x(size, min_index(block_size, inputs.cols() - first));
    Matrix<double> y(targets.rows(), x.cols());
    for (Index k = 0; k < x.cols(); ++k) {
      for (Index i = 0; i + 1 < size; ++i)
        x(i, k) =
            (double{inputs(i, first + k)} - double{scaling.mean[i]}) / double{scaling.deviation[i]};
      x(size - 1, k) = 1;
      for (Index i = 0; i < y.rows(); ++i)
        y(i, k) = double{targets(i, first + k)} - double{target_scales[i].offset};
    }
    gram.noalias() += x * x.transpose();
    moments.noalias() += x * y.transpose();
  }
  const Matrix<double> solution = gram.llt().solve(moments);
  Network<float> net({inputs.rows(), targets.rows()}, {.output = Identity{}});
  MatrixView<float> weights = net.weights(0);
  VectorView<float> biases = net.biases(0);
  for (Index output = 0; output < targets.rows(); ++output) {
    for (Index i = 0; i + 1 < size; ++i)
      weights(output, i) = static_cast<float>(solution(i, output));
    biases[output] =
        static_cast<float>(solution(size - 1, output) + double{target_scales[output].offset});
  }
  set_scaling(net, scaling);
  return net;
}

class RecipeTrainer {
 public:
  // The linear and smooth recipes take dense inputs, up to this many.
  static constexpr Index max_dense_input_count = 128;

  RecipeTrainer(const Encoder& encoder, RowSpan rows, bool is_logarithmic)
      : encoder_(encoder),
        is_logarithmic_(is_logarithmic),
        inputs_(encoder.encode_training_inputs(rows)) {
    if (encoder.get_schema().is_classification()) {
      kind_ = fitting::TargetKind::multiclass;
      const Matrix<double> labels = encoder.get_targets(rows);
      for (Index k = 0; k < labels.cols(); ++k) labels_.push_back(static_cast<int>(labels(0, k)));
    } else {
      targets_ = encoder.encode_training_targets(rows, is_logarithmic);
    }
  }

  // The networks of the result are finished, as by Encoder::finish_network().
  Fit<float> train_tabular(const FitOptions& options, const fitting::EnsemblePlan& plan) const {
    const Samples<float> inputs(inputs_);
    Fit<float> result =
        fitting::fit_tabular<float>({inputs.view(), get_targets()}, kind_, options, plan);
    const Vector<float> log_bias = estimate_log_bias(result.network);
    result.network = finish_network(std::move(result.network), log_bias);
    for (Fold<float>& fold : result.folds)
      fold.network = finish_network(std::move(fold.network), log_bias);
    return result;
  }

  // For the tabular family, trains `member_count` members on random folds.
  Network<float> train(const Recipe& recipe, FitOptions options, Index member_count = 1) const {
    if (recipe.family == RecipeFamily::tabular)
      return train_tabular(limit_to_members(options, member_count), {.member_count = member_count})
          .network;
    const Matrix<float> inputs(inputs_);
    Network<float> net =
        recipe.family == RecipeFamily::linear && labels_.empty()
            ? solve_least_squares(inputs, targets_)
            : train_by_gradient(recipe, {view_columns(inputs), get_targets()}, options);
    const Vector<float> log_bias = estimate_log_bias(net);
    return finish_network(std::move(net), log_bias);
  }

  // Scales the effort, so that each of `member_count` members trains as long as in a full ensemble.
  static FitOptions limit_to_members(FitOptions options, Index member_count) {
    options.effort =
        std::fmin(options.effort, 1) * static_cast<double>(member_count) / fitting::fold_count;
    return options;
  }

 private:
  // Unlike the labels alone, the width keeps a class that these rows lack.
  SampleView<float> get_targets() const {
    if (labels_.empty()) return view_columns(targets_);
    return {LabelArray{labels_.data()}, labels_.count(), encoder_.get_class_names().count()};
  }

  Network<float> train_by_gradient(const Recipe& recipe, const Batch<float>& data,
                                   const FitOptions& options) const {
    using namespace fitting;
    const NormalizedData<float> normalized(kind_, data,
                                           make_permutation(data.size(), options.seed));
    TrainingConfig config{
        recipe.family == RecipeFamily::smooth ? ModelFamily::smooth : ModelFamily::linear,
        recipe.sample_count};
    config.sample_budget =
        std::fmax(static_cast<double>(config.get_batch_size()),
                  recipe.budget_fraction * options.effort *
                      config.get_max_sample_budget(data.inputs.cols, data.targets.cols, 1));
    // Only a run that is cut short for screening may leave samples unused.
    if (recipe.budget_fraction >= 1)
      config.sample_budget = std::fmax(config.sample_budget, static_cast<double>(data.size()));
    return normalized.attach_scaling(
        train_new_network<float>(config, kind_, normalized.get_batch(), options));
  }

  // exp(E[log y]) underestimates E[y]. Returns the logarithm of Duan's (1983) smearing factor.
  Vector<float> estimate_log_bias(const Network<float>& net) const {
    if (!is_logarithmic_) return {};
    Vector<float> log_bias = Vector<float>::Zero(targets_.rows());
    const Index count = min_index(targets_.cols(), 4000);
    const Matrix<float> predicted = net.feedforward(SparseMatrix<float>(inputs_.leftCols(count)));
    for (const Index i : encoder_.get_wide_range_targets())
      log_bias[i] = static_cast<float>(std::log(compute_mean(count, [&](Index k) {
        return std::exp(std::fmin(double{targets_(i, k) - predicted(i, k)}, 10));
      })));
    return log_bias;
  }

  Network<float> finish_network(Network<float> net, const Vector<float>& log_bias) const {
    if (is_logarithmic_) {
      Scaling<float> scaling = target_scaling(net).value_or(Scaling<float>{
          Vector<float>::Zero(log_bias.size()), Vector<float>::Ones(log_bias.size())});
      scaling.mean += log_bias;
      set_scaling(net, input_scaling(net), scaling);
    }
    return encoder_.finish_network(net, is_logarithmic_);
  }

  const Encoder& encoder_;
  bool is_logarithmic_;
  fitting::TargetKind kind_ = fitting::TargetKind::regression;
  SparseMatrix<float> inputs_;
  Matrix<float> targets_;  // for a regression
  List<int> labels_;       // for a classification
};

}  // namespace ffwd::detail::table

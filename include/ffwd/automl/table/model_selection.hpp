// Selects a table's recipe by cross-validation. The tabular ensemble is always trained. Each other
// recipe is screened on its first fold, and is cross-validated only if it is competitive there.
#pragma once

#include "ffwd/automl/table/held_out_predictions.hpp"
#include "ffwd/automl/table/recipes.hpp"
#include "ffwd/automl/table/splits.hpp"

namespace ffwd::detail::table {

struct Candidate {
  Recipe recipe;
  HeldOutPredictions validation;
  std::optional<Network<float>> network{};  // trained on all the rows
  History history{};                        // of the first member of a tabular ensemble
  bool is_constant = false;

  std::string get_recipe_name() const {
    constexpr const char* names[] = {"tabular", "linear", "smooth"};
    return is_constant ? "constant" : names[static_cast<int>(recipe.family)];
  }

  double compute_error(Index fold_count) const {
    return validation.compute_error(fold_count, recipe.is_logarithmic);
  }
};

// Trains a tabular ensemble on all of `table`, and validates each member on its fold. If
// `fold_samples` is not null, it receives each fold's indices into table.rows.
inline Candidate train_tabular_candidate(const TableData& table, const Encoder& encoder,
                                         bool is_logarithmic, const FitOptions& options,
                                         const fitting::EnsemblePlan& plan,
                                         List<List<Index>>* fold_samples = nullptr) {
  Fit<float> fit = RecipeTrainer(encoder, table.rows, is_logarithmic).train_tabular(options, plan);
  Candidate candidate{{.is_logarithmic = is_logarithmic},
                      HeldOutPredictions(encoder),
                      std::move(fit.network),
                      std::move(fit.folds[0].history),
                      fit.recipe == "constant"};
  for (Fold<float>& fold : fit.folds) {
    List<std::uint32_t> rows;
    for (const Index sample : fold.held_out) rows.push_back(table.rows[sample]);
    candidate.validation.add_fold(std::move(fold.network), rows);
    if (fold_samples != nullptr)
      fold_samples->emplace_back(fold.held_out.begin(), fold.held_out.end());
  }
  return candidate;
}

class ModelSelector {
 public:
  // `fold_indices` has one element for each of table.rows, or is empty for random folds.
  ModelSelector(const TableData& table, const Encoder& encoder, const FitOptions& options,
                List<Index> fold_indices)
      : table_(table),
        encoder_(encoder),
        options_(options),
        fold_indices_(std::move(fold_indices)) {
    options_.on_progress = {};
    options_.on_epoch = [this, &options](const EpochReport& report) {
      is_stopped_ |= options.on_epoch(report) == Control::Stop;
      return is_stopped_ ? Control::Stop : Control::Continue;
    };
    report_progress_ = options.on_progress ? options.on_progress : [](double) {};
  }

  // The result has its network.
  Candidate select_candidate() && {
    train_baseline();
    const bool has_wide_range = !encoder_.get_wide_range_targets().empty();
    if (encoder_.get_schema().get_input_count() <= RecipeTrainer::max_dense_input_count) {
      for (const RecipeFamily family : {RecipeFamily::linear, RecipeFamily::smooth}) {
        for (const bool is_logarithmic : {true, false}) {
          if (is_stopped_ || (is_logarithmic && !has_wide_range)) continue;
          family == RecipeFamily::linear ? try_linear(is_logarithmic) : try_smooth(is_logarithmic);
          report_progress_(progress_ += 0.05);
        }
      }
    }
    if (has_wide_range && !is_stopped_) try_logarithmic_tabular();
    report_progress_(0.9);
    if (!best_->network) {
      FitOptions options = options_;
      options.on_epoch = {};
      best_->network = RecipeTrainer(encoder_, table_.rows, best_->recipe.is_logarithmic)
                           .train(best_->recipe, options);
    }
    return *std::move(best_);
  }

 private:
  void train_baseline() {
    FitOptions options = options_;
    options.on_progress = [&](double fraction) { report_progress_(progress_ = 0.6 * fraction); };
    List<List<Index>> fold_samples;
    best_ =
        train_tabular_candidate(table_, encoder_, false, options, {fold_indices_}, &fold_samples);
    // Below an effort of 1 some samples are in no validation fold, and get the last fold's index.
    if (fold_indices_.empty()) fold_indices_.assign(table_.rows.size(), fitting::fold_count - 1);
    for (Index fold = 0; fold < fold_samples.count(); ++fold) {
      for (const Index sample : fold_samples[fold]) fold_indices_[sample] = fold;
      validation_rows_.emplace_back();
      for (const Index sample : fold_samples[fold])
        validation_rows_.back().push_back(table_.rows[sample]);
    }
  }

  Index get_training_row_count() const { return table_.rows.count() * 4 / 5; }

  void validate_next_fold(Candidate& candidate) const {
    const Index fold = candidate.validation.get_fold_count();
    List<std::uint32_t> rows;
    for (Index i = 0; i < table_.rows.count(); ++i) {
      if (fold_indices_[i] != fold) rows.push_back(table_.rows[i]);
    }
    candidate.validation.add_fold(RecipeTrainer(encoder_, rows, candidate.recipe.is_logarithmic)
                                      .train(candidate.recipe, options_),
                                  validation_rows_[fold]);
  }

  Candidate screen(const Recipe& recipe) const {
    Candidate candidate{recipe, HeldOutPredictions(encoder_)};
    validate_next_fold(candidate);
    return candidate;
  }

  // A tabular ensemble is better than the single members that validate it, so another family must
  // win by a margin. A linear model of a few inputs needs none, since it also extrapolates.
  double get_penalty(const Recipe& recipe) const {
    const auto input_count = static_cast<double>(encoder_.get_schema().get_input_count());
    const double factor = recipe.is_logarithmic ? 1.03 : 1;
    if (recipe.family == RecipeFamily::tabular) return factor;
    if (recipe.family == RecipeFamily::smooth || encoder_.get_schema().is_classification())
      return 1.15 * factor;
    return (0.99 + 0.15 * std::fmin(1, input_count / 50)) * factor;
  }

  // The penalised error relative to that of best_, on the folds that both have.
  double compute_error_ratio(const Candidate& candidate) const {
    const Index fold_count =
        min_index(candidate.validation.get_fold_count(), best_->validation.get_fold_count());
    return candidate.compute_error(fold_count) / best_->compute_error(fold_count) *
           get_penalty(candidate.recipe) / get_penalty(best_->recipe);
  }

  // The first fold's ratio is noisy, and more so if the fold is small.
  bool is_competitive(const Candidate& candidate) const {
    return compute_error_ratio(candidate) <
           1 + 4 / std::sqrt(static_cast<double>(validation_rows_[0].size()));
  }

  void cross_validate(Candidate candidate, Index fold_count) {
    while (candidate.validation.get_fold_count() < fold_count && !is_stopped_)
      validate_next_fold(candidate);
    if (is_stopped_) return;
    const double ratio = compute_error_ratio(candidate);
    if (best_->is_constant ? fitting::is_significantly_better(ratio, 1, table_.rows.count())
                           : ratio < 1)
      best_ = std::move(candidate);
  }

  void try_linear(bool is_logarithmic) {
    Candidate candidate =
        screen({RecipeFamily::linear, is_logarithmic, 1, get_training_row_count()});
    if (is_competitive(candidate)) cross_validate(std::move(candidate), validation_rows_.count());
  }

  // Triples the training budget for as long as the error falls fast enough to win. The first run
  // has a few hundred steps, whatever the effort.
  void try_smooth(bool is_logarithmic) {
    const bool is_large = get_training_row_count() >= fitting::cross_validation_limit;
    Recipe recipe{RecipeFamily::smooth, is_logarithmic,
                  std::fmin(1, (is_large ? 1.0 / 81 : 1.0 / 27) / options_.effort),
                  get_training_row_count()};
    Candidate candidate = screen(recipe);
    int stalled_rounds = compute_error_ratio(candidate) > 1 && !may_be_smooth() ? 2 : 0;
    while (stalled_rounds < 2 && recipe.budget_fraction < 1 && !is_stopped_) {
      recipe.budget_fraction = recipe.budget_fraction > 0.3 ? 1 : 3 * recipe.budget_fraction;
      Candidate longer = screen(recipe);
      const double ratio = compute_error_ratio(longer);
      const double improvement = ratio / compute_error_ratio(candidate);
      if (improvement < 1) candidate = std::move(longer);
      stalled_rounds = improvement < 0.9 ? 0 : stalled_rounds + 1;
      // Stops if it would lose even after two more such improvements.
      if (compute_error_ratio(candidate) * std::pow(std::fmin(improvement, 1), 2) > 1) break;
    }
    if (is_large ? compute_error_ratio(candidate) < 1 : is_competitive(candidate))
      cross_validate(std::move(candidate), is_large ? 1 : validation_rows_.count());
  }

  // True for a regression whose noise is low, or whose rows may be too few for the tabular recipe.
  bool may_be_smooth() const {
    return !encoder_.get_schema().is_classification() &&
           (table_.rows.count() < 500 || best_->validation.compute_scores().scores[0].model > 0.9);
  }

  void try_logarithmic_tabular() {
    const FitOptions screening_options = RecipeTrainer::limit_to_members(options_, 1);
    if (compute_error_ratio(train_tabular_candidate(table_, encoder_, true, screening_options,
                                                    {fold_indices_, 1})) < 1)
      cross_validate(train_tabular_candidate(table_, encoder_, true, options_, {fold_indices_}), 0);
  }

  const TableData& table_;
  const Encoder& encoder_;
  FitOptions options_;
  std::function<void(double)> report_progress_;
  List<Index> fold_indices_;
  List<List<std::uint32_t>> validation_rows_;  // per fold
  std::optional<Candidate> best_;
  double progress_ = 0;
  bool is_stopped_ = false;
};

}  // namespace ffwd::detail::table

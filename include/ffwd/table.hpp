// From a CSV file to a trained model. Needs the libraries of table_model.hpp. docs/tables.md
// describes what is read, and how it is scored.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ffwd/automl/table/leaks.hpp"
#include "ffwd/automl/table/model_selection.hpp"
#include "ffwd/fit.hpp"
#include "ffwd/table_model.hpp"

namespace ffwd {

/// The permutation importance of an input column.
struct TableImportance {
  /// The column's name.
  std::string column;
  /// The increase of the held-out squared error when the column is shuffled. A constant's is 1.
  double rise;
};

/// A trained model and its scores. Each scored row was predicted by a model that was not trained on
/// it, and `held_out` says how those rows were chosen.
struct TableFit : TableScores {
  /// The final model, which was trained on all the rows.
  TableModel model;
  /// The selected recipe: "constant", "linear", "smooth" or "tabular".
  std::string recipe;
  /// The targets whose logarithms the recipe was fitted to. Predictions are in their own units.
  std::vector<std::string> logarithmic_targets{};
  /// The scored rows, such as "held-out rows" or "held-out levels of the grid".
  std::string held_out{};
  /// The training history of the first member of a tabular ensemble, or empty.
  History history{};
  /// The input columns, in descending order of importance.
  std::vector<TableImportance> importances{};
  /// The column that orders the rows in time, if there is one.
  std::string time_column{};
  /// With `time_column`: the scores of the latest fifth of the rows, by a model of the earlier
  /// ones. Empty for a series, whose `scores` are these.
  std::vector<TableScore> later_scores{};
  /// Describes likely problems, such as target leakage.
  std::vector<std::string> warnings{};
};

/// A table that has been read for training.
class Table {
 public:
  /// Reads the file. Throws an `Error` that names the line if it is malformed or ambiguous.
  Table(const std::filesystem::path& path, const TableOptions& options)
      : table_([&] {
          const detail::FpTrapGuard<double> fp_trap_guard;
          return detail::table::read_table(path, options);
        }()),
        summary_(table_.notes) {
    summary_.append_range(detail::table::format_column_summaries(table_.columns));
  }

  /// The lines of `notes()`, and then `columns()` as lines of text.
  const std::vector<std::string>& summary() const { return summary_; }

  /// The row count, and any warnings about skipped lines and outliers.
  const std::vector<std::string>& notes() const { return table_.notes; }

  /// How each column was read.
  const std::vector<ColumnSummary>& columns() const { return table_.columns; }

  /// Selects a recipe by cross-validation, trains it on all the rows, and scores it.
  TableFit fit(const FitOptions& options = {}) const {
    using namespace detail::table;
    const detail::FpTrapGuard<double> fp_trap_guard;
    options.validate();
    FitOptions silent_options = options;
    silent_options.on_progress = {};
    const detail::List<Index> group_folds =
        table_.group_indices.empty()
            ? detail::List<Index>()
            : assign_group_folds(table_, detail::fitting::fold_count, options.seed);
    std::vector<std::string> warnings;
    const std::span<const Column> targets = choose_targets(silent_options, group_folds, warnings);
    const Encoder encoder(table_, targets);
    Candidate candidate = ModelSelector(table_, encoder, options, group_folds).select_candidate();
    if (candidate.is_constant)
      warnings.emplace_back(
          "the columns predict no better than chance, so the model is a constant");
    warn_of_leaks(targets, warnings);

    const auto validate_on = [&](std::span<const RowSplit> splits) {
      HeldOutPredictions validation(encoder);
      for (const RowSplit& split : splits)
        validation.add_fold(
            RecipeTrainer(encoder, split.training_rows, candidate.recipe.is_logarithmic)
                .train(candidate.recipe, silent_options, get_auxiliary_member_count(options)),
            split.validation_rows);
      return validation.compute_scores();
    };
    const detail::List<RowSplit> grid_splits =
        group_folds.empty() ? make_grid_splits(table_) : detail::List<RowSplit>();
    const std::optional<TimeSplit> time =
        grid_splits.empty() ? make_time_split(table_, targets[0]) : std::nullopt;
    const std::string time_column =
        time ? get_column_title(time->time_column->name, time->time_column->position) : "";
    const bool is_series = time && time->is_series && group_folds.empty();
    TableScores scores = !grid_splits.empty() ? validate_on(grid_splits)
                         : is_series          ? validate_on({&time->split, 1})
                                              : candidate.validation.compute_scores();
    TableModel model = make_model(*std::move(candidate.network), encoder, candidate.recipe, scores);
    TableFit result{std::move(scores), std::move(model), candidate.get_recipe_name()};
    for (const Index i : encoder.get_wide_range_targets()) {
      if (candidate.recipe.is_logarithmic)
        result.logarithmic_targets.push_back(
            encoder.get_schema().targets[static_cast<std::size_t>(i)].get_title());
    }
    result.held_out = !group_folds.empty()   ? "held-out groups of " + table_.group_title
                      : !grid_splits.empty() ? "held-out levels of the grid"
                      : is_series ? "the latest fifth by " + detail::to_printable(time_column) +
                                        ", from the earlier rows"
                                  : "held-out rows";
    result.history = std::move(candidate.history);
    for (std::size_t i = 0; const double rise : candidate.validation.compute_importances())
      result.importances.push_back({encoder.get_schema().inputs[i++].get_title(), rise});
    std::ranges::stable_sort(result.importances, std::greater(), &TableImportance::rise);
    result.time_column = time_column;
    if (time && !is_series) result.later_scores = validate_on({&time->split, 1}).scores;
    result.warnings = std::move(warnings);
    if (options.on_progress) options.on_progress(1);
    return result;
  }

 private:
  using Column = detail::table::Column;

  // The size of a tabular ensemble that only informs a decision or a score.
  Index get_auxiliary_member_count(const FitOptions& options) const {
    return table_.rows.count() < 1000 && options.effort >= 1 ? detail::fitting::fold_count : 1;
  }

  // Integers are classes if a classifier misses a fifth fewer of them than a rounded regression
  // does, or if there are at most five and it misses under a tenth.
  std::span<const Column> choose_targets(const FitOptions& options,
                                         std::span<const Index> fold_indices,
                                         std::vector<std::string>& warnings) const {
    using namespace detail::table;
    if (!table_.target_as_classes) return table_.targets;
    const std::span<const Column> classes(&*table_.target_as_classes, 1);
    const auto compute_scores_for = [&](std::span<const Column> targets) {
      const Encoder encoder(table_, targets);
      const Index member_count = get_auxiliary_member_count(options);
      return train_tabular_candidate(table_, encoder, false,
                                     RecipeTrainer::limit_to_members(options, member_count),
                                     {fold_indices, member_count})
          .validation.compute_scores();
    };
    const TableScores regression = compute_scores_for(table_.targets);
    const double regression_error_rate = compute_mean(regression.actual.cols(), [&](Index k) {
      return std::abs(regression.actual(0, k) - regression.predicted(0, k)) > 0.5 ? 1 : 0;
    });
    const TableScore accuracy = compute_scores_for(classes).scores[0];
    const double error_rate = 1 - accuracy.model;
    const bool are_classes = (error_rate < 0.8 * regression_error_rate ||
                              (classes[0].keys.count() <= 5 && error_rate < 0.1)) &&
                             error_rate < 0.8 * (1 - accuracy.constant);
    warnings.push_back(detail::str_cat(
        {"the target is read as ", are_classes ? "classes" : "a number", ": a classifier misses ",
         std::lround(100 * error_rate), "% of its values, and a rounded regression ",
         std::lround(100 * regression_error_rate), "%; to override that, pass --task ",
         are_classes ? "regress" : "classify"}));
    return are_classes ? classes : table_.targets;
  }

  void warn_of_leaks(std::span<const Column> targets, std::vector<std::string>& warnings) const {
    using namespace detail::table;
    for (const Column& column : table_.inputs) {
      const auto is_determined = [&](const Column& target) {
        return determines_target(column, target, table_.rows);
      };
      if (table_.inputs.count() > 1 && std::ranges::any_of(targets, is_determined))
        warnings.push_back(
            detail::to_printable(get_column_title(column.name, column.position)) +
            " alone determines the target; if new rows will not have it, pass it to --ignore");
    }
  }

  // Stores the schema, the held-out errors and the names of the inputs and outputs in `net`.
  static TableModel make_model(Network<float> net, const detail::table::Encoder& encoder,
                               const detail::table::Recipe& recipe, const TableScores& scores) {
    using namespace detail::table;
    Schema schema = encoder.get_schema();
    const auto append_name = [&](const char* note, const std::string& name) {
      net.notes[note] += detail::to_printable(name, name.size()) + '\n';
    };
    for (const Field& field : schema.inputs) {
      for (const std::string& name : field.get_input_names()) append_name("input_names", name);
    }
    net.class_names = encoder.get_class_names();
    for (const std::string& name : net.class_names) append_name("output_names", "P(" + name + ")");
    for (Index i = 0; !schema.is_classification() && i < scores.actual.rows(); ++i) {
      append_name("output_names", schema.targets[static_cast<std::size_t>(i)].get_number_title());
      const bool is_logarithmic =
          recipe.is_logarithmic && std::ranges::contains(encoder.get_wide_range_targets(), i);
      schema.logarithmic_errors.push_back(is_logarithmic);
      schema.error_bands.push_back(
          is_logarithmic ? compute_error_bands(compute_logarithms(scores.actual, i),
                                               compute_logarithms(scores.predicted, i), 0)
                         : compute_error_bands(scores.actual, scores.predicted, i));
    }
    net.notes[schema_note] = detail::Json(schema).dump();
    return TableModel(std::move(net));
  }

  detail::table::TableData table_;
  std::vector<std::string> summary_;
};

}  // namespace ffwd

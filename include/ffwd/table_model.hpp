// Predicts from a table's rows, with a network that table.hpp has trained. Needs zlib,
// nlohmann/json, fast_float, utf8proc and iconv.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "ffwd/automl/table/csv_output.hpp"
#include "ffwd/automl/table/sample_reader.hpp"
#include "ffwd/automl/table/scores.hpp"
#include "ffwd/automl/table/table_predictor.hpp"
#include "ffwd/data/classes.hpp"
#include "ffwd/data/samples.hpp"

namespace ffwd {

/// A number, or text as a file would have it. An empty cell is a missing value.
struct Cell {
  /// The cell as text.
  std::string text;

  /// A missing value.
  Cell() = default;
  /// Text.
  Cell(const char* value) : text(value) {}
  /// Text.
  Cell(std::string value) : text(std::move(value)) {}
  /// A number.
  Cell(double number) : text(detail::str_cat({number})) {}
  /// An integer.
  Cell(Integer auto number) : text(detail::str_cat({+number})) {}
};

/// The prediction for one row.
struct TablePrediction {
  /// The most probable class. Empty for a regression.
  std::string label;
  /// Each class's probability, or each target's value.
  std::vector<double> values;
  /// Describes the cells that are unlike those of training.
  std::vector<std::string> warnings{};
};

/// The options of `TableModel::predict_file`.
struct PredictOptions {
  /// The columns to copy in front of the predictions.
  std::vector<std::string> keep{};
  /// Adds a prediction interval that covers this fraction of the targets, in (0, 1).
  std::optional<double> interval{};
  /// See `CsvOptions::encoding`.
  std::string encoding{};
  /// See `CsvOptions::separator`.
  std::optional<char> separator{};
  /// See `CsvOptions::skip`.
  Index skip = 0;
  /// See `CsvOptions::missing`. They are added to those of training.
  std::vector<std::string> missing{};
};

/// A network with the description of the columns that it was trained on.
class TableModel {
 public:
  /// Throws an `Error` if `net` was not trained on a table.
  explicit TableModel(Network<float> net)
      : schema_(detail::table::read_schema(net)), predictor_(std::move(net)) {}
  /// The same for a network that was loaded in double precision.
  explicit TableModel(const Network<double>& net)
      : schema_(detail::table::read_schema(net)), predictor_(net) {}
  /// Loads a safetensors file.
  explicit TableModel(const std::filesystem::path& path) : TableModel(load<float>(path)) {}

  /// The network, for `save` and the exports. It includes all preprocessing of numbers.
  const Network<float>& network() const { return predictor_.get_network(); }

  /// The network in double precision, if a float cannot represent its inputs or outputs, as with
  /// Unix times. Predictions then use this one, and so should exports.
  const std::optional<Network<double>>& double_network() const {
    return predictor_.get_double_network();
  }

  /// Predicts for one row, given by column name. A column without a name is "column 3". Cells that
  /// the model does not use are ignored.
  TablePrediction predict(const std::map<std::string, Cell>& row) const {
    using namespace detail::table;
    const detail::FpTrapGuard<double> fp_trap_guard;
    TablePrediction prediction;
    const auto get_value = [&](Index /*sample*/, Index i) {
      const Field& field = schema_.inputs[static_cast<std::size_t>(i)];
      const std::string title = field.get_title();
      auto entry = row.find(title);
      if (entry == row.end() && !field.requires_exact_name)
        entry = std::ranges::find(row, get_name_key(title),
                                  [](const auto& other) { return get_name_key(other.first); });
      if (entry == row.end())
        detail::throw_error(
            {"the row has no ", quote(title), "; if it is not known, give an empty cell"});
      std::string_view text = trim(entry->second.text);
      MissingMarkers(schema_.missing_markers).clear_matching_cells({&text, 1});
      const ParsedCell cell = detail::with_error_context(
          title, [&] { return field.parse_cell(text, DecimalMark::dot); });
      if (!cell.warning.empty())
        prediction.warnings.push_back(title + ": " + quote(text) + " " + cell.warning);
      return cell.value;
    };
    const Matrix<double> outputs =
        predictor_.predict(schema_, encode_samples(schema_, 1, get_value));
    if (schema_.is_classification()) prediction.label = get_label(outputs.data());
    prediction.values.assign(outputs.data(), outputs.data() + outputs.size());
    return prediction;
  }

  /// Writes CSV to `out`: a header, and then each row's prediction and any class probabilities.
  /// Returns warnings, such as of categories that the model does not know.
  std::vector<std::string> predict_file(const std::filesystem::path& path, std::ostream& out,
                                        const PredictOptions& options = {}) const {
    using namespace detail::table;
    const detail::FpTrapGuard<double> fp_trap_guard;
    for (const auto& bands : schema_.error_bands) {
      if (options.interval) check_coverage(bands, *options.interval);
    }
    SampleReader reader(path, schema_,
                        {options.encoding, options.separator, options.skip, options.missing});
    std::vector<Index> kept_positions;
    std::string text;
    for (const std::string& name : options.keep) {
      const Index position = kept_positions.emplace_back(reader.get_file().resolve_column(name));
      append_text_cell(get_column_title(reader.get_file().get_name(position), position), text);
    }
    append_header(options.interval.has_value(), text);

    for (Index count = batch_size; count == batch_size && out; text.clear()) {
      std::vector<std::pair<std::string, bool>> rows;  // the kept cells, and is_extrapolated
      const Matrix<double> outputs = predictor_.predict(
          schema_, reader.read_samples(batch_size, [&](const Row& row, bool is_extrapolated) {
            std::string& kept_cells = rows.emplace_back("", is_extrapolated).first;
            for (const Index position : kept_positions)
              append_text_cell(row.cells[position], kept_cells);
          }));
      count = outputs.cols();
      for (Index i = 0; const auto& [kept_cells, is_extrapolated] : rows)
        append_prediction(&outputs(0, i++), options.interval, is_extrapolated, text += kept_cells);
      out << text;
    }
    return reader.get_warnings();
  }

  /// Scores the model on a file that has the targets, and also returns warnings. A row whose target
  /// is missing, or is a class that the model lacks, is left out.
  std::pair<TableScores, std::vector<std::string>> score_file(const std::filesystem::path& path,
                                                              const CsvOptions& options) const {
    using namespace detail::table;
    const detail::FpTrapGuard<double> fp_trap_guard;
    SampleReader reader(path, schema_, options);
    const std::vector<Field> fields = get_target_fields();
    std::vector<Index> positions;
    for (const Field& field : fields) positions.push_back(reader.find_position(field, true));
    std::vector<double> targets;
    std::vector<double> predicted;
    Index skipped_count = 0;
    for (Index count = batch_size; count == batch_size;) {
      std::vector<bool> has_targets;
      const Matrix<double> outputs =
          predictor_.predict(schema_, reader.read_samples(batch_size, [&](const Row& row, bool) {
            std::vector<double> values(fields.size());
            for (std::size_t i = 0; i < values.size(); ++i)
              values[i] = reader.parse_cell(fields[i], row, positions[i]).value;
            has_targets.push_back(!std::ranges::contains(values, missing_value) &&
                                  !(schema_.is_classification() && values[0] == unknown_category));
            if (has_targets.back()) targets.append_range(values);
          }));
      count = outputs.cols();
      for (Index i = 0; i < count; ++i) {
        if (has_targets[static_cast<std::size_t>(i)])
          predicted.insert(predicted.end(), &outputs(0, i), &outputs(0, i) + outputs.rows());
        else
          ++skipped_count;
      }
    }
    if (targets.empty())
      reader.get_file().throw_error({"no row has a target that the model knows"});
    std::vector<std::string> warnings = reader.get_warnings();
    if (skipped_count > 0)
      warnings.push_back(detail::str_cat(
          {skipped_count,
           " rows are left out, as their target is missing or unknown to the model"}));
    return {compute_scores(schema_, samples(targets, fields.size()),
                           samples(predicted, network().output_size())),
            warnings};
  }

  /// The same with no option but `CsvOptions::encoding`.
  std::pair<TableScores, std::vector<std::string>> score_file(
      const std::filesystem::path& path, const std::string& encoding = "") const {
    return score_file(path, CsvOptions{encoding});
  }

 private:
  static constexpr Index batch_size = 2048;

  const std::string& get_label(const double* outputs) const {
    return network().class_names[static_cast<std::size_t>(
        detail::get_class<double>({outputs, 0}, network().output_size()))];
  }

  // The targets' fields, which warn of neither a missing value nor one outside the range.
  std::vector<detail::table::Field> get_target_fields() const {
    using namespace detail::table;
    std::vector<Field> fields = schema_.targets;
    for (Field& field : fields) {
      field.range = {};
      field.has_missing_flag = true;
      // Version 1 stored only the class names.
      for (Index i = 0; const std::string& name : network().class_names) {
        const std::optional<double> number = parse_plain_number(name);
        if (field.version == 1)
          field.category_indices[number ? get_number_key(*number)
                                        : get_legacy_category_key(name, 1)] = i++;
      }
    }
    return fields;
  }

  void append_header(bool has_intervals, std::string& text) const {
    using detail::table::append_text_cell;
    for (const detail::table::Field& target : schema_.targets) {
      append_text_cell("predicted " + target.get_number_title(), text);
      if (!has_intervals) continue;
      append_text_cell("low " + target.get_title(), text);
      append_text_cell("high " + target.get_title(), text);
    }
    for (const std::string& name : network().class_names) append_text_cell("P(" + name + ")", text);
    text.back() = '\n';
  }

  void append_prediction(const double* outputs, std::optional<double> coverage,
                         bool is_extrapolated, std::string& text) const {
    using namespace detail::table;
    if (schema_.is_classification()) append_text_cell(get_label(outputs), text);
    for (std::size_t i = 0; i < static_cast<std::size_t>(network().output_size()); ++i) {
      const Field& target = schema_.targets[schema_.is_classification() ? 0 : i];
      const auto append_number = [&](double value) {
        if (double_network() || target.origin != 0) return append_number_cell(value, text);
        append_number_cell(static_cast<float>(value), text);
      };
      append_number(outputs[i]);
      if (!coverage) continue;
      // Models before version 3 give an interval for every row, as they always did.
      if (is_extrapolated && target.version >= 3) {
        text += ",,";
        continue;
      }
      const bool is_logarithmic = schema_.logarithmic_errors[i];
      const Range interval = compute_interval(schema_.error_bands[i],
                                              is_logarithmic ? std::log(outputs[i]) : outputs[i],
                                              *coverage, is_logarithmic ? Range{} : target.range);
      for (const double end : {interval.low, interval.high})
        append_number(is_logarithmic ? std::exp(end) : end);
    }
    text.back() = '\n';
  }

  detail::table::Schema schema_;
  detail::table::TablePredictor predictor_;
};

}  // namespace ffwd

// Reads the rows of a file as samples for a model that was trained on another.
#pragma once

#include <map>

#include "ffwd/automl/table/prediction_rows.hpp"
#include "ffwd/automl/table/schema.hpp"

namespace ffwd::detail::table {

class SampleReader {
 public:
  SampleReader(const std::filesystem::path& path, const Schema& schema, CsvOptions options)
      : file_(path, add_stored_markers(std::move(options), schema), get_input_names(schema),
              schema.dialect),
        schema_(schema),
        rows_(file_) {
    for (const Field& field : schema.inputs) positions_.push_back(find_position(field, false));
  }

  const CsvFile& get_file() const { return file_; }

  // Returns the next `max_count` samples, or fewer at the end of the file. Calls
  // on_row(row, is_extrapolated) for each.
  SparseMatrix<double> read_samples(Index max_count,
                                    const FunctionRef<void(const Row&, bool)>& on_row) {
    List<double> values;
    Index count = 0;
    for (const Row* row = nullptr; count < max_count && (row = rows_.read_row()) != nullptr;
         ++count) {
      bool is_extrapolated = false;
      for (Index i = 0; const Field& field : schema_.inputs) {
        const ParsedCell cell = parse_cell(field, *row, positions_[i++]);
        values.push_back(cell.value);
        is_extrapolated |= cell.is_extrapolated;
      }
      on_row(*row, is_extrapolated);
    }
    return encode_samples(schema_, count, [&](Index sample, Index i) {
      return values[sample * positions_.count() + i];
    });
  }

  // Records the cell's warning, unless the whole row is empty.
  ParsedCell parse_cell(const Field& field, const Row& row, Index position) {
    try {
      ParsedCell cell = field.parse_cell(row.cells[position], file_.get_layout().decimal_mark);
      if (cell.warning.empty() || row.get_used_width() == 0) return cell;
      WarningRecord& record = warnings_[{position, cell.warning}];
      if (record.count++ == 0) record.first_cell = quote(row.cells[position]);
      if (record.count <= max_listed_lines)
        record.lines += str_cat({record.count == 1 ? "" : ", ", row.line});
      return cell;
    } catch (const Error& error) {
      file_.throw_cell_error(row.line, position, error.what());
    }
  }

  // Finds a column by name. If either file has none, uses the position in the training file, with
  // or without the targets.
  Index find_position(const Field& field, bool is_target) const {
    if (file_.has_header() && !field.name.empty()) {
      const List<Index> matches = file_.find_columns(field.name, field.requires_exact_name);
      if (matches.count() != 1)
        file_.throw_error({matches.empty() ? "it has no column " : "several columns are named ",
                           quote(field.name),
                           is_target ? ", which is the target" : ", which the model needs"});
      return matches[0];
    }
    const Index width = file_.get_layout().width;
    const Index training_width = schema_.dialect.column_count;
    if (width == training_width) return field.position;
    if (is_target || width != training_width - std::ssize(schema_.targets))
      file_.throw_error({"there is no name to find ", quote(field.get_title()),
                         " by, and the file has ", width, " columns where the training file had ",
                         training_width});
    const Index position =
        field.position - std::ranges::count_if(schema_.targets, [&](const Field& target) {
          return target.position < field.position;
        });
    if (position < 0 || position >= width) throw_error({"the model's columns are malformed"});
    return position;
  }

  std::vector<std::string> get_warnings() const {
    std::vector<std::string> warnings;
    for (const auto& [key, record] : warnings_)
      warnings.push_back(str_cat({record.count == 1 ? "line " : "lines ", record.lines,
                                  record.count > max_listed_lines
                                      ? str_cat({" and ", record.count - max_listed_lines, " more"})
                                      : "",
                                  ", ", file_.get_title(key.first), ": ",
                                  record.count == 1 ? "" : "a cell such as ", record.first_cell,
                                  " ", key.second}));
    warnings.append_range(file_.get_warnings());
    return warnings;
  }

 private:
  static constexpr Index max_listed_lines = 10;

  struct WarningRecord {
    Index count = 0;
    std::string first_cell;
    std::string lines;
  };

  static CsvOptions add_stored_markers(CsvOptions options, const Schema& schema) {
    options.missing.append_range(schema.missing_markers);
    return options;
  }

  static std::vector<std::string> get_input_names(const Schema& schema) {
    std::vector<std::string> names;
    for (const Field& field : schema.inputs) names.push_back(field.name);
    return names;
  }

  CsvFile file_;
  const Schema& schema_;
  PredictionRows rows_;
  List<Index> positions_;
  std::map<std::pair<Index, std::string>, WarningRecord> warnings_;  // by position and message
};

}  // namespace ffwd::detail::table

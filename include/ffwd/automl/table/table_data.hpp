// Reads a whole table for training.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "ffwd/automl/table/outliers.hpp"
#include "ffwd/automl/table/summary.hpp"
#include "ffwd/automl/table/type_inference.hpp"

namespace ffwd::detail::table {

inline constexpr Index max_cell_count = 1'000'000'000;
inline constexpr Index min_row_count = 10;

using RowSpan = std::span<const std::uint32_t>;

struct TableData {
  List<Column> inputs;
  List<Column> targets;
  std::optional<Column> target_as_classes;  // for integers that may be classes
  List<std::uint32_t> rows;                 // the rows that have all their targets
  List<Index> group_indices;                // one per row, with TableOptions::group
  std::string group_title;
  TrainingDialect dialect;
  std::vector<std::string> missing_markers;
  List<ColumnSummary> columns;     // by position
  std::vector<std::string> notes;  // the row count, and then any warnings
};

class TableReader {
 public:
  TableReader(const std::filesystem::path& path, const TableOptions& options)
      : options_(options),
        file_(path, {options.encoding, options.separator, options.skip, options.missing},
              options.targets),
        overrides_(static_cast<std::size_t>(file_.get_layout().width)) {}

  TableData read_table() && {
    const Layout& layout = file_.get_layout();
    if (layout.width == 1)
      file_.throw_error(
          {"it has one column; expected cells separated by commas, semicolons, tabs, bars or "
           "spaces, or pass --separator"});
    table_.dialect = {layout.width, layout.decimal_mark == DecimalMark::comma,
                      layout.is_mark_detected ? layout.separator : no_separator,
                      layout.has_unit_row};
    table_.missing_markers = options_.missing;
    assign_roles();
    read_rows();
    table_.notes = file_.get_warnings();
    for (Index i = 0; i < raw_columns_.count(); ++i) {
      i < std::ssize(options_.targets) ? add_target(raw_columns_[i]) : add_input(raw_columns_[i]);
      raw_columns_[i].discard();
    }
    if (table_.inputs.empty()) file_.throw_error({"no column is left to learn from"});

    for (Index row = 0; row < lines_.count(); ++row) {
      const auto is_missing = [&](const Column& target) {
        return target.values[row] == missing_value;
      };
      if (std::ranges::none_of(table_.targets, is_missing))
        table_.rows.push_back(static_cast<std::uint32_t>(row));
    }
    if (table_.rows.count() < min_row_count)
      file_.throw_error(
          {table_.rows.count(), " rows have a target; expected at least ", min_row_count});
    const Index dropped_count = lines_.count() - table_.rows.count();
    table_.notes.insert(
        table_.notes.begin(),
        str_cat({lines_.count(), " rows",
                 dropped_count > 0 ? str_cat({", of which ", dropped_count,
                                              " are left out, as their target is missing"})
                                   : "",
                 file_.has_header() ? "" : ", with no header"}));
    return std::move(table_);
  }

 private:
  using Type = ColumnTypeOverride::Type;

  void assign_roles() {
    for (Index i = 0; i < overrides_.count(); ++i)
      table_.columns.push_back({file_.get_title(i), "input"});
    const auto assign_role = [&](const std::string& name, std::string_view role) {
      const Index position = file_.resolve_column(name);
      const std::string old_role = std::exchange(table_.columns[position].role, role);
      if (old_role != "input" && (old_role != role || role == "target"))
        throw_error({"the column ", quote(name), " is given two roles, ", old_role, " and ", role});
      return position;
    };
    for (const std::string& name : options_.ignore) assign_role(name, "ignored");
    for (const std::string& name : options_.targets)
      raw_columns_.emplace_back(file_, assign_role(name, "target"));
    if (!options_.group.empty()) {
      group_position_ = assign_role(options_.group, "group");
      table_.group_title = file_.get_title(*group_position_);
    }
    for (const std::string& name : options_.categories) add_override(name, Type::categories, {});
    for (const std::string& name : options_.numbers)
      add_override(name, Type::numbers, std::array{hour_minute_clock, minute_second_clock});
    for (const std::string& name : options_.dates) add_override(name, Type::dates, date_orders);
    if (file_.get_layout().has_row_names && table_.columns[0].role == "input" &&
        overrides_[0].type == Type::none)
      table_.columns[0] = {file_.get_title(0), "left out", "as row names"};
    for (Index i = 0; i < overrides_.count(); ++i) {
      if (table_.columns[i].role == "input") raw_columns_.emplace_back(file_, i);
    }
  }

  // `name` may end in a colon and one of `formats`.
  void add_override(std::string_view name, Type type, std::span<const std::string_view> formats) {
    ColumnTypeOverride requested{type};
    for (const std::string_view format : formats) {
      if (to_lowercase(name).ends_with(str_cat({":", format}))) requested.format = format;
    }
    if (!requested.format.empty()) name.remove_suffix(requested.format.size() + 1);
    const Index position = file_.resolve_column(name);
    const std::string& role = table_.columns[position].role;
    if (role != "input" &&
        (role != "target" || type != Type::numbers || options_.task == Task::Classify))
      throw_error({"the column ", quote(name), " has the role '", role,
                   "', so it cannot be given this type; for a target, use --task"});
    if (std::exchange(overrides_[position], requested).type != Type::none)
      throw_error({"the column ", quote(name), " is given two types"});
  }

  void read_rows() {
    std::unordered_map<std::string, Index> group_indices;
    while (const Row* const row = file_.read_row()) {
      if (row->get_used_width() == 0) continue;
      if (lines_.count() * raw_columns_.count() > max_cell_count)
        file_.throw_error({"it has more than the limit of ", max_cell_count, " cells"});
      lines_.push_back(row->line);
      for (RawColumn& raw : raw_columns_) add_cell(*row, raw);
      if (group_position_)
        table_.group_indices.push_back(
            group_indices.emplace(row->cells[*group_position_], std::ssize(group_indices))
                .first->second);
    }
    if (lines_.count() < min_row_count)
      file_.throw_error(
          {"it has ", lines_.count(), " rows of data; expected at least ", min_row_count});
    if (group_position_)
      table_.columns[*group_position_].description =
          str_cat({group_indices.size(), " distinct values"});
  }

  void add_input(const RawColumn& raw) {
    const ColumnTypeOverride& requested = overrides_[raw.get_position()];
    const bool is_inferred = requested.type == Type::none;
    std::optional<Column> column =
        is_inferred ? infer_input_column(raw) : parse_column_as(raw, requested, file_);
    const bool is_only_input = raw_columns_.size() == options_.targets.size() + 1;
    const char* const reason =
        !column ? "as text whose cells are mostly distinct"
        : std::ranges::count(column->values, column->values[0]) == column->values.count()
            ? "as a constant"
        : is_inferred && !is_only_input && is_identifier(*column, file_.has_header())
            ? "as distinct integers with the name of an identifier; to use them, pass --numbers"
            : nullptr;
    if (reason != nullptr) {
      table_.columns[raw.get_position()] = {raw.get_title(), "left out", reason};
      return;
    }
    if (!column->name.empty() && file_.find_columns(column->name).count() > 1)
      file_.throw_error({"several columns are named ", quote(column->name), "; rename them"});
    summarize(*column, false);
    if (const std::string message = describe_outlier(*column, lines_, raw.get_title());
        !message.empty())
      table_.notes.push_back(message);
    table_.inputs.push_back(*std::move(column));
  }

  void add_target(const RawColumn& raw) {
    const ColumnTypeOverride& requested = overrides_[raw.get_position()];
    const bool is_only_target = options_.targets.size() == 1;
    const bool is_inferred = requested.type == Type::none;
    const Column& column = table_.targets.emplace_back(
        is_inferred ? infer_target_column(raw, options_.task, is_only_target, file_)
                    : parse_column_as(raw, requested, file_));
    const Index distinct_count = column.count_distinct_values();
    if (distinct_count < 2)
      file_.throw_error(
          {"the target, ", raw.get_title(), ", has only one value, so there is nothing to learn"});
    summarize(column, true);
    if (column.is_categorical()) return;
    if (ends_in_total(column.values))
      raw.throw_error(lines_.back(),
                      "the target is the sum of its other rows; remove that row of totals");
    if (const std::string message = describe_outlier(column, lines_, raw.get_title());
        !message.empty() && !options_.keep_outliers)
      file_.throw_error({message, ", and otherwise --keep-outliers"});
    if (is_inferred && options_.task == Task::Auto && is_only_target &&
        raw.get_text_token_count() == 0 && raw.has_all_tokens() && column.has_only_integers() &&
        distinct_count <= min_index(100, raw.get_number_count() / 4))
      table_.target_as_classes = parse_categorical_column(raw, true);
  }

  void summarize(const Column& column, bool is_target) {
    ColumnSummary& summary = table_.columns[column.position];
    summary.missing_count = column.count_missing_values();
    summary.description =
        summary.missing_count == lines_.count() ? "" : describe_values(column, is_target);
    if (!column.warning.empty()) table_.notes.push_back(summary.name + ": " + column.warning);
    const Range range = compute_range(column.values);
    if (range.high > range.low && range.high - range.low < 1e-60)
      file_.throw_error({summary.name, " spans ", range.high - range.low,
                         "; expected at least 1e-60, so use a smaller unit"});
  }

  const TableOptions& options_;
  CsvFile file_;
  List<ColumnTypeOverride> overrides_;  // by position
  List<RawColumn> raw_columns_;         // the targets, and then the inputs
  std::optional<Index> group_position_;
  List<Index> lines_;  // of each row
  TableData table_;
};

inline TableData read_table(const std::filesystem::path& path, const TableOptions& options) {
  if (options.targets.empty()) throw_error({"targets is empty; expected at least one column"});
  return TableReader(path, options).read_table();
}

}  // namespace ffwd::detail::table

// Decides whether a column holds dates, numbers or categories, or is left out.
#pragma once

#include <string>

#include "ffwd/automl/table/categorical_column.hpp"
#include "ffwd/automl/table/date_column.hpp"
#include "ffwd/automl/table/numeric_column.hpp"

namespace ffwd::detail::table {

inline constexpr Index max_class_count = 1000;

// A type that the user specified for a column.
struct ColumnTypeOverride {
  enum class Type { none, categories, numbers, dates } type = Type::none;
  std::string format{};  // a date order or a clock unit
};

// Discards `raw` once it has so many distinct texts that it can only be free text.
inline void add_cell(const Row& row, RawColumn& raw) {
  const bool was_within_limit = raw.get_text_token_count() <= max_token_count;
  raw.add_cell(row);
  if (was_within_limit && raw.get_text_token_count() > max_token_count && !has_mostly_dates(raw) &&
      !QuantityColumn(raw).has_mostly_quantities())
    raw.discard();
}

// True for distinct integers under a name that denotes an identifier: id, customer_id, OrderID or
// index, or the blank or generated name of a data frame's index. Neither property suffices alone.
inline bool is_identifier(const Column& column, bool has_header) {
  const std::string name = to_lowercase(column.name);
  const bool is_camel_case_id = column.name.size() > 3 && column.name.end()[-3] >= 'a' &&
                                (column.name.ends_with("ID") || column.name.ends_with("Id"));
  const bool has_identifier_name = is_camel_case_id || name.ends_with("_id") ||
                                   name.ends_with(" id") ||
                                   matches_any(name, {"id", "index", "row", "unnamed: 0"}) ||
                                   (has_header && name.empty() && column.position == 0);
  return has_identifier_name && column.has_only_integers() &&
         column.count_distinct_values() == column.values.count();
}

// Returns nullopt for text in which most cells occur only once.
inline std::optional<Column> infer_input_column(const RawColumn& raw) {
  if (raw.is_discarded()) return std::nullopt;
  if (std::optional<Column> dates = parse_date_column(raw, false)) return dates;
  if (std::optional<Column> quantities = QuantityColumn(raw).parse(false)) return quantities;
  if (has_only_numbers(raw)) return parse_number_column(raw);
  if (!raw.has_all_tokens()) return std::nullopt;
  Column column = parse_categorical_column(raw, false);
  const Index singleton_count = std::ranges::count(column.count_categories(), 1);
  if (column.keys.count() > 5 &&
      2 * singleton_count > raw.get_number_count() + raw.get_text_count())
    return std::nullopt;
  return column;
}

inline Column parse_column_as(const RawColumn& raw, const ColumnTypeOverride& requested,
                              const CsvFile& file) {
  using enum ColumnTypeOverride::Type;
  if (requested.type == categories ? !raw.has_all_tokens() : raw.is_discarded())
    file.throw_error(
        {raw.get_title(), " has more than the limit of ", max_token_count, " distinct cells"});
  if (requested.type == categories) return parse_categorical_column(raw, false);
  std::optional<Column> column = requested.type == dates
                                     ? parse_date_column(raw, true, requested.format)
                                     : QuantityColumn(raw).parse(true, requested.format);
  if (!column) column = parse_number_column(raw);
  column->notation.accepts_text = requested.type == numbers;
  if (column->count_missing_values() == column->values.count())
    file.throw_error({raw.get_title(), " has no ", requested.type == dates ? "dates" : "numbers"});
  return *std::move(column);
}

// `is_only_target` is false if there are several, which must then be numeric.
inline Column infer_target_column(const RawColumn& raw, Task task, bool is_only_target,
                                  const CsvFile& file) {
  const auto throw_target_error = [&](std::initializer_list<FormatArg> cause) {
    file.throw_error({"the target, ", raw.get_title(), ", ", str_cat(cause)});
  };
  if (!raw.is_discarded() && raw.get_number_count() + raw.get_text_count() == 0)
    throw_target_error({"is empty"});
  if (task != Task::Classify && has_mostly_dates(raw))
    throw_target_error({"holds dates; predict a number of days instead"});
  if (task == Task::Regress || (task == Task::Auto && raw.get_tokens().count() > 12)) {
    const QuantityColumn quantities(raw);
    std::optional<Column> column = quantities.parse(false);
    if (column && column->notation.unit == two_field_clock) quantities.throw_ambiguous_clock();
    if (column) return *std::move(column);
  }
  if (task != Task::Classify && has_only_numbers(raw)) {
    Column column = parse_number_column(raw);
    if (task == Task::Regress || !is_only_target || column.count_distinct_values() != 2)
      return column;
  }
  if (task == Task::Regress || !is_only_target)
    throw_target_error({task == Task::Classify
                            ? "is one of several, which can only be regressed"
                            : "holds text, which cannot be regressed; classify it on its own"});
  std::optional<Column> classes;
  if (raw.has_all_tokens()) classes = parse_categorical_column(raw, true);
  if (!classes || classes->keys.count() > max_class_count)
    throw_target_error({"has more than the limit of ", max_class_count, " classes"});
  return *std::move(classes);
}

}  // namespace ffwd::detail::table

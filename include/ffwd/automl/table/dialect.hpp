// Infers a file's separator and decimal mark from its first rows.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "ffwd/automl/table/numbers.hpp"

namespace ffwd::detail::table {

// What a model records about the file that it was trained on.
struct TrainingDialect {
  Index column_count = 0;  // 0 if the file to read is the training file
  bool has_decimal_commas = false;
  char separator = no_separator;  // set only if the numbers determined the decimal mark
  bool has_unit_row = false;
};

// The start of a file, and what is known about it in advance.
struct FilePrefix {
  std::string_view text;
  bool is_whole_file;
  Index first_line;
  const MissingMarkers& missing_markers;
  const std::vector<std::string>& expected_names;  // the targets, or a model's inputs
  TrainingDialect training;

  bool is_for_prediction() const { return training.column_count > 0; }
};

// The first 2,000 nonempty rows, as one separator splits them.
struct RowSample {
  RowSplitter splitter;
  List<Row> rows;
  List<std::string_view> leading_comments;
  Index width = 1;            // the most frequent cell count
  Index width_frequency = 0;  // the number of rows that have it
  std::string error;          // It may be due only to a wrong separator.

  RowSample(FilePrefix prefix, char separator) : splitter(separator, prefix.first_line) {
    std::map<Index, Index> frequencies;
    try {
      for (Row row;
           rows.count() < 2000 && splitter.split_row(prefix.text, prefix.is_whole_file, row);) {
        if (row.is_comment && rows.empty()) leading_comments.push_back(row.cells[0]);
        prefix.missing_markers.clear_matching_cells(row.cells);
        if (row.is_comment || row.get_used_width() == 0) continue;
        rows.push_back(row);
        if (++frequencies[row.cells.count()] < width_frequency) continue;
        width = row.cells.count();
        width_frequency = frequencies[width];
      }
    } catch (const Error& exception) {
      error = exception.what();
    }
  }

  // The largest number of numeric cells in one of a few rows from the middle.
  Index count_numeric_cells() const {
    Index count = 0;
    for (Index i = rows.count() / 2; i < min_index(rows.count(), rows.count() / 2 + 10); ++i)
      count = max_index(count, std::ranges::count_if(rows[i].cells, is_number));
    return count;
  }
};

inline char infer_separator(const FilePrefix& prefix) {
  // A model of one input may get a file of one column, whose commas are then decimal marks.
  const bool may_be_one_column = prefix.is_for_prediction() && prefix.expected_names.size() == 1;
  if (may_be_one_column) {
    const RowSample lines(prefix, no_separator);
    const auto is_header = [&](const Row& row) {
      return to_lowercase(row.cells[0]) == to_lowercase(prefix.expected_names[0]);
    };
    if (std::ranges::any_of(lines.rows, is_header) ||
        (prefix.training.has_decimal_commas &&
         std::ranges::all_of(lines.rows, [](const Row& row) { return is_number(row.cells[0]); })))
      return no_separator;
  }
  char best_separator = no_separator;
  Index best_frequency = 0;
  Index best_numeric_count = 0;
  // The comma loses a tie with the semicolon, since decimal commas also recur in every row.
  for (const char separator : {'\t', ';', ',', '|', whitespace_separator}) {
    const RowSample sample(prefix, separator);
    const Index numeric_count = sample.count_numeric_cells();
    // Cells often contain spaces, so those separate only if that yields more numbers.
    const bool is_all_numeric = numeric_count == sample.width;
    const bool is_better =
        separator != whitespace_separator
            ? sample.width_frequency > best_frequency
            : sample.width_frequency + (is_all_numeric ? 1 : 0) > best_frequency &&
                  (is_all_numeric || !may_be_one_column || sample.rows.count() == 0 ||
                   std::ranges::contains(sample.rows[0].cells, prefix.expected_names[0])) &&
                  (best_separator == no_separator || numeric_count > best_numeric_count);
    if (sample.width == 1 || !is_better) continue;
    best_separator = separator;
    best_frequency = sample.width_frequency;
    best_numeric_count = numeric_count;
  }
  return best_separator;
}

// The decimal mark that the numbers in `rows` determine, if they do.
inline DecimalMark detect_decimal_mark(std::span<const Row> rows) {
  Index dot_count = 0;
  Index comma_count = 0;
  Index price_count = 0;
  for (const Row& row : rows) {
    for (const std::string_view cell : row.cells) {
      if (cell.find_first_of(".,") == cell.npos) continue;
      const std::optional<double> with_dot = parse_formatted_number(cell, '.');
      const std::optional<double> with_comma = parse_formatted_number(cell, ',');
      if (with_dot.has_value() != with_comma.has_value()) ++(with_dot ? dot_count : comma_count);
      // $76,000 is not a price with three decimals, whereas $1.250 may be.
      if (with_dot && with_comma && starts_with_currency_sign(cell) &&
          std::abs(*with_dot) > std::abs(*with_comma))
        ++price_count;
    }
  }
  if (comma_count == 0) dot_count += price_count;
  if (dot_count > 20 * comma_count) return DecimalMark::dot;
  return comma_count > 20 * dot_count ? DecimalMark::comma : DecimalMark::unknown;
}

// The decimal mark to assume where detect_decimal_mark() finds none.
inline DecimalMark get_default_decimal_mark(std::span<const Row> rows, char separator,
                                            const TrainingDialect& training) {
  if (training.separator != no_separator &&
      (separator == training.separator || separator == no_separator))
    return training.has_decimal_commas ? DecimalMark::comma : DecimalMark::dot;
  const auto has_number_with_comma = [](const Row& row) {
    return std::ranges::any_of(row.cells,
                               [](auto cell) { return cell.contains(',') && is_number(cell); });
  };
  const bool may_have_decimal_commas = separator == ';' ||
                                       (training.has_decimal_commas && separator != ',') ||
                                       std::ranges::any_of(rows, has_number_with_comma);
  return may_have_decimal_commas ? DecimalMark::unknown : DecimalMark::dot;
}

}  // namespace ffwd::detail::table

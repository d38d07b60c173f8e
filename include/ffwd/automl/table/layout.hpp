// Finds a file's header and its first row of data.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "ffwd/automl/table/dialect.hpp"

namespace ffwd::detail::table {

struct Layout {
  char separator = no_separator;
  DecimalMark decimal_mark = DecimalMark::dot;
  bool is_mark_detected = false;  // whether the numbers determined decimal_mark
  Index width = 0;
  Index first_data_line = 0;
  List<std::string> header{};  // empty if there is none
  bool has_row_names = false;  // a first column for which the header has no cell, as R writes it
  bool has_unit_row = false;
  std::vector<bool> numeric_columns{};
  std::vector<std::string> warnings{};  // about skipped lines that may have been data
};

// The cell types of each column, by which a header or a title differs from the data.
class ColumnProfiles {
 public:
  ColumnProfiles(std::span<const Row> rows, Index width)
      : number_counts_(static_cast<std::size_t>(width)), texts_(number_counts_.size()) {
    for (const Row& row : rows) {
      if (row.cells.count() != width) continue;
      for (Index i = 0; i < width; ++i) {
        if (is_number(row.cells[i]))
          ++number_counts_[i];
        else if (!is_missing_number(row.cells[i]))
          texts_[i].insert(row.cells[i]);
      }
      used_width_ = max_index(used_width_, row.get_used_width());
    }
  }

  Index get_used_width() const { return used_width_; }

  // Allows for a header and a row of units above a single number.
  bool is_numeric(Index i) const {
    return number_counts_[i] > 0 && max_index(2, number_counts_[i]) >= std::ssize(texts_[i]);
  }

  // True if cell `i` of `row` is text that occurs nowhere else in its column.
  bool is_unique_text(const Row& row, Index i) const {
    return i < texts_.count() && texts_[i].count(row.cells[i]) <= 1 && is_text(row.cells[i]);
  }

  bool is_header(const Row& row) const {
    Index label_count = 0;  // text in a numeric column
    Index number_count = 0;
    Index unique_count = 0;
    Index successor_count = 0;  // numbers that are their left neighbour plus 1, as in Letter,1,2,3
    for (Index i = 0; i < min_index(row.cells.count(), texts_.count()); ++i) {
      unique_count += is_unique_text(row, i) ? 1 : 0;
      label_count += is_numeric(i) && is_unique_text(row, i) ? 1 : 0;
      number_count += is_number(row.cells[i]) ? 1 : 0;
      const std::optional<double> value = parse_plain_number(row.cells[i]);
      successor_count +=
          i > 0 && value && parse_plain_number(row.cells[i - 1]) == *value - 1 ? 1 : 0;
    }
    const Index nonempty_count = row.count_nonempty_cells();
    const bool is_numbered = successor_count + 1 == number_count &&
                             number_count + unique_count == nonempty_count &&
                             number_count >= (unique_count > 0 ? 3 : 4);
    return is_numbered || label_count > number_count || unique_count == nonempty_count;
  }

  // Returns the number of units in the numeric columns, or 0 if a cell of `row` looks like data.
  Index count_units(const Row& row) const {
    Index unit_count = 0;
    Index doubtful_count = 0;  // cells that could be data too
    for (Index i = 0; i < min_index(row.cells.count(), texts_.count()); ++i) {
      const std::string_view cell = row.cells[i];
      if (cell == "1" || (!is_numeric(i) && texts_[i].count(cell) > 1))
        ++doubtful_count;
      else if (is_unique_text(row, i) &&
               (cell.find_first_of(decimal_digits) != 0 || cell.starts_with("1/")))
        unit_count += is_numeric(i) ? 1 : 0;
      else if (!is_missing_number(cell))
        return 0;
    }
    return unit_count > doubtful_count ? unit_count : 0;
  }

 private:
  List<Index> number_counts_;
  List<std::multiset<std::string_view>> texts_;
  Index used_width_ = 0;
};

class LayoutFinder {
 public:
  LayoutFinder(const FilePrefix& prefix, char separator)
      : prefix_(prefix),
        sample_(prefix, separator),
        rows_(sample_.rows),
        profiles_(rows_, sample_.width),
        layout_{.separator = separator, .width = sample_.width} {
    if (rows_.empty()) throw_error({sample_.error.empty() ? "it has no rows" : sample_.error});
    for (const std::string& name : prefix.expected_names)
      expected_names_.insert(to_lowercase(name));
  }

  Layout find_layout() && {
    while (is_title(next_)) ++next_;
    // Without a title or a header, any empty rows at the top are data too.
    layout_.first_data_line =
        next_ == 0 && sample_.leading_comments.empty() ? prefix_.first_line : rows_[next_].line;
    find_header();
    if (!layout_.header.empty())
      skip_unit_rows();
    else if (next_ > 0)
      add_warning(rows_[next_ - 1], "a title");

    const std::span<const Row> data(rows_.begin() + next_, rows_.end());
    layout_.decimal_mark = detect_decimal_mark(data);
    layout_.is_mark_detected = layout_.decimal_mark != DecimalMark::unknown;
    if (!layout_.is_mark_detected)
      layout_.decimal_mark = get_default_decimal_mark(data, layout_.separator, prefix_.training);
    // An empty last column is a trailing separator, unless training had that many columns.
    if (!layout_.header.empty())
      layout_.width = layout_.header.count();
    else if (layout_.width != prefix_.training.column_count)
      layout_.width = profiles_.get_used_width();
    for (Index i = 0; i < layout_.width; ++i)
      layout_.numeric_columns.push_back(i < sample_.width && profiles_.is_numeric(i));
    return std::move(layout_);
  }

 private:
  bool is_expected_name(std::string_view cell) const {
    return !cell.empty() && (expected_names_.contains(to_lowercase(cell)) ||
                             expected_names_.contains(to_lowercase(strip_comment_mark(cell))));
  }

  // Names that are numbers count only if all of them are present.
  bool has_expected_name(const Row& row) const {
    std::set<std::string> found;
    for (const std::string_view cell : row.cells) {
      if (is_expected_name(cell)) found.insert(to_lowercase(cell));
    }
    return !std::ranges::all_of(found, is_number) ||
           (prefix_.is_for_prediction() && found.size() > 1 && found == expected_names_);
  }

  // True if row `index` is one cell short, and the first cells below it are distinct, and are
  // quoted, text or the row numbers.
  bool precedes_row_names(Index index) const {
    if (rows_[index].cells.count() + 1 != profiles_.get_used_width() ||
        index + 1 == rows_.count() || has_expected_name(rows_[index + 1]) ||
        !profiles_.is_header(rows_[index]))
      return false;
    std::set<std::string_view> names;
    for (Index i = index + 1; i < rows_.count(); ++i) {
      const std::string_view name = rows_[i].cells[0];
      if (!names.insert(name).second ||
          (is_number(name) && !rows_[i].starts_with_quote && name != str_cat({i - index})))
        return false;
    }
    return profiles_.count_units(rows_[index + 1]) == 0;
  }

  bool is_title(Index index) const {
    const Row& row = rows_[index];
    const Index used_width = profiles_.get_used_width();
    const bool is_sparse = 2 * row.count_nonempty_cells() <= used_width;
    if (index + 1 == rows_.count() || (has_expected_name(row) && !is_sparse) ||
        precedes_row_names(index))
      return false;
    // A ragged row of data is not a title.
    if (!has_data_width(row)) return is_sparse || std::ranges::count_if(row.cells, is_number) < 2;
    // A spreadsheet pads a title to the table's width.
    const Row& next_row = rows_[index + 1];
    if (sample_.width == 1)
      return profiles_.is_header(next_row) && profiles_.is_unique_text(row, 0);
    return is_sparse &&
           profiles_.is_unique_text(row, row.cells[0].empty() ? row.get_used_width() - 1 : 0) &&
           (row.count_nonempty_cells() == 1 || profiles_.is_header(next_row) ||
            2 * next_row.count_nonempty_cells() <= used_width);
  }

  bool has_data_width(const Row& row) const {
    return row.cells.count() >= profiles_.get_used_width() && row.get_used_width() <= sample_.width;
  }

  // In order of precedence: a row with an expected name, a comment with one, a row that looks like
  // a header, and in training the last comment, as NumPy writes it.
  void find_header() {
    for (Index i = next_; i < min_index(rows_.count(), next_ + 100); ++i) {
      if (!has_expected_name(rows_[i])) continue;
      const bool fits = has_data_width(rows_[i]) || precedes_row_names(i);
      // A title may contain a name too, but then does not have the width of the data.
      if (fits && (i == next_ || profiles_.is_header(rows_[i]))) return use_header_row(i);
    }
    if (has_expected_name(rows_[next_])) return use_header_row(next_);
    const auto& comments = sample_.leading_comments;
    for (Index i = comments.count() - 1; i >= 0; --i) {
      if (use_header_comment(comments[i], true)) return;
    }
    if (rows_.count() > 1 && profiles_.is_header(rows_[next_])) return use_header_row(next_);
    if (!comments.empty() && !prefix_.is_for_prediction())
      use_header_comment(comments.back(), false);
  }

  void use_header_row(Index index) {
    const Row& row = rows_[index];
    if (index > next_) add_warning(rows_[index - 1], "the last line of text above the header");
    layout_.has_row_names = precedes_row_names(index);
    if (layout_.has_row_names) layout_.header.emplace_back();
    const Index width =
        max_index(row.get_used_width(), min_index(row.cells.count(), profiles_.get_used_width()));
    for (Index i = 0; i < width; ++i) {
      with_error_context(str_cat({"line ", row.line}), [&] { check_utf8(row.cells[i]); });
      layout_.header.emplace_back(row.cells[i]);
    }
    if (!row.starts_with_quote) layout_.header[0] = strip_comment_mark(layout_.header[0]);
    layout_.first_data_line = row.line + 1;
    next_ = index + 1;
  }

  // numpy.savetxt writes the header as it is given, so its separator may differ from the data's.
  bool use_header_comment(std::string_view comment, bool requires_expected_name) {
    for (const char separator : {layout_.separator, ',', whitespace_separator}) {
      FilePrefix prefix = prefix_;
      prefix.text = comment;
      prefix.is_whole_file = true;
      const RowSample sample(prefix, separator);
      if (sample.rows.empty() || !has_data_width(sample.rows[0])) continue;
      const Row& row = sample.rows[0];
      if (requires_expected_name ? !has_expected_name(row)
                                 : std::ranges::any_of(row.cells, is_number))
        continue;
      check_utf8(comment);
      layout_.header.assign(row.cells.begin(), row.cells.begin() + profiles_.get_used_width());
      return true;
    }
    return false;
  }

  void skip_unit_rows() {
    // A single word in a row to predict is more likely a typo, unless training had units too.
    const Index min_unit_count =
        prefix_.is_for_prediction() && !prefix_.training.has_unit_row ? 2 : 1;
    const auto is_underline = [](std::string_view cell) {
      return cell.find_first_not_of("-=+ ") == cell.npos;
    };
    for (; next_ < rows_.count(); ++next_) {
      const Row& row = rows_[next_];
      if (sample_.width > 1 && std::ranges::all_of(row.cells, is_underline)) {
        if (prefix_.is_for_prediction()) add_warning(row, "the header's underline");
      } else if (profiles_.count_units(row) >= min_unit_count) {
        check_is_not_header(row);
        add_warning(row, "a row of units");
        layout_.has_unit_row = true;
      } else {
        return;
      }
      layout_.first_data_line = row.line + 1;
    }
  }

  // Shorter names than three letters may be units too, as V is.
  void check_is_not_header(const Row& row) const {
    for (Index i = 0; i < min_index(row.cells.count(), layout_.header.count()); ++i) {
      if (row.cells[i].size() > 2 && is_expected_name(row.cells[i]) &&
          row.cells[i] != layout_.header[i])
        throw_error({"line ", row.line, " and an earlier line both name ", quote(row.cells[i]),
                     ", so either may be the header; if it is this one, pass --skip ",
                     row.line - 1});
    }
  }

  void add_warning(const Row& row, std::string_view role) {
    layout_.warnings.push_back(str_cat({"line ", row.line, " was skipped as ", role}));
  }

  const FilePrefix& prefix_;
  const RowSample sample_;
  const List<Row>& rows_;
  const ColumnProfiles profiles_;
  std::set<std::string> expected_names_;  // in lower case
  Layout layout_;
  Index next_ = 0;  // the index of the first row that is not yet classified
};

}  // namespace ffwd::detail::table

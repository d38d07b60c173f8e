// Splits text into rows of cells as in RFC 4180, and tolerates stray spaces and quotes.
#pragma once

#include <algorithm>
#include <deque>
#include <string>
#include <string_view>

#include "ffwd/core/error.hpp"
#include "ffwd/core/index.hpp"
#include "ffwd/core/list.hpp"

namespace ffwd::detail::table {

inline constexpr Index max_column_count = 20'000;
inline constexpr Index max_cell_bytes = Index{1} << 20;
inline constexpr Index max_row_bytes = Index{1} << 24;

inline constexpr char no_separator = '\0';
inline constexpr char whitespace_separator = ' ';  // any run of spaces and tabs

// Removes the leading and trailing spaces, tabs and no-break spaces.
inline std::string_view trim(std::string_view text) {
  const auto is_graphic = [](char c) { return static_cast<signed char>(c) > ' '; };
  while (!text.empty() && !(is_graphic(text.front()) && is_graphic(text.back()))) {
    if (text.front() == ' ' || text.front() == '\t')
      text.remove_prefix(1);
    else if (text.back() == ' ' || text.back() == '\t')
      text.remove_suffix(1);
    else if (text.starts_with("\xC2\xA0"))
      text.remove_prefix(2);
    else if (text.ends_with("\xC2\xA0"))
      text.remove_suffix(2);
    else
      break;
  }
  return text;
}

struct Row {
  List<std::string_view> cells;
  Index line = 0;           // the first line of the row, from 1
  bool is_blank = false;    // has only spaces: no separator and no quotes
  bool is_comment = false;  // The one cell is then the text after the '#'.
  bool starts_with_quote = false;

  Index count_nonempty_cells() const {
    return std::ranges::count_if(cells, [](std::string_view cell) { return !cell.empty(); });
  }

  // The cell count without the trailing empty cells.
  Index get_used_width() const {
    Index width = cells.count();
    while (width > 0 && cells[width - 1].empty()) --width;
    return width;
  }
};

class RowSplitter {
 public:
  explicit RowSplitter(char separator, Index first_line = 1)
      : separator_(separator),
        second_separator_(separator == whitespace_separator ? '\t' : separator),
        line_(first_line) {}

  // Removes the first row from `text`. Returns false, and removes nothing, if there is no complete
  // row. A row without a line break is complete only if `is_end_of_file`.
  bool split_row(std::string_view& text, bool is_end_of_file, Row& row) {
    const char* const end = text.data() + text.size();
    const char* cursor = skip_spaces(text.data(), end);
    row.cells.clear();
    row.line = line_;
    if (text.empty()) return false;
    row.starts_with_quote = cursor != end && *cursor == '"';
    row.is_comment = starts_comment(cursor, end);
    row.is_blank = false;
    Index line_count = 1;
    if (row.is_comment) {
      const char* const start = std::find_if(cursor, end, [](char c) { return c != '#'; });
      cursor = std::find_if(start, end, is_line_break);
      row.cells.push_back(trim({start, cursor}));
    }
    while (!row.is_comment) {
      const char* const start = cursor;
      const char* const quotes_end = cursor = skip_quotes(cursor, end);
      while (cursor != end && *cursor != separator_ && *cursor != second_separator_ &&
             !is_line_break(*cursor))
        ++cursor;
      if (cursor - start > max_cell_bytes)
        throw_error({"line ", line_,
                     quotes_end > start ? " opens a quote that is not closed within"
                                        : " has a cell longer than",
                     " the limit of ", max_cell_bytes, " bytes"});
      if (!is_end_of_file && cursor == end) return false;
      const std::string_view cell = trim({start, cursor});
      row.is_blank = row.cells.empty() && cell.empty();
      row.cells.push_back(quotes_end == start ? cell
                                              : unquote(cell, quotes_end - start, line_count));
      if (separator_ == whitespace_separator &&
          starts_comment(cursor = skip_spaces(cursor, end), end))
        cursor = std::find_if(cursor, end, is_line_break);
      if (cursor == end || is_line_break(*cursor)) break;
      if (separator_ != whitespace_separator) cursor = skip_spaces(cursor + 1, end);
      if (row.cells.count() >= max_column_count)
        throw_error({"line ", line_, " has more than the limit of ", max_column_count, " columns"});
    }
    if (!is_end_of_file && end - cursor < 2) return false;  // An LF may follow a CR.
    if (cursor != end) cursor += *cursor == '\r' && cursor + 1 != end && cursor[1] == '\n' ? 2 : 1;
    text = {cursor, end};
    line_ += line_count;
    return true;
  }

  Index get_line() const { return line_; }

  // Invalidates the cells of all earlier rows.
  void release_cells() { unescaped_cells_.clear(); }

 private:
  static bool is_line_break(char c) { return c == '\n' || c == '\r'; }

  const char* skip_spaces(const char* cursor, const char* end) const {
    while (cursor != end && (*cursor == ' ' || (*cursor == '\t' && separator_ != '\t'))) ++cursor;
    return cursor;
  }

  // A '#' before other text, as in #N/A or #ff0000, may be data. CsvFile decides that.
  bool starts_comment(const char* cursor, const char* end) const {
    return cursor != end && *cursor == '#' &&
           (cursor + 1 == end || is_line_break(cursor[1]) || cursor[1] == '#' ||
            skip_spaces(cursor + 1, end) > cursor + 1);
  }

  static const char* skip_quotes(const char* cursor, const char* end) {
    while (cursor != end && *cursor == '"') {
      cursor = std::find(cursor + 1, end, '"');
      if (cursor != end) ++cursor;
    }
    return cursor;
  }

  // The first `quoted_size` bytes of `cell` are quoted. Adds its line breaks to `line_count`.
  std::string_view unquote(std::string_view cell, Index quoted_size, Index& line_count) {
    const Index break_count = std::ranges::count(cell, '\n');
    const Index quote_count = std::ranges::count(cell, '"');
    const bool is_fully_quoted = quoted_size == std::ssize(cell) && quote_count % 2 == 0;
    if (!is_fully_quoted && break_count == 0 && quote_count > 1) return cell;  // "Title" and more
    if (!is_fully_quoted) throw_error({"line ", line_, " opens a quote that is not closed"});
    line_count += break_count;
    cell = cell.substr(1, cell.size() - 2);
    if (quote_count == 2) return trim(cell);
    std::string& unescaped = unescaped_cells_.emplace_back();
    for (std::size_t i = 0; i < cell.size(); i += cell[i] == '"' ? 2U : 1U) unescaped += cell[i];
    return trim(unescaped);
  }

  char separator_;
  char second_separator_;
  Index line_;
  std::deque<std::string> unescaped_cells_;  // the cells that had doubled quotes
};

}  // namespace ffwd::detail::table

// Reads the data rows of a delimited text file, which may be gzipped.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "ffwd/automl/table/layout.hpp"
#include "ffwd/automl/table/options.hpp"
#include "ffwd/io/gzip_file.hpp"

namespace ffwd::detail::table {

inline std::string get_column_title(std::string_view name, Index position) {
  return name.empty() ? str_cat({"column ", position + 1}) : std::string(name);
}

class CsvFile {
 public:
  CsvFile(const std::filesystem::path& path, const CsvOptions& options,
          const std::vector<std::string>& expected_names, const TrainingDialect& training = {})
      : file_(path), context_("cannot read " + path_to_utf8(path)), markers_(options.missing) {
    if (options.skip < 0) detail::throw_error({"skip is ", options.skip, "; expected 0 or more"});
    if (options.separator && std::string_view("\"\r\n").contains(*options.separator))
      detail::throw_error({"separator is a quote or a line break; expected another character"});
    if (!options.encoding.empty()) transcoder_.emplace(options.encoding);
    fill_buffer();
    if (unread_.starts_with("\xEF\xBB\xBF")) unread_.remove_prefix(3);
    if (unread_.starts_with("version https://git-lfs")) throw_error({detect_file_type(unread_)});
    if (unread_.starts_with("PK\3\4"))
      throw_error({"it is a workbook or a ZIP archive; save it as \"CSV UTF-8\""});
    for (Index i = 0; i < options.skip; ++i) discard_line(options.skip);
    while (!is_end_of_file_ && std::ssize(unread_) < 1 << 22 &&
           std::ranges::count(unread_, '\n') < 100)
      fill_buffer();
    if (const std::size_t offset = unread_.find('\0'); offset != unread_.npos)
      throw_error({"line ", options.skip + 1 + std::ranges::count(unread_.substr(0, offset), '\n'),
                   " has a zero byte, as UTF-16 does; ", encoding_advice, "utf-16"});

    const FilePrefix prefix{unread_,  is_end_of_file_, options.skip + 1,
                            markers_, expected_names,  training};
    layout_ = with_error_context(context_, [&] {
      return LayoutFinder(prefix, options.separator ? *options.separator : infer_separator(prefix))
          .find_layout();
    });
    splitter_ = RowSplitter(layout_.separator, prefix.first_line);
    for (Index i = 0; i < layout_.header.count(); ++i)
      columns_by_key_[get_name_key(layout_.header[i])].push_back(i);
  }

  const Layout& get_layout() const { return layout_; }
  bool has_header() const { return !layout_.header.empty(); }
  std::string_view get_name(Index column) const {
    return has_header() ? std::string_view(layout_.header[column]) : "";
  }
  std::string get_title(Index column) const {
    return to_printable(get_column_title(get_name(column), column));
  }

  // The columns whose names equal `name` up to case and spacing.
  List<Index> find_similar_columns(std::string_view name) const {
    const auto entry = columns_by_key_.find(get_name_key(name));
    return name.empty() || entry == columns_by_key_.end() ? List<Index>() : entry->second;
  }

  // The columns named exactly `name` or, if there is none and not `is_exact`, the similar ones.
  List<Index> find_columns(std::string_view name, bool is_exact = false) const {
    const List<Index> similar = find_similar_columns(name);
    List<Index> exact = similar;
    std::erase_if(exact, [&](Index column) { return get_name(column) != name; });
    return exact.empty() && !is_exact ? similar : exact;
  }

  // The position of the column that a user identified by name or by position.
  Index resolve_column(std::string_view identifier) const {
    identifier = trim(identifier);
    const List<Index> matches = find_columns(identifier);
    const double number =
        parse_plain_number(identifier.substr(identifier.starts_with('#') ? 1 : 0)).value_or(0);
    const bool is_position =
        number >= 1 && number <= static_cast<double>(layout_.width) && number == std::floor(number);
    const Index position = is_position ? static_cast<Index>(number) - 1 : -1;
    if (matches.count() > 1)
      throw_error({"several columns are named ", quote(identifier), "; give the position of one"});
    if (!matches.empty() && is_position && matches[0] != position)
      throw_error({quote(identifier), " is a position, and also the name of column ",
                   matches[0] + 1, "; write #", position + 1, " or #", matches[0] + 1});
    if (!matches.empty() || is_position) return is_position ? position : matches[0];
    if (!has_header())
      throw_error({"it has no header",
                   layout_.warnings.empty() ? "" : " (" + layout_.warnings[0] + ")", ", so for ",
                   quote(identifier), " give a position from 1 to ", layout_.width});
    throw_error({"it has no column ", quote(identifier), ", only ", format_names(layout_.header),
                 "; if those are not its column names, pass --skip or --separator"});
  }

  // Returns the next data row, blank line or row of empty cells, or null at the end. The last two
  // may have any cell count. The row is valid until the next call.
  const Row* read_row() {
    while (split_row()) {
      if (row_.line < layout_.first_data_line) continue;
      if (is_comment()) {
        warn_once("lines that start with # were skipped as comments", row_.line);
        continue;
      }
      markers_.clear_matching_cells(row_.cells);
      if (row_.get_used_width() == 0 || (has_table_width() && !is_text_line())) return &row_;
      skip_footer();
    }
    return nullptr;
  }

  // Describes the skipped lines that may have been data.
  const std::vector<std::string>& get_warnings() const { return layout_.warnings; }

  void warn_once(const char* message, Index line) {
    if (issued_warnings_.insert(message).second)
      layout_.warnings.push_back(str_cat({message, ", first on line ", line}));
  }

  [[noreturn]] void throw_error(std::initializer_list<FormatArg> cause) const {
    file_.throw_error(cause);
  }
  [[noreturn]] void throw_cell_error(Index line, Index column, std::string_view cause) const {
    throw_error({"line ", line, ", ", get_title(column), ": ", cause});
  }

 private:
  bool has_table_width() const {
    return row_.cells.count() >= layout_.width && row_.get_used_width() <= layout_.width;
  }

  // A spreadsheet's error values, such as #N/A and #DIV/0!, are data.
  bool is_comment() const {
    const std::string_view cell = row_.cells[0];
    if (row_.is_comment || !cell.starts_with('#') || row_.starts_with_quote) return row_.is_comment;
    const bool is_error_value = cell == "#N/A" || cell.ends_with('!') || cell.ends_with('?');
    return !is_error_value && (layout_.numeric_columns[0] || !has_table_width());
  }

  // True for prose, and false for a row of data, even one that is truncated or has a typo.
  bool is_text_line() const {
    const bool starts_numeric = layout_.numeric_columns[0];
    if (layout_.width == 1 || (has_table_width() && !starts_numeric)) return false;
    const std::string_view cell = row_.cells[0];
    if (parse_plain_number(cell) || !is_text(cell)) return false;
    const bool is_one_cell = row_.get_used_width() == 1;
    const bool has_numbers = std::ranges::any_of(row_.cells, is_number);
    if (is_one_cell && cell.find_first_not_of("-=*_~`") == cell.npos) return true;  // a ruler
    if (!has_table_width())
      return starts_numeric ? is_one_cell || cell.find_first_of(decimal_digits) != 0
                            : !has_numbers &&
                                  (cell.contains(' ') || layout_.separator == whitespace_separator);
    return is_one_cell ? cell.find_first_of(" :") != cell.npos
                       : layout_.separator == whitespace_separator && !has_numbers;
  }

  // Discards the rest of the file, or throws if the current row is ragged or data follows it.
  void skip_footer() {
    const Index footer_line = row_.line;
    warn_once("text below the data was skipped", footer_line);
    const std::string cause =
        has_table_width()
            ? str_cat({"line ", row_.line, " is text between rows of data; start it with #"})
            : str_cat({"line ", row_.line, " has ", row_.cells.count(), " cells but the table has ",
                       layout_.width, " columns"});
    if (!is_text_line()) throw_error({cause});
    while (split_row()) {
      if (row_.get_used_width() == 0 || is_comment()) continue;
      if (row_.line > footer_line + 100 || (has_table_width() && !is_text_line()))
        throw_error({cause});
    }
  }

  bool split_row() {
    splitter_.release_cells();
    while (!with_error_context(
        context_, [&] { return splitter_.split_row(unread_, is_end_of_file_, row_); })) {
      if (is_end_of_file_) return false;
      fill_buffer();
    }
    return true;
  }

  void discard_line(Index skip) {
    while (!is_end_of_file_ && unread_.find_first_of("\r\n") >= (std::max)(unread_.size(), 1UZ) - 1)
      fill_buffer();
    const std::size_t end = unread_.find_first_of("\r\n");
    if (end == unread_.npos) throw_error({"skip is ", skip, ", but the file has no later line"});
    unread_.remove_prefix(end + (unread_.substr(end, 2) == "\r\n" ? 2 : 1));
  }

  void fill_buffer() {
    const Index unread_size = std::ssize(unread_);
    if (unread_size > max_row_bytes)
      throw_error({"line ", splitter_.get_line(), " is longer than the limit of ", max_row_bytes,
                   " bytes"});
    // Doubling the buffer keeps the time to split a long row linear.
    const Index requested_size = max_index(1 << 18, unread_size);
    const std::string bytes = file_.read_up_to(requested_size);
    is_end_of_file_ = std::ssize(bytes) < requested_size;
    buffer_.erase(0, buffer_.size() - unread_.size());
    buffer_ += transcoder_ ? transcoder_->convert_bytes(bytes, is_end_of_file_, file_) : bytes;
    unread_ = buffer_;
  }

  GzipFile file_;
  std::optional<Transcoder> transcoder_;
  std::string context_;
  MissingMarkers markers_;
  std::string buffer_;
  std::string_view unread_;  // a suffix of buffer_
  bool is_end_of_file_ = false;
  Layout layout_;
  std::map<std::string, List<Index>> columns_by_key_;
  RowSplitter splitter_{','};
  Row row_;
  std::set<std::string_view> issued_warnings_;
};

}  // namespace ffwd::detail::table

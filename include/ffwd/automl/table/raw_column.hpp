// Collects a column's cells before its type is known.
#pragma once

#include <string>
#include <unordered_map>

#include "ffwd/automl/table/column.hpp"
#include "ffwd/automl/table/csv_file.hpp"

namespace ffwd::detail::table {

// A column with more distinct cells than this cannot be categorical.
inline constexpr Index max_token_count = 10'000;

inline constexpr const char* stray_cell_advice =
    "correct it, or pass --missing, --categories or --ignore";

// A distinct spelling in a column.
struct Token {
  std::string text;
  std::optional<double> number;
  bool is_text;  // neither a number nor a missing one
  Index first_line;
  Index count = 0;
};

// Interns each cell as a Token. Once there are max_token_count, it stores numbers by value.
class RawColumn {
 public:
  RawColumn(const CsvFile& file, Index position) : file_(&file), position_(position) {}

  void add_cell(const Row& row) {
    const std::string_view cell = row.cells[position_];
    if (is_discarded_) return;
    if (cell.empty()) return cells_.push_back(missing_value);
    try {
      const std::optional<double> number = parse_number(cell, get_decimal_mark());
      if (number) record_number(cell, *number, row.line);
      if (number && !has_all_tokens()) return cells_.push_back(*number);
      auto entry = token_indices_.find(lookup_key_.assign(cell));
      if (entry == token_indices_.end()) {
        check_utf8(cell);
        entry = token_indices_.emplace(cell, tokens_.count()).first;
        tokens_.emplace_back(lookup_key_, number, !number && !is_missing_number(cell), row.line);
        text_token_count_ += tokens_.back().is_text ? 1 : 0;
      }
      ++tokens_[entry->second].count;
      text_count_ += tokens_[entry->second].is_text ? 1 : 0;
      cells_.push_back(token_scale * static_cast<double>(entry->second + 1));
    } catch (const Error& error) {
      throw_error(row.line, error.what());
    }
  }

  // Frees the memory of a column of free text, and ignores its further cells.
  void discard() {
    *this = RawColumn(*file_, position_);
    is_discarded_ = true;
  }

  bool is_discarded() const { return is_discarded_; }
  bool has_all_tokens() const { return !is_discarded_ && tokens_.count() <= max_token_count; }
  const List<Token>& get_tokens() const { return tokens_; }
  Index get_position() const { return position_; }
  std::string get_title() const { return file_->get_title(position_); }
  DecimalMark get_decimal_mark() const { return file_->get_layout().decimal_mark; }
  Index get_number_count() const { return number_count_; }
  Index get_text_count() const { return text_count_; }
  Index get_text_token_count() const { return text_token_count_; }

  // Returns "%", a currency sign or "".
  std::string get_number_unit() const {
    if (max_percentage_.line == 0) return std::string(currency_);
    if (max_plain_number_.magnitude > std::fmax(1, max_percentage_.magnitude))
      throw_error(max_plain_number_.line, "the number has no %, as the column's other cells do");
    return "%";
  }

  // Token i becomes token_values[i], and a number that is not interned becomes convert(number).
  template <class Convert = std::identity>
  Column to_column(const List<double>& token_values, Notation notation,
                   Convert convert = {}) const {
    const std::string name(file_->get_name(position_));
    Column column{name, position_, cells_, std::move(notation),
                  file_->find_similar_columns(name).count() > 1};
    for (double& value : column.values) {
      if (value == missing_value) continue;
      value = value >= token_scale ? token_values[static_cast<Index>(value / token_scale) - 1]
                                   : convert(value);
    }
    return column;
  }

  [[noreturn]] void throw_error(Index line, std::string_view cause) const {
    file_->throw_cell_error(line, position_, cause);
  }
  [[noreturn]] void throw_error(const Token& token, std::initializer_list<FormatArg> cause) const {
    throw_error(token.first_line, quote(token.text) + str_cat(cause));
  }

 private:
  // Token i is stored as (i + 1) * token_scale, which exceeds max_magnitude.
  static constexpr double token_scale = 0x1p200;

  struct Maximum {
    double magnitude = 0;
    Index line = 0;
  };

  void record_number(std::string_view cell, double number, Index line) {
    ++number_count_;
    const std::string_view currency = find_currency(cell);
    if (currency_.empty()) currency_ = currency;
    if (!currency.empty() && currency != currency_)
      detail::throw_error({"the amount is in ", currency, ", but earlier ones are in ", currency_});
    Maximum& maximum = cell.ends_with('%') ? max_percentage_ : max_plain_number_;
    if (maximum.line == 0 || std::abs(number) > maximum.magnitude)
      maximum = {std::abs(number), line};
  }

  const CsvFile* file_;
  Index position_;
  bool is_discarded_ = false;
  List<double> cells_;
  List<Token> tokens_;
  std::unordered_map<std::string, Index> token_indices_;
  std::string lookup_key_;  // reused, so that a lookup does not allocate
  Index number_count_ = 0;  // cells
  Index text_count_ = 0;    // cells
  Index text_token_count_ = 0;
  std::string_view currency_;
  Maximum max_percentage_;
  Maximum max_plain_number_;
};

}  // namespace ffwd::detail::table

// Parses numbers in the common notations.
#pragma once

#include <fast_float/fast_float.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "ffwd/automl/table/row_splitter.hpp"
#include "ffwd/automl/table/spellings.hpp"

namespace ffwd::detail::table {

// A float network's scaling cannot normalise a larger number, so that is not parsed.
inline constexpr double max_magnitude = 1e50;

inline constexpr const char* decimal_digits = "0123456789";

// The digits alone may not determine it: 1,234 is valid with either.
enum class DecimalMark { dot, comma, unknown };

// Formats up to 14 significant digits, for a message.
inline std::string format_value(double value) {
  char text[32];
  return {text,
          std::to_chars(text, text + sizeof text, value + 0.0, std::chars_format::general, 14).ptr};
}

inline std::optional<double> parse_plain_number(std::string_view text, char mark = '.') {
  double value = 0;
  const auto [end, error] = fast_float::from_chars_advanced(
      text.data(), text.data() + text.size(), value,
      fast_float::parse_options(fast_float::chars_format::general, mark));
  if (error != std::errc() || end != text.data() + text.size() || !is_finite(value) ||
      std::abs(value) > max_magnitude)
    return std::nullopt;
  return value;
}

// Parses 1'234.5, -$1,234.50, 12.5 % and 1.5D+03, or the same with the dot and the comma swapped.
inline std::optional<double> parse_formatted_number(std::string_view text, char mark) {
  const auto consume_prefix = [&](std::initializer_list<std::string_view> prefixes) {
    const auto found =
        std::ranges::find_if(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
    if (found != prefixes.end()) text = trim(text.substr(found->size()));
    return found != prefixes.end();
  };
  const std::initializer_list<std::string_view> currencies{"$", "\xE2\x82\xAC", "\xC2\xA3"};
  consume_prefix(currencies);
  const bool is_bracketed = text.ends_with(')') && consume_prefix({"("});  // accounting notation
  if (is_bracketed) text.remove_suffix(1);
  const bool is_negative = is_bracketed || consume_prefix({"-", "\xE2\x88\x92"});
  if (!consume_prefix({"+"})) consume_prefix(currencies);
  const bool is_percentage = text.ends_with('%');
  if (is_percentage || text.ends_with("\xE2\x82\xAC"))
    text = trim(text.substr(0, text.size() - (is_percentage ? 1 : 3)));

  char buffer[80];
  std::size_t size = 0;
  const auto copy_digits = [&] {
    const std::size_t old_size = size;
    for (; !text.empty() && text[0] >= '0' && text[0] <= '9'; text.remove_prefix(1))
      buffer[size++] = text[0];
    return size - old_size;
  };
  if (text.size() > 64 || text.starts_with('-')) return std::nullopt;
  if (copy_digits() <= 3 && size > 0 && buffer[0] != '0') {
    while (consume_prefix({mark == '.' ? "," : ".", " ", "'", "\xC2\xA0", "\xE2\x80\xAF"})) {
      // In the Indian system, the groups before the last have two digits.
      const std::size_t group_size = copy_digits();
      if (group_size != 3 && (group_size != 2 || mark != '.' || !text.starts_with(',') || size > 7))
        return std::nullopt;
    }
  }
  // Fortran always writes a decimal mark, which tells its exponent from a code such as 1D2.
  const bool has_mark = text.starts_with(mark);
  for (const char c : text)
    buffer[size++] = c == mark                            ? '.'
                     : c == '.'                           ? ','
                     : has_mark && (c == 'D' || c == 'd') ? 'e'
                                                          : c;
  if (is_percentage) size += std::string_view("e-2").copy(buffer + size, 3);
  const std::optional<double> value = parse_plain_number({buffer, size});
  return value && is_negative ? -*value : value;
}

inline bool is_number(std::string_view cell) {
  return parse_formatted_number(cell, '.') || parse_formatted_number(cell, ',');
}

// True for a cell that is neither a number nor a missing one.
inline bool is_text(std::string_view cell) { return !is_number(cell) && !is_missing_number(cell); }

// `mark` is the file's, and decides only where the digits are ambiguous.
inline std::optional<double> parse_number(std::string_view cell, DecimalMark mark) {
  const char expected_mark = mark == DecimalMark::comma ? ',' : '.';
  if (const std::optional<double> value = parse_plain_number(cell, expected_mark)) {
    if (mark != DecimalMark::unknown || cell.size() < 5 || cell[cell.size() - 4] != '.')
      return value;
  }
  if (cell.empty() || (cell[0] >= 'A' && cell[0] <= 'z')) return std::nullopt;
  const std::optional<double> value = parse_formatted_number(cell, expected_mark);
  if (value && mark != DecimalMark::unknown) return value;
  const std::optional<double> alternative =
      parse_formatted_number(cell, expected_mark == ',' ? '.' : ',');
  if (value && alternative && *value != *alternative)
    throw_error({quote(cell), " may mean ", *value, " or ", *alternative,
                 ", and the other numbers do not determine the decimal mark; save the file without "
                 "thousands separators, or with a fourth decimal"});
  return value ? value : alternative;
}

// Returns the currency sign of a cell that parse_number() accepts, or "".
inline std::string_view find_currency(std::string_view cell) {
  if (cell[0] >= '0' && cell[0] <= '9' && cell.back() >= '0' && cell.back() <= '9') return "";
  for (const std::string_view sign : {"$", "\xE2\x82\xAC", "\xC2\xA3"}) {
    if (cell.contains(sign)) return sign;
  }
  return "";
}

// True for an integer with more digits than a double always preserves.
inline bool is_long_integer(std::string_view cell) {
  return cell.size() > 15 && cell.find_first_not_of(decimal_digits) == cell.npos;
}

// The key of a category that is a number.
inline std::string get_number_key(double number) { return str_cat({number + 0.0}); }

// Empties the cells that match a marker of CsvOptions::missing.
class MissingMarkers {
 public:
  explicit MissingMarkers(const std::vector<std::string>& markers) {
    for (const std::string& marker : markers) keys_.push_back(get_key(trim(marker)));
  }

  void clear_matching_cells(std::span<std::string_view> cells) const {
    for (std::string_view& cell : cells) {
      if (!keys_.empty() && std::ranges::contains(keys_, get_key(cell))) cell = "";
    }
  }

 private:
  // A number matches in any spelling.
  static std::variant<double, std::string> get_key(std::string_view text) {
    if (const auto number = parse_plain_number(text, text.contains(',') ? ',' : '.'))
      return *number;
    return std::string(text);
  }

  List<std::variant<double, std::string>> keys_;
};

}  // namespace ffwd::detail::table

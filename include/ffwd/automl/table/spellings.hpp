// The spellings of missing values, categories and column names that are equivalent.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "ffwd/automl/table/unicode.hpp"
#include "ffwd/io/bytes.hpp"

namespace ffwd::detail::table {

// Represents a missing value. No number that is read has this magnitude.
inline constexpr double missing_value = -0x1p200;

inline std::string quote(std::string_view text) { return "'" + to_printable(text, 40) + "'"; }

// Ignores ASCII case. `words` are in lower case.
inline bool matches_any(std::string_view text, std::initializer_list<std::string_view> words) {
  return text.size() < 16 && std::ranges::contains(words, to_lowercase(text));
}

// True for a marker that means missing even among categories. Na and NaN3 are chemistry.
inline bool is_missing_text(std::string_view cell) {
  return cell == "NA" || matches_any(cell, {"", "?", "n/a", "#n/a", "<na>", "nan", "null"});
}

// True for a marker that means missing among numbers or dates.
inline bool is_missing_number(std::string_view cell) {
  return is_missing_text(cell) ||
         matches_any(cell, {"na", "-", "--", ".", "n.a.", "none", "missing", "unknown",
                            "\xE2\x80\x93", "\xE2\x80\x94"});
}

// Returns "yes" or "no" for their usual spellings, and otherwise "".
inline std::string_view parse_boolean(std::string_view cell) {
  if (matches_any(cell, {"yes", "y", "true", "t", "1", "1.0"})) return "yes";
  return matches_any(cell, {"no", "n", "false", "f", "0", "0.0"}) ? "no" : "";
}

// Replaces each run of spaces and no-break spaces with one space.
inline std::string collapse_spaces(std::string text) {
  for (std::size_t i = 0; (i = text.find("\xC2\xA0", i)) != text.npos; ++i)
    text[i] = text[i + 1] = ' ';
  text.erase(
      std::unique(text.begin(), text.end(), [](char a, char b) { return a == ' ' && b == ' '; }),
      text.end());
  return text;
}

// Composes the accents, maps fullwidth forms to ASCII, collapses the spaces and removes a final
// full stop. NFKC would also merge distinct values, such as 10² and 102.
inline std::string normalize_spelling(std::string_view text) {
  if (text.size() > 3 && text.ends_with('.')) text.remove_suffix(1);
  return collapse_spaces(normalize_unicode(text, false, [](utf8proc_int32_t c, void*) {
    return c >= 0xFF01 && c <= 0xFF5E ? c - 0xFEE0 : c;
  }));
}

// True if the case of `text` carries no meaning: it has at least three letters, and each word is in
// lower, upper or title case. That excludes Co, mPa, TiN and AaBb.
inline bool has_ordinary_case(std::string_view text) {
  Index letter_count = 0;
  Index upper_count = 0;  // in the current word
  Index lower_count = 0;
  while (!text.empty()) {
    const utf8proc_category_t category = pop_code_point(text);
    if (category == UTF8PROC_CATEGORY_LU) {
      if (lower_count > 0) return false;
      ++upper_count;
    } else if (category == UTF8PROC_CATEGORY_LL) {
      if (upper_count > 1) return false;
      ++lower_count;
    } else {
      upper_count = lower_count = 0;
    }
    letter_count += upper_count + lower_count > 0 ? 1 : 0;
  }
  return letter_count >= 3;
}

// Removes the '#' of a commented header. A name such as #3 keeps it.
inline std::string_view strip_comment_mark(std::string_view name) {
  const bool has_mark = name.size() > 1 && name[0] == '#' && (name[1] < '0' || name[1] > '9');
  return name.substr(has_mark ? 1 : 0);
}

// Column names match regardless of case, spaces, underscores and a comment mark.
inline std::string get_name_key(std::string_view name) {
  std::string key = normalize_unicode(name, true);
  std::erase_if(key, [](char c) { return std::string_view(" _\t\r\n").contains(c); });
  return std::string(strip_comment_mark(key));
}

}  // namespace ffwd::detail::table

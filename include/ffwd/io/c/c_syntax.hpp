// Identifiers and literals in C99.
//
// All generated text has three placeholders, which c_source.hpp expands: @ is the model's name, $
// is the scalar type, and ~ is the suffix of that type's functions in <math.h>.
#pragma once

#include <charconv>
#include <cmath>
#include <string>

#include "ffwd/core/error.hpp"
#include "ffwd/kernels/elementwise.hpp"

namespace ffwd::detail {

inline bool is_ascii_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
inline bool is_identifier_character(char c) {
  return is_ascii_letter(c) || (c >= '0' && c <= '9') || c == '_';
}

// The shortest literal of type S that parses to `value`.
template <class S>
std::string format_c_number(double value) {
  if (std::isnan(value)) return "($)NAN";
  if (std::isinf(value)) return value < 0 ? "-($)INFINITY" : "($)INFINITY";
  char digits[32];
  char* const end =
      std::to_chars(digits, digits + 32, clamp_to_finite<S>(value), std::chars_format::scientific)
          .ptr;
  return std::string(digits, end) + (sizeof(S) == 4 ? "f" : "");
}

// Escapes all but letters, digits and spaces, so `text` cannot end the literal, form a trigraph or
// contain a placeholder.
inline std::string format_c_string(std::string_view text) {
  if (text.size() > 4095)
    throw_error({"a class, input or output name has ", text.size(),
                 " bytes; a C99 string literal is limited to 4095"});
  std::string literal = "\"";
  for (const char c : text) {
    literal += is_identifier_character(c) || c == ' '
                   ? std::string(1, c)
                   : str_cat({"\\", (c & 0xFF) / 64, (c & 0x3F) / 8, c & 7});
  }
  return literal + '"';
}

inline std::string replace_character(std::string_view text, char character,
                                     std::string_view replacement) {
  std::string result;
  for (const char& c : text) result += c == character ? replacement : std::string_view(&c, 1);
  return result;
}

// Indents each line of `statements` by two spaces.
inline std::string indent(std::string_view statements) {
  if (statements.empty()) return "";
  statements.remove_suffix(1);
  return str_cat({"  ", replace_character(statements, '\n', "\n  "), "\n"});
}

// Runs `statements` for each `index` in [0, count).
inline std::string format_c_loop(std::string_view index, Index count, std::string_view statements) {
  return str_cat({"for (long ", index, " = 0; ", index, " < ", count, "; ++", index, ") {\n",
                  indent(statements), "}\n"});
}

}  // namespace ffwd::detail

// Formats the cells of a CSV file of predictions.
#pragma once

#include <charconv>
#include <string>

#include "ffwd/automl/table/numbers.hpp"

namespace ffwd::detail::table {

// Appends the shortest form of `value` and a comma, with no exponent from 1 to 1e21.
template <std::floating_point S>
void append_number_cell(S value, std::string& text) {
  char digits[64];
  const double magnitude = std::abs(static_cast<double>(value));
  const auto format =
      magnitude >= 1 && magnitude < 1e21 ? std::chars_format::fixed : std::chars_format::general;
  text.append(digits, std::to_chars(digits, digits + sizeof digits, value, format).ptr) += ',';
}

// Appends `cell` and a comma, escaped so that a spreadsheet does not evaluate it as a formula. A
// spreadsheet may split at a semicolon as well as at a comma.
inline void append_text_cell(std::string_view cell, std::string& text) {
  const bool is_quoted = cell.find_first_of(",;\"\t\r\n") != cell.npos;
  if (is_quoted) text += '"';
  const bool needs_escaping = !is_number(cell);
  bool is_cell_start = true;
  for (const char c : cell) {
    if (needs_escaping && is_cell_start && std::string_view("=+-@").contains(c)) text += '\'';
    text.append(c == '"' ? 2 : 1, c);
    is_cell_start = c == ';' || c == '\t' || c == '\r' || c == '\n' ||
                    (is_cell_start && (c == ' ' || c == '"'));
  }
  text += is_quoted ? "\"," : ",";
}

}  // namespace ffwd::detail::table

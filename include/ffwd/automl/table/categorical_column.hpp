// Parses a column as categories. Two spellings are one category only if the whole column shows it.
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "ffwd/automl/table/raw_column.hpp"

namespace ffwd::detail::table {

// True if the tokens are spellings of yes and no, and their single letters are from one pair: Y and
// N, or T and F. So N, F and Y are three categories.
inline bool are_booleans(const List<const Token*>& tokens) {
  std::set<std::string_view> values;
  std::string letters;
  for (const Token* token : tokens) {
    values.insert(parse_boolean(token->text));
    if (token->text.size() == 1 && !token->number) letters += to_lowercase(token->text);
  }
  return values == std::set<std::string_view>{"no", "yes"} &&
         (letters.find_first_not_of("yn") == letters.npos ||
          letters.find_first_not_of("tf") == letters.npos);
}

// True if the tokens are numbers of which only integers have several spellings, as 1 and 1.0 do.
inline bool are_distinct_numbers(const List<const Token*>& tokens) {
  std::set<double> fractions;
  return std::ranges::all_of(tokens, [&](const Token* token) {
    return token->number && !is_long_integer(token->text) &&
           (*token->number == std::floor(*token->number) ||
            fractions.insert(*token->number).second);
  });
}

// True for upper-case codes such as EMEA and APAC, among which NA is one more.
inline bool are_uppercase_codes(const List<Token>& tokens) {
  Index code_count = 0;
  for (const Token& token : tokens) {
    if (is_missing_text(token.text)) continue;
    if (token.text.size() < 2 || token.text.size() > 6 || !parse_boolean(token.text).empty() ||
        !std::ranges::all_of(token.text, [](char c) { return c >= 'A' && c <= 'Z'; }))
      return false;
    ++code_count;
  }
  return code_count > 0;
}

// Requires raw.has_all_tokens(). Among numbered classes, a marker such as "-" is missing.
inline Column parse_categorical_column(const RawColumn& raw, bool is_target) {
  const List<Token>& all_tokens = raw.get_tokens();
  const bool is_na_category = are_uppercase_codes(all_tokens);
  const bool are_numbered_classes = is_target && raw.get_number_count() > raw.get_text_count();
  List<const Token*> tokens;
  std::set<std::string> case_sensitive_keys;  // AaBb shows that AABB and aabb differ.
  for (const Token& token : all_tokens) {
    const bool is_missing =
        are_numbered_classes ? is_missing_number(token.text) : is_missing_text(token.text);
    if (is_missing && !(is_na_category && token.text == "NA")) continue;
    tokens.push_back(&token);
    if (const std::string spelling = normalize_spelling(token.text); !has_ordinary_case(spelling))
      case_sensitive_keys.insert(normalize_unicode(spelling, true));
  }
  const bool has_number_keys = are_distinct_numbers(tokens);
  const bool is_boolean = !has_number_keys && are_booleans(tokens);

  const auto get_key = [&](const Token& token) {
    if (has_number_keys) return get_number_key(*token.number);
    return is_boolean ? std::string(parse_boolean(token.text)) : normalize_spelling(token.text);
  };

  // Numbers sort first, by value, and the rest by their case-folded key.
  std::map<std::tuple<double, std::string, std::string>, List<const Token*>> categories;
  for (const Token* token : tokens) {
    const std::string key = get_key(*token);
    const std::string folded = normalize_unicode(key, true);
    const double number = is_boolean ? 0 : token->number.value_or(Range::unbounded);
    categories[{number, folded, case_sensitive_keys.contains(folded) ? key : ""}].push_back(token);
  }
  List<double> indices(all_tokens.size(), missing_value);
  List<std::string> keys;
  List<std::string> labels;
  for (const auto& [sort_key, members] : categories) {
    for (const Token* token : members)
      indices[token - all_tokens.data()] = static_cast<double>(keys.size());
    const Token& token = **std::ranges::max_element(members, {}, &Token::count);
    keys.push_back(get_key(token));
    labels.push_back(has_number_keys && parse_plain_number(token.text) != token.number
                         ? keys.back()
                         : token.text);
  }
  Column column =
      raw.to_column(indices, {.is_boolean = is_boolean, .has_number_keys = has_number_keys});
  column.keys = std::move(keys);
  column.labels = std::move(labels);
  return column;
}

}  // namespace ffwd::detail::table

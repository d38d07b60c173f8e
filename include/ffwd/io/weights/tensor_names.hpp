// Parsing of tensor names such as "blocks.0.fc1.weight".
#pragma once

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>

#include "ffwd/io/weights/named_tensors.hpp"

namespace ffwd::detail {

inline constexpr std::string_view name_separators = "./";
inline constexpr std::string_view decimal_digits = "0123456789";

// Whether `name` equals `prefix`, or is nested under it.
inline bool has_name_prefix(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) &&
         (name.size() == prefix.size() || name_separators.contains(name[prefix.size()]));
}

inline bool has_any_name_prefix(std::string_view name, const std::vector<std::string>& prefixes) {
  return std::ranges::any_of(prefixes,
                             [&](const auto& prefix) { return has_name_prefix(name, prefix); });
}

// `name` without its last component.
inline std::string_view get_parent_name(std::string_view name) {
  const std::size_t separator = name.find_last_of(name_separators);
  return name.substr(0, separator == name.npos ? 0 : separator);
}

// The maximal runs of `characters` in `text`.
inline List<std::string> find_runs(std::string_view text, std::string_view characters) {
  List<std::string> runs;
  for (std::size_t begin = 0; (begin = text.find_first_of(characters, begin)) != text.npos;) {
    runs.emplace_back(text.substr(begin, text.find_first_not_of(characters, begin) - begin));
    begin += runs.back().size();
  }
  return runs;
}

// The runs of letters in `name`, in lowercase.
inline List<std::string> find_words(std::string_view name) {
  return find_runs(to_lowercase(name), "abcdefghijklmnopqrstuvwxyz");
}

// The runs of digits in `name`. A value that overflows saturates.
inline List<Index> find_numbers(std::string_view name) {
  List<Index> numbers;
  for (const std::string& digits : find_runs(name, decimal_digits)) {
    std::from_chars(digits.data(), digits.data() + digits.size(),
                    numbers.emplace_back((std::numeric_limits<Index>::max)()));
  }
  return numbers;
}

inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::contains(words, word);
}

// Whether `name` denotes a feature statistic, as "x_mean", "scaler.scale_" and "Ymax" do.
inline bool is_statistic_name(std::string_view name) {
  const List<std::string> words = find_words(name);
  for (Index i = 0; i < words.count(); ++i) {
    std::string_view word = words[i];
    if (word.starts_with('x') || word.starts_with('y')) word.remove_prefix(1);
    if (word.ends_with('s')) word.remove_suffix(1);
    if (is_one_of(word, {"mean", "mu", "median", "center", "centre", "offset", "shift", "std", "sd",
                         "stdev", "stddev", "deviation", "sigma", "var", "variance", "scale"}))
      return true;
    // As a first word these begin hyperparameters such as "max_lr".
    if (i + 1 == words.count() && is_one_of(word, {"min", "max"})) return true;
  }
  return false;
}

}  // namespace ffwd::detail

// The names that users may give to tensors.
#pragma once

#include <string>
#include <string_view>

#include "ffwd/core/error.hpp"

namespace ffwd::detail {

// An identifier is safe in exported source code. It has no dot, so it differs from every name that
// ffwd itself gives to a tensor in a file.
FFWD_COLD inline void check_identifier(std::string_view name, std::string_view what) {
  constexpr std::size_t max_length = 64;
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  std::string printable(name.substr(0, max_length));
  bool is_valid = !name.empty() && name.size() <= max_length && is_letter(name[0]);
  for (char& c : printable) {
    is_valid = is_valid && (is_letter(c) || (c >= '0' && c <= '9') || c == '_');
    if (c < ' ' || c > '~') c = '?';
  }
  if (!is_valid)
    throw_error({what, " is '", printable, "'; expected at most ", max_length,
                 " ASCII letters, digits and underscores, beginning with a letter"});
}

}  // namespace ffwd::detail

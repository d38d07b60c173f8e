// Flag parsing and error reporting that all ffwd programs share.
#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <exception>
#include <ffwd/version.hpp>
#include <filesystem>
#include <functional>
#include <iostream>
#include <new>
#include <string>

namespace example {

// A CLI11 transform for integer flags. By default CLI11 reads 010 as octal, and wraps a negative or
// overflowing value.
inline const CLI::Validator decimal_integer(
    [](std::string& text) -> std::string {
      std::uint64_t number = 0;
      const char* const end = text.data() + text.size();
      const auto [parsed_end, error] = std::from_chars(text.data(), end, number);
      if (error == std::errc::result_out_of_range) return text + " is too large";
      if (error != std::errc() || parsed_end != end)
        return text + " is not a whole number of 0 or more";
      text = std::to_string(number);
      return "";
    },
    "");

// Quotes `text` as one word for a POSIX shell.
inline std::string quote_for_shell(const std::string& text) {
  const auto is_shell_safe = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("._/,-").contains(static_cast<char>(c));
  };
  if (!text.empty() && std::ranges::all_of(text, is_shell_safe)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

// Throws if writing `output_path` would overwrite `input_path`.
inline void check_distinct(const std::filesystem::path& input_path,
                           const std::filesystem::path& output_path) {
  if (input_path.empty() || output_path.empty()) return;
  std::error_code ignored_error;
  const auto resolve_path = [&](const std::filesystem::path& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored_error);
  };
  if (resolve_path(input_path) == resolve_path(output_path) && !resolve_path(input_path).empty())
    throw std::runtime_error(output_path.string() + " is named twice, and would be overwritten");
}

// Adds --version, parses the flags, runs `body` and returns the exit status. A failure prints one
// line to standard error.
inline int run(CLI::App& app, int argc, char** argv, const std::function<void()>& body) {
  app.set_version_flag("--version", app.get_name() + ' ' + std::to_string(FFWD_VERSION_MAJOR) +
                                        '.' + std::to_string(FFWD_VERSION_MINOR) + '.' +
                                        std::to_string(FFWD_VERSION_PATCH));
  try {
    app.parse(argc, argv);
    body();
    if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
    return 0;
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    std::cerr << app.get_name() << ": " << error.what() << " (see --help)\n";
    return 2;
  } catch (const std::bad_alloc&) {
    std::cerr << app.get_name() << ": out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << app.get_name() << ": " << error.what() << '\n';
  }
  return 1;
}

}  // namespace example

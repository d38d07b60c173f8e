// The exceptions that ffwd throws, and the one function that throws them.
#pragma once

#include <charconv>
#include <concepts>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

#include "ffwd/core/compiler.hpp"

namespace ffwd {

/// Reports invalid input: a shape, an option, a value or a file. The arguments are left unchanged.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Reports that the loss or a gradient became non-finite in training. The weights are still finite.
class Diverged : public Error {
 public:
  using Error::Error;
};

namespace detail {

// An argument of str_cat(): text, or a number that is formatted independently of the locale. One is
// constructed at every throw site, so it only stores its value, which keeps those sites short.
class FormatArg {
 public:
  FormatArg(const char* text) : FormatArg(std::string_view(text)) {}
  FormatArg(const std::string& text) : FormatArg(std::string_view(text)) {}
  FormatArg(std::string_view text) : text_(text.data()), value_{.unsigned_integer = text.size()} {}
  FormatArg(float number) : kind_(Kind::float32), value_{.real = static_cast<double>(number)} {}
  FormatArg(double number) : kind_(Kind::float64), value_{.real = number} {}
  FormatArg(long double number) : FormatArg(static_cast<double>(number)) {}

  template <std::signed_integral Number>
  FormatArg(Number number) : kind_(Kind::signed_integer), value_{.signed_integer = number} {}
  template <std::unsigned_integral Number>
  FormatArg(Number number) : kind_(Kind::unsigned_integer), value_{.unsigned_integer = number} {}

  void append_to(std::string& text) const {
    char digits[32];
    const auto append_number = [&](auto number) {
      text.append(digits, std::to_chars(digits, digits + sizeof digits, number).ptr);
    };
    switch (kind_) {
      case Kind::text: text.append(text_, static_cast<std::size_t>(value_.unsigned_integer)); break;
      case Kind::signed_integer: append_number(value_.signed_integer); break;
      case Kind::unsigned_integer: append_number(value_.unsigned_integer); break;
      case Kind::float32: append_number(static_cast<float>(value_.real)); break;
      case Kind::float64: append_number(value_.real); break;
    }
  }

 private:
  enum class Kind { text, signed_integer, unsigned_integer, float32, float64 };

  Kind kind_ = Kind::text;
  const char* text_ = nullptr;
  union {
    long long signed_integer;
    unsigned long long unsigned_integer;  // or the text's length
    double real;
  } value_;
};

// Concatenates `arguments`.
FFWD_COLD inline std::string str_cat(std::initializer_list<FormatArg> arguments) {
  std::string text;
  for (const FormatArg& argument : arguments) argument.append_to(text);
  return text;
}

// Throws, or under -fno-exceptions prints the message and aborts.
template <std::derived_from<Error> Exception = Error>
[[noreturn]] FFWD_NOINLINE void throw_error(std::initializer_list<FormatArg> message) {
#if FFWD_EXCEPTIONS
  throw Exception(str_cat(message));
#else
  std::fprintf(stderr, "ffwd: %s\n", str_cat(message).c_str());
  std::abort();
#endif
}

// Runs `work`, and prefixes `context` to the message of any Error that it throws.
template <class Work>
decltype(auto) with_error_context([[maybe_unused]] std::string_view context, const Work& work) {
#if FFWD_EXCEPTIONS
  try {
    return work();
  } catch (const Error& error) {
    throw_error({context, ": ", error.what()});
  }
#else
  return work();
#endif
}

}  // namespace detail
}  // namespace ffwd

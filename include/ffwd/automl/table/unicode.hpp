// Transcoding through iconv, and Unicode normalisation through utf8proc.
#pragma once

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string>

#include "ffwd/io/byte_reader.hpp"

namespace ffwd::detail::table {

inline constexpr std::string_view encoding_advice = "name its encoding, as in --encoding ";

// Returns `text` in NFC, after any `map_code_point`, and case-folded if `folds_case`. Throws if it
// is not UTF-8.
inline std::string normalize_unicode(std::string_view text, bool folds_case,
                                     utf8proc_custom_func map_code_point = nullptr) {
  if (std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; }))
    return folds_case ? to_lowercase(text) : std::string(text);
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size = utf8proc_map_custom(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result,
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE |
                                     (folds_case ? UTF8PROC_CASEFOLD : 0)),
      map_code_point, nullptr);
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (size < 0) throw_error({"the text is not UTF-8; ", encoding_advice, "windows-1252"});
  return {reinterpret_cast<const char*>(result), static_cast<std::size_t>(size)};
}

inline void check_utf8(std::string_view text) { normalize_unicode(text, false); }

// Removes the first code point from `text`, and returns its general category.
inline utf8proc_category_t pop_code_point(std::string_view& text) {
  utf8proc_int32_t code_point = 0;
  const utf8proc_ssize_t size = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code_point);
  text.remove_prefix(size > 0 ? static_cast<std::size_t>(size) : text.size());
  return size > 0 ? utf8proc_category(code_point) : UTF8PROC_CATEGORY_CN;
}

inline bool starts_with_currency_sign(std::string_view text) {
  return pop_code_point(text) == UTF8PROC_CATEGORY_SC;
}

// Converts a file's text to UTF-8.
class Transcoder {
 public:
  explicit Transcoder(const std::string& encoding)
      : encoding_(encoding), state_(iconv_open("UTF-8", encoding.c_str())) {
    if (reinterpret_cast<std::intptr_t>(state_) == -1)
      throw_error({"encoding is '", to_printable(encoding), "'; expected a name from `iconv -l`"});
  }
  Transcoder(const Transcoder&) = delete;
  Transcoder& operator=(const Transcoder&) = delete;
  ~Transcoder() { iconv_close(state_); }

  // Converts `bytes`, the next ones of `file`.
  std::string convert_bytes(std::string_view bytes, bool is_end_of_file, const ByteReader& file) {
    pending_bytes_ += bytes;
    std::string output(4 * pending_bytes_.size() + 16, '\0');
    char* input_cursor = pending_bytes_.data();
    char* output_cursor = output.data();
    std::size_t input_size = pending_bytes_.size();
    std::size_t output_capacity = output.size();
    const bool has_failed = iconv(state_, &input_cursor, &input_size, &output_cursor,
                                  &output_capacity) == static_cast<std::size_t>(-1);
    // EINVAL means that the last character is incomplete.
    if (has_failed && (errno != EINVAL || is_end_of_file))
      file.throw_error({"it is not in the encoding ", to_printable(encoding_)});
    // A decoder such as that of windows-1258 buffers a letter in case an accent follows.
    if (is_end_of_file) iconv(state_, nullptr, nullptr, &output_cursor, &output_capacity);
    pending_bytes_.erase(0, pending_bytes_.size() - input_size);
    return {output.data(), output_cursor};
  }

 private:
  std::string encoding_;
  iconv_t state_;
  std::string pending_bytes_;
};

}  // namespace ffwd::detail::table

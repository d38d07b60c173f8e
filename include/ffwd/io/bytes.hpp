// Byte order conversion, incremental reading, and formatting of file contents for error messages.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>

#include "ffwd/core/system/huge_pages.hpp"

namespace ffwd::detail {

template <class T, std::endian Order = std::endian::little>
T decode(const char* source) {
  std::array<char, sizeof(T)> bytes;
  std::memcpy(bytes.data(), source, sizeof(T));
  if constexpr (Order != std::endian::native) std::ranges::reverse(bytes);
  return std::bit_cast<T>(bytes);
}

// Writes `value` in little-endian order.
template <class T>
void encode(T value, char* destination) {
  auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
  if constexpr (std::endian::native != std::endian::little) std::ranges::reverse(bytes);
  std::memcpy(destination, bytes.data(), sizeof(T));
}

// Reads up to `count` bytes with read_some(destination, size), which returns fewer only at the end
// of the input. It reserves at most `size_hint` bytes in advance, so a false size in a header
// allocates nothing.
template <class ReadSome>
std::string read_incrementally(std::ptrdiff_t count, std::ptrdiff_t size_hint,
                               const ReadSome& read_some) {
  constexpr std::ptrdiff_t chunk_size = 1 << 18;
  std::string bytes;
  bytes.reserve(static_cast<std::size_t>(count < size_hint ? count : size_hint));
  prefer_huge_pages(bytes.data(), bytes.capacity());
  for (std::ptrdiff_t size = 0, target_size = 0; size < count && size == target_size;) {
    target_size = count - size < chunk_size ? count : size + chunk_size;
    bytes.resize(static_cast<std::size_t>(target_size));
    size += read_some(bytes.data() + size, target_size - size);
    bytes.resize(static_cast<std::size_t>(size));
  }
  return bytes;
}

inline std::string to_lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

// Replaces the control characters in `text`, and truncates it to `max_size` bytes.
inline std::string to_printable(std::string_view text, std::size_t max_size = 80) {
  std::string result(text.substr(0, max_size));
  for (char& c : result) c = static_cast<unsigned char>(c) < ' ' || c == 0x7F ? '?' : c;
  return text.size() > max_size ? result + "..." : result;
}

// Formats the first 32 names as a quoted list.
template <class Items, class Name = std::identity>
std::string format_names(const Items& items, Name name = {}) {
  constexpr std::size_t max_count = 32;
  std::string text;
  for (std::size_t i = 0; i < items.size() && i < max_count; ++i)
    text += (i == 0 ? "'" : ", '") + to_printable(std::invoke(name, items.data()[i])) + "'";
  return items.size() > max_count
             ? text + " and " + std::to_string(items.size() - max_count) + " more"
             : text;
}

// Describes what a failed download or checkout left in place of a file, given at least its first
// four bytes. Returns "" if `signature` matches no known signature.
inline std::string_view detect_file_type(std::string_view signature) {
  if (signature.empty()) return "it is empty";
  if (signature.starts_with("vers")) return "it is a Git LFS pointer; run `git lfs pull`";
  if (signature.starts_with("PK\3\4")) return "it is a ZIP archive";
  const std::size_t first = signature.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (first != signature.npos && signature[first] == '<')
    return "it is an HTML page, probably from a failed download";
  return "";
}

}  // namespace ffwd::detail

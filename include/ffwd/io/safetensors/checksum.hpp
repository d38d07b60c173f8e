// A fast, non-cryptographic 64-bit checksum. docs/files.md specifies it.
#pragma once

#include <bit>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

#include "ffwd/core/compiler.hpp"
#include "ffwd/core/random.hpp"
#include "ffwd/io/bytes.hpp"

namespace ffwd::detail {

// Every step is a bijection, so a change within one word always changes the result.
inline std::uint64_t compute_checksum(std::string_view bytes, std::uint64_t seed) {
  std::uint64_t lanes[4] = {};
  std::uint64_t sum = mix(seed, bytes.size());
  for (; bytes.size() >= sizeof lanes; bytes.remove_prefix(sizeof lanes)) {
    FFWD_UNROLL
    for (std::size_t i = 0; i < 4; ++i)
      lanes[i] = std::rotl(
          (lanes[i] ^ decode<std::uint64_t>(bytes.data() + 8 * i)) * 0x9E3779B97F4A7C15U, 29);
  }
  for (const std::uint64_t lane : lanes) sum = mix(sum, lane);
  for (const char byte : bytes) sum = mix(sum, static_cast<unsigned char>(byte));
  return sum;
}

inline std::string to_hex(std::uint64_t value) {
  char digits[16];
  const std::string text(digits, std::to_chars(digits, digits + 16, value, 16).ptr);
  return std::string(16 - text.size(), '0') + text;
}

}  // namespace ffwd::detail

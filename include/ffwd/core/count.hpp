// Integer parameters that accept any integer type, without a narrowing error or wraparound.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "ffwd/core/error.hpp"

namespace ffwd {

/// The signed type of sizes and indices. It equals Eigen's default `Eigen::Index`.
using Index = std::ptrdiff_t;

/// Any integer type except `bool`.
template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

/// A size, a count or an index. It converts from any integer type, and to Index.
class Count {
 public:
  /// Throws Error if `value` does not fit in an Index.
  template <Integer I>
  constexpr Count(I value) : value_(static_cast<Index>(value)) {
    if (!std::in_range<Index>(+value))
      detail::throw_error(
          {"the count ", +value, " is out of range; expected at most ", PTRDIFF_MAX});
  }
  /// The value.
  constexpr operator Index() const { return value_; }

 private:
  Index value_;
};

/// A random seed. One seed gives the same weights and shuffles under every compiler and standard
/// library.
class Seed {
 public:
  /// Throws Error if `value` is negative.
  template <Integer I>
  constexpr Seed(I value) : value_(static_cast<std::uint64_t>(value)) {
    if (std::cmp_less(+value, 0))
      detail::throw_error({"seed is ", +value, " but must not be negative"});
  }
  /// The value.
  constexpr operator std::uint64_t() const { return value_; }

 private:
  std::uint64_t value_;
};

namespace detail {

// Returns `value`. Throws, naming the parameter `name`, if it is below `min_value`.
inline Index check_count(Index min_value, Index value, std::string_view name) {
  if (value < min_value) throw_error({name, " is ", value, " but must be at least ", min_value});
  return value;
}

}  // namespace detail
}  // namespace ffwd

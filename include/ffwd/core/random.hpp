// A random number generator whose results are the same under every standard library, unlike those
// of <random>'s distributions and of std::shuffle.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <span>
#include <utility>

namespace ffwd::detail {

// Combines `value` into `hash`, with the output function of SplitMix64 (Steele, Lea and Flood,
// 2014).
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  std::uint64_t x = hash + (value + 1) * 0x9E3779B97F4A7C15U;
  x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9U;
  x = (x ^ (x >> 27U)) * 0x94D049BB133111EBU;
  return x ^ (x >> 31U);
}

// The counter-based form of SplitMix64.
class Random {
 public:
  explicit Random(std::uint64_t seed) : seed_(mix(seed, 0)) {}

  std::uint64_t bits() { return mix(seed_, counter_++); }

  // In [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }

  // Mean 0 and variance 1, by the Box–Muller transform.
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  // In [0, bound): the top 32 bits of a 96-bit product, so the bias is below 2⁻³².
  std::uint32_t draw_index(std::uint32_t bound) {
    const std::uint64_t x = bits();
    return static_cast<std::uint32_t>(((x >> 32U) * bound + ((x & 0xFFFFFFFFU) * bound >> 32U)) >>
                                      32U);
  }

  // Fills `order` with a random permutation of 0, 1, 2, ...
  void permute(std::span<std::uint32_t> order) {
    for (std::uint32_t i = 0; i < order.size(); ++i) {
      const std::uint32_t other = draw_index(i + 1);
      order[i] = i;
      std::swap(order[i], order[other]);
    }
  }

 private:
  std::uint64_t seed_;
  std::uint64_t counter_ = 0;
};

}  // namespace ffwd::detail

// Arithmetic on sizes and indices.
#pragma once

#include <cstddef>

namespace ffwd::detail {

using Index = std::ptrdiff_t;

// Windows defines macros named min and max, which break std::min and std::max.
constexpr Index min_index(Index a, Index b) { return a < b ? a : b; }
constexpr Index max_index(Index a, Index b) { return a < b ? b : a; }
constexpr Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return divide_up(a, b) * b; }

// The size, a multiple of `alignment`, of each of the fewest equal blocks that cover `size` and are
// about `max_size` or less.
constexpr Index get_balanced_block_size(Index size, Index max_size, Index alignment) {
  return size <= max_size ? size : round_up(divide_up(size, divide_up(size, max_size)), alignment);
}

// One of `count` nearly equal, contiguous ranges into which a job is split.
struct WorkPartition {
  Index index = 0;
  Index count = 1;

  // The bounds of this range among `size` elements. Interior bounds are multiples of `alignment`.
  Index begin(Index size, Index alignment) const {
    if (index == 0) return 0;
    return min_index(size, divide_up(size, alignment) * index / count * alignment);
  }
  Index end(Index size, Index alignment) const {
    return index + 1 == count ? size : WorkPartition{index + 1, count}.begin(size, alignment);
  }
};

// Elements in a 64-byte cache line, which is also the widest SIMD pack.
template <class T>
inline constexpr Index cache_line_elements = 64 / sizeof(T);

}  // namespace ffwd::detail

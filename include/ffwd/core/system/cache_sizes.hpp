// The sizes of one core's data caches.
#pragma once

#if defined(__linux__)
#include <unistd.h>
#endif

#include "ffwd/core/index.hpp"

namespace ffwd::detail {

// In bytes. The defaults hold on every current x86-64 and AArch64 core. A blocking that changes the
// order of a sum must use the defaults, so that results do not depend on the processor model.
struct CacheSizes {
  Index l1 = 32 * 1024;
  Index l2 = 512 * 1024;
};

inline CacheSizes get_cache_sizes() {
  CacheSizes sizes;
#if defined(_SC_LEVEL1_DCACHE_SIZE)
  // An unknown size is reported as 0 or -1.
  sizes.l1 = min_index(max_index(sizes.l1, sysconf(_SC_LEVEL1_DCACHE_SIZE)), 2 * sizes.l1);
  sizes.l2 = min_index(max_index(sizes.l2, sysconf(_SC_LEVEL2_CACHE_SIZE)), 4 * sizes.l2);
#endif
  return sizes;
}

// The default sizes, in elements.
template <class S>
inline constexpr Index l1_elements = CacheSizes{}.l1 / Index{sizeof(S)};
template <class S>
inline constexpr Index l2_elements = CacheSizes{}.l2 / Index{sizeof(S)};

}  // namespace ffwd::detail

// Requests transparent huge pages for large arrays.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace ffwd::detail {

// Call it before the memory is first written. Huge pages fault in several times faster, and random
// access to them causes fewer TLB misses.
inline void prefer_huge_pages([[maybe_unused]] void* memory,
                              [[maybe_unused]] std::size_t byte_count) {
#if defined(MADV_HUGEPAGE)
  constexpr std::size_t huge_page_size = 2UZ << 20U;
  const std::size_t alignment_offset = -reinterpret_cast<std::uintptr_t>(memory) % huge_page_size;
  if (byte_count < alignment_offset + huge_page_size) return;
  madvise(static_cast<char*>(memory) + alignment_offset,
          (byte_count - alignment_offset) / huge_page_size * huge_page_size, MADV_HUGEPAGE);
#endif
}

}  // namespace ffwd::detail

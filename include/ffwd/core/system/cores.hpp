// The number of cores available to this process.
#pragma once

#include <algorithm>
#include <atomic>
#include <thread>

#if defined(__linux__)
#include <sched.h>

#include "ffwd/core/system/cgroup.hpp"
#endif

namespace ffwd::detail {

#if defined(__linux__)
// Reading the quota takes longer than a small network's prediction, so it is cached. A static with
// a dynamic initializer would hold a lock during the read, which fork() could copy.
inline int get_cached_cpu_quota() {
  static std::atomic<int> quota = 0;
  if (quota == 0) quota = cgroup::read_cpu_quota();
  return quota;
}
#endif

// Returns the minimum of this thread's affinity count and the process's CPU quota.
inline int get_usable_core_count() {
  const auto get_online_count = [] {
    return (std::max)(1, static_cast<int>(std::thread::hardware_concurrency()));
  };
#if defined(__linux__)
  cpu_set_t affinity_mask;
  const int allowed_count = sched_getaffinity(0, sizeof affinity_mask, &affinity_mask) == 0
                                ? CPU_COUNT(&affinity_mask)
                                : get_online_count();
  return (std::min)(allowed_count, get_cached_cpu_quota());
#else
  return get_online_count();
#endif
}

}  // namespace ffwd::detail

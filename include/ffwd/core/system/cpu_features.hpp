// CPU features that are queried or enabled through the operating system.
#pragma once

#if defined(__linux__)
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace ffwd::detail {

#if defined(__linux__) && defined(__x86_64__)
// The constants are from Linux's Documentation/arch/x86/xstate.rst.
inline constexpr long xfeature_tile_data = 18;

inline bool has_amx_permission() {
  constexpr long arch_get_xcomp_perm = 0x1022;
  unsigned long permission_mask = 0;
  return syscall(SYS_arch_prctl, arch_get_xcomp_perm, &permission_mask) == 0 &&
         (permission_mask >> xfeature_tile_data & 1U) != 0;
}

inline bool request_amx_permission() {
  constexpr long arch_req_xcomp_perm = 0x1023;
  return syscall(SYS_arch_prctl, arch_req_xcomp_perm, xfeature_tile_data) == 0;
}
#else
inline bool has_amx_permission() { return false; }
inline bool request_amx_permission() { return false; }
#endif

inline bool has_neon_dot_product() {
#if defined(__ARM_FEATURE_DOTPROD)
  return true;
#elif defined(__linux__) && defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

}  // namespace ffwd::detail

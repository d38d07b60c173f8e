// Per-thread processor state: floating-point traps, rounding and denormal handling, and the
// spin-wait hint.
#pragma once

#include <cfenv>
#include <cstdint>
#include <type_traits>

#include "ffwd/core/compiler.hpp"

#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#endif

namespace ffwd::detail {

#if defined(__x86_64__) || defined(_M_X64)
using FloatMode = unsigned;
// Round-to-nearest, with the six exceptions masked. The inexact flag is set, as it is in nearly
// every program, so that a switch changes no flag.
inline constexpr FloatMode default_mode = 0x1F80 | 0x20;
inline constexpr FloatMode flushing_mode = default_mode | 0x8040;  // MXCSR.FTZ and MXCSR.DAZ
#if defined(__GNUC__)
// _mm_getcsr() would also load the stored value, which delays a dependent call by 9 ns on Zen 3.
inline void save_float_mode(FloatMode& mode) { asm volatile("stmxcsr %0" : "=m"(mode)); }

// AMD processors predict the value of an MXCSR write by a hash of its address. If two writes of
// different values collide, each takes 15 ns longer. On Zen 3 that happens to one pair in 32, but
// not at this distance, and on Zen 5 to those that share a cache line.
__attribute__((aligned(128), noinline)) inline void set_float_mode(const FloatMode& mode,
                                                                   bool begins_flushing) {
  asm volatile(
      "test %1, %1\n"
      "jnz 1f\n"
      "ldmxcsr %0\n"
      "jmp 2f\n"
      ".p2align 6\n"
      "1: ldmxcsr %0\n"
      "2:"
      :
      : "m"(mode), "q"(begins_flushing)
      : "cc", "memory");
}
#else
inline void save_float_mode(FloatMode& mode) { mode = _mm_getcsr(); }
inline void set_float_mode(FloatMode mode, bool /*begins_flushing*/) { _mm_setcsr(mode); }
#endif
inline void spin_once() { _mm_pause(); }
#elif defined(__aarch64__) && defined(__GNUC__)
using FloatMode = std::uint64_t;
inline constexpr FloatMode default_mode = 0;           // round-to-nearest, with no trap enabled
inline constexpr FloatMode flushing_mode = 1U << 24U;  // FPCR.FZ
inline void save_float_mode(FloatMode& mode) { asm volatile("mrs %0, fpcr" : "=r"(mode)); }
inline void set_float_mode(FloatMode mode, bool /*begins_flushing*/) {
  asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
inline void spin_once() { asm volatile("yield"); }
#else
using FloatMode = unsigned;
inline constexpr FloatMode default_mode = 0;
inline constexpr FloatMode flushing_mode = 0;
inline void save_float_mode(FloatMode& mode) { mode = 0; }
inline void set_float_mode(FloatMode /*mode*/, bool /*begins_flushing*/) {}
inline void spin_once() {}
#endif

// Masks traps through <cfenv>. That is slow, but also covers the x87 unit, which computes in long
// double, and the architectures that have no FloatMode of their own.
class FenvGuard {
 public:
  FenvGuard() {
    std::feholdexcept(&saved_environment_);
    std::fesetround(FE_TONEAREST);
  }
  ~FenvGuard() { std::fesetenv(&saved_environment_); }

 private:
  std::fenv_t saved_environment_{};
};

// Sets this thread's mode for its scope, and then restores it, on x86 with the exception flags.
// Nothing waits for the saved mode, so it suits frequent, short calls.
template <class S, const FloatMode& Mode>
class FloatModeGuard {
 public:
  FloatModeGuard() {
    save_float_mode(saved_mode_);
    set_float_mode(Mode, Mode == flushing_mode);
  }
  ~FloatModeGuard() { set_float_mode(saved_mode_, /*begins_flushing=*/false); }
  FloatModeGuard(const FloatModeGuard&) = delete;
  FloatModeGuard& operator=(const FloatModeGuard&) = delete;

 private:
  struct Empty {};

  std::conditional_t<sizeof(S) <= 8 && flushing_mode != 0, Empty, FenvGuard> fenv_guard_;
  FloatMode saved_mode_;
};

// In its scope, arithmetic in S rounds to nearest and does not trap, whatever the host program has
// enabled. The kernels rely on infinities, and compute on the unspecified values in their padding.
template <class S>
class FpTrapGuard : FloatModeGuard<S, default_mode> {};

// Also flushes denormal numbers to zero. An optimizer's state decays into that range, where many
// processors take a hundred cycles per operation.
template <class S = double>
class FlushDenormalsGuard : FloatModeGuard<S, flushing_mode> {};

}  // namespace ffwd::detail

// Macros that abstract the compiler and the processor architecture.
#pragma once

#include <version>

// __cpp_explicit_this_parameter is not tested: MSVC 19.44 and Apple Clang 17 implement explicit
// object parameters, but do not define it.
#if !defined(__cpp_lib_containers_ranges)
#error "ffwd needs C++23: build with -std=c++23, and GCC 16 or Clang 22"
#endif

#if defined(__GNUC__) && !defined(FFWD_NO_VECTOR_EXTENSIONS)
#define FFWD_VECTORS 1
#else
#define FFWD_VECTORS 0
#endif

#if FFWD_VECTORS && defined(__x86_64__)
#define FFWD_X86 1
#else
#define FFWD_X86 0
#endif

// Without vector extensions, x86-64 still gets AVX2, from simd/register.hpp.
#if !FFWD_VECTORS && (defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC)))
#define FFWD_INTRINSICS 1
#else
#define FFWD_INTRINSICS 0
#endif

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define FFWD_EXCEPTIONS 1
#define FFWD_TRY try
#define FFWD_CATCH_ALL catch (...)
#else
#define FFWD_EXCEPTIONS 0
#define FFWD_TRY if (true)
#define FFWD_CATCH_ALL else
#endif

#define FFWD_PRAGMA(text) _Pragma(#text)

// FFWD_KERNEL inlines every callee (`flatten`), so a policy that is defined outside the target
// region is compiled for the kernel's instruction set. The kernel itself is never inlined, so it
// has its own register allocation.
#if defined(__GNUC__)
#define FFWD_KERNEL __attribute__((flatten, noinline))
#define FFWD_NOINLINE __attribute__((noinline))
#define FFWD_COLD __attribute__((cold, noinline))  // optimized for size, which compiles faster
#define FFWD_SCHEDULING_BARRIER asm volatile("")
#define FFWD_ALIGN_CODE asm volatile(".p2align 6")
// Without the asm statement, GCC infers that a function which only prefetches is pure, and removes
// the call.
#define FFWD_PREFETCH(address)         \
  __extension__({                      \
    __builtin_prefetch(address, 0, 2); \
    asm volatile("");                  \
  })
#else
#define FFWD_KERNEL
#define FFWD_NOINLINE
#define FFWD_COLD
#define FFWD_SCHEDULING_BARRIER
#define FFWD_ALIGN_CODE static_cast<void>(0)
#define FFWD_PREFETCH(address) static_cast<void>(address)
#endif

#if defined(__clang__)
// Clang's `flatten` inlines one level. GCC's is recursive, and GCC rejects `always_inline` across
// targets.
#if FFWD_INTRINSICS
#define FFWD_INLINE inline
#else
#define FFWD_INLINE __attribute__((always_inline)) inline
#endif
#define FFWD_UNROLL FFWD_PRAGMA(unroll)
#define FFWD_BEGIN_TARGET(features) \
  FFWD_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define FFWD_END_TARGET FFWD_PRAGMA(clang attribute pop)
#elif defined(__GNUC__)
#define FFWD_INLINE inline
#define FFWD_UNROLL FFWD_PRAGMA(GCC unroll 16)
#define FFWD_BEGIN_TARGET(features) FFWD_PRAGMA(GCC push_options) FFWD_PRAGMA(GCC target(features))
#define FFWD_END_TARGET FFWD_PRAGMA(GCC pop_options)
#else
#define FFWD_INLINE inline
#define FFWD_UNROLL
#define FFWD_BEGIN_TARGET(features)
#define FFWD_END_TARGET
#endif

// Selects lanes, by index, from the concatenation of the vectors `a` and `b`.
#if !FFWD_VECTORS
#define FFWD_SHUFFLE(a, b, ...) (a).template shuffled<__VA_ARGS__>(b)
#else
#define FFWD_SHUFFLE __builtin_shufflevector
#endif

// A function's signature as text, and what precedes the first template argument in
// get_policy_name()'s.
#if defined(__GNUC__)
#define FFWD_SIGNATURE __PRETTY_FUNCTION__
#define FFWD_BEFORE_POLICY "Policy = "
#else
#define FFWD_SIGNATURE __FUNCSIG__
#define FFWD_BEFORE_POLICY "get_policy_name<"
#endif

// detect_isa() tests for the same features.
#define FFWD_BEGIN_AVX2 FFWD_BEGIN_TARGET("avx2,fma,popcnt")
#define FFWD_BEGIN_AVX512 FFWD_BEGIN_TARGET("avx512f,avx512dq,avx2,fma,popcnt")

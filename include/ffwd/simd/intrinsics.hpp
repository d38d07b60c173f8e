// The compiler's intrinsics for the instruction sets that ffwd uses.
#pragma once

#include "ffwd/core/compiler.hpp"

#if FFWD_X86 && !defined(__clang__) && !defined(_IMMINTRIN_H_INCLUDED)
// GCC takes over a second to parse all of <immintrin.h>, and a quarter of that for these parts of
// it. They may be included only while its guard is defined.
#include <smmintrin.h>
#define _IMMINTRIN_H_INCLUDED  // NOLINT(bugprone-reserved-identifier)
// clang-format off
#include <avxintrin.h>
#include <avx2intrin.h>
#include <fmaintrin.h>
#include <avx512fintrin.h>
#include <avx512dqintrin.h>
// clang-format on
#undef _IMMINTRIN_H_INCLUDED
#elif FFWD_X86
#include <immintrin.h>
#elif FFWD_VECTORS && defined(__aarch64__)
#include <arm_neon.h>
#endif

// The GEMM kernels, compiled for every instruction set.
#pragma once

#include <cstring>

#include "ffwd/kernels/gemm/params.hpp"
#include "ffwd/simd/math.hpp"

#define FFWD_EACH_ISA "ffwd/kernels/gemm/tiles.inc"
#include "ffwd/simd/each_isa.hpp"

#define FFWD_EACH_ISA "ffwd/kernels/gemm/rows.inc"
#include "ffwd/simd/each_isa.hpp"

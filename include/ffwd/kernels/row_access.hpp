// Access to one row of a block by a kernel that reduces along rows.
#pragma once

#include "ffwd/kernels/block.hpp"
#include "ffwd/simd/math.hpp"

#define FFWD_EACH_ISA "ffwd/kernels/row_access.inc"
#include "ffwd/simd/each_isa.hpp"

// The elementwise kernels, compiled for every instruction set.
#pragma once

#include <utility>

#include "ffwd/kernels/block.hpp"
#include "ffwd/simd/math.hpp"

namespace ffwd::detail {

enum class BinaryOperation { Add, Multiply };

}  // namespace ffwd::detail

#define FFWD_EACH_ISA "ffwd/kernels/elementwise.inc"
#include "ffwd/simd/each_isa.hpp"

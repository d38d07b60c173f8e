// Indirect calls that pass packs in registers.
#pragma once

#include "ffwd/simd/pack.hpp"

namespace ffwd::detail {

// The type of such a kernel depends on the instruction set, so a plan holds it as this.
using ErasedKernel = void (*)();

template <class Kernel>
ErasedKernel erase_kernel(Kernel kernel) {
  return reinterpret_cast<ErasedKernel>(kernel);
}

// The base of a kernel's arguments, in a chain of kernels of which each ends by calling the next.
struct KernelLink {
  ErasedKernel kernel;
};

}  // namespace ffwd::detail

#define FFWD_EACH_ISA "ffwd/simd/pack_calls.inc"
#include "ffwd/simd/each_isa.hpp"

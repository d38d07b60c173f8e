// Runs a program on arrays of values.
#pragma once

#include "ffwd/autodiff/program.hpp"

#define FFWD_EACH_ISA "ffwd/autodiff/run.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

// The number of elements that a step processes at a time, chosen so that all temporaries stay in
// L1.
template <class S>
Index get_program_chunk_size(const Program& program) {
  return max_index(1, Program::min_scratch_size / cache_line_elements<S> / program.slot_count()) *
         cache_line_elements<S>;
}

template <class S>
Index get_program_scratch_size(const Program& program) {
  return get_program_chunk_size<S>(program) * program.slot_count();
}

// Each array has `size` values, and is padded to a whole number of cache lines.
template <class S>
void run_program(Isa isa, const Program& program, S* const* arrays, Index size, S* scratch) {
  FFWD_SELECT_KERNEL(S, isa, run_steps<S>)(program.steps(), arrays, size, scratch,
                                           get_program_chunk_size<S>(program));
}

}  // namespace ffwd::detail

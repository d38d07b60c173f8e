// The interface of a GEMM whose operands are rounded to fewer bits. packed_gemm.hpp implements it,
// and is compiled only by a program that names a precision.
#pragma once

#include "ffwd/kernels/gemm/params.hpp"
#include "ffwd/simd/isa.hpp"

namespace ffwd::detail {

// One precision on one kind of processor. It has no state.
template <class S>
class LowPrecisionGemm {
 public:
  // Whether an m x k x n product is faster than in S. A prepacked b has been rounded in advance.
  virtual bool is_profitable(Index m, Index n, Index k, bool is_prepacked) const = 0;

  // The speedup over S, which SparsityTest compares with that of the sparse kernel.
  virtual double get_speedup() const = 0;

  // The elements of S that prepack() writes, and that multiply() needs as scratch memory.
  virtual Index get_prepacked_size(Index n, Index k) const = 0;
  virtual Index get_scratch_size(Index m, Index n, Index k, bool is_prepacked) const = 0;

  virtual void prepack(const Block<S>& b, S* to) const = 0;

  // Gives each tile of initial + a b in `region` to `sink`. A tile is in scratch memory, or else in
  // p.c if that has data. `initial` is at most a bias. `prepacked_b` is the result of prepack(), or
  // null.
  virtual void multiply(const GemmParams<S>& p, const S* prepacked_b, const GemmRegion& region,
                        ThreadScratch<S>& scratch, const TileSink<S>& sink) const = 0;

 protected:
  ~LowPrecisionGemm() = default;
};

// Null where float would be as fast.
template <LaneFormat Format>
const LowPrecisionGemm<float>* find_packed_gemm(Isa isa);

}  // namespace ffwd::detail

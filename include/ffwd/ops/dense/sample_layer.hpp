// Small dense layers, bound to the kernels that take one sample at a time.
#pragma once

#include "ffwd/core/system/cache_sizes.hpp"
#include "ffwd/kernels/gemm/kernels.hpp"
#include "ffwd/ops/dense/operands.hpp"

namespace ffwd::detail {

// The columns of a layer that one kernel computes. The link with the first column ends its layer.
template <class S>
struct SampleLink : KernelLink {
  Index weight_offset, weight_stride;  // in a ParameterStore
  Index bias_offset;                   // or -1
  Index output_offset;                 // in the workspace
  Index k;
  Index last_col;  // the start of its last panel, counted from its first

  // Of the whole layer.
  Index size, pack_count;
  const Activation<S>* activation;  // or null
  Isa isa;
  bool ends_layer;
  const KernelLink* next = nullptr;
};

// Layers of which each reads the one before.
template <class S>
struct SampleChain {
  Slot input;
  const SampleLink<S>* first;
  Slot outputs;  // that are copied to Frame::outputs, if any
};

}  // namespace ffwd::detail

#define FFWD_EACH_ISA "ffwd/ops/dense/sample_kernels.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

// A 64-byte pack would straddle the cache lines of a narrow row.
template <class S>
constexpr Isa get_row_isa(Isa isa, Index cols) {
  return isa == Isa::avx512 && is_narrow<S>(cols) && is_isa_compiled(Isa::avx2) ? Isa::avx2 : isa;
}

template <class S>
constexpr bool serves_narrow_rows(Isa isa) {
  return get_row_isa<S>(isa, 1) == isa;
}

template <class S>
using Narrow = IsaFilter<S, &serves_narrow_rows<S>>;

// Appends a link for a layer's panels of 8 packs, and up to two for the rest.
template <class S>
FFWD_COLD void add_sample_links(const DenseForward<S>& dense, List<SampleLink<S>>& links) {
  const Index n = dense.weights.cols;
  const Index k = dense.weights.rows;
  const Index lanes = get_lane_count<S>(dense.isa);
  const ErasedKernel dot_kernel =
      is_narrow<S>(n) ? FFWD_SELECT_KERNEL(Narrow<S>, dense.isa, find_dot_kernel<S>)(n, k)
                      : nullptr;
  for (Index end = divide_up(n, lanes); end > 0;) {
    const Index rest = end % 8;
    const Index pack_count = rest == 0 ? 8 : rest > 4 ? rest / 2 : rest;
    const Index count = rest == 0 ? end : pack_count;
    const Index col = (end -= count) * lanes;
    links.push_back(
        {{dot_kernel != nullptr
              ? dot_kernel
              : FFWD_SELECT_KERNEL(S, dense.isa, select_panel_kernel<S>)(pack_count, k)},
         dense.weights.offset + col,
         dense.weights.stride,
         dense.bias ? dense.bias.offset + col : -1,
         dense.output.offset + col,
         k,
         (count - pack_count) * lanes,
         n,
         divide_up(n, lanes),
         dense.fused.activation,
         dense.isa,
         col == 0});
  }
}

// Chains `links` in order, and returns the address at which the plan keeps them.
template <class S>
FFWD_COLD const SampleLink<S>* finish_sample_links(PlanBuilder<S>& builder,
                                                   List<SampleLink<S>> links) {
  const auto stored = std::make_shared<List<SampleLink<S>>>(std::move(links));
  for (Index i = 1; i < stored->count(); ++i) (*stored)[i - 1].next = &(*stored)[i];
  builder.keep_alive(stored);
  return stored->data();
}

}  // namespace ffwd::detail

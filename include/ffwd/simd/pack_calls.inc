// The types in which a pack crosses a call. Included once for each instruction set by
// pack_calls.hpp.
//
// Only a kernel of the same instruction set may make the call. GCC emits no vzeroupper in the
// callee, and SSE code that followed would stall for 100 cycles.

// The Windows ABI passes a vector by value in memory, which MinGW does not align.
#if defined(_WIN32) || !FFWD_VECTORS
template <class S>
using PackArgument = const Pack<S>::Raw&;
template <class S>
using PackResult = Pack<S>;
#else
template <class S>
using PackArgument = Pack<S>::Raw;
template <class S>
using PackResult = Pack<S>::Raw;
#endif

template <class S>
FFWD_INLINE PackResult<S> to_result(const Pack<S>& x) {
  if constexpr (std::is_same_v<PackResult<S>, Pack<S>>)
    return x;
  else
    return x.raw;
}

template <class S>
FFWD_INLINE Pack<S> from_result(const PackResult<S>& x) {
  if constexpr (std::is_same_v<PackResult<S>, Pack<S>>)
    return x;
  else
    return Pack<S>::from_raw(x);
}

// Calls `kernel`, which returns a pack. Its parameters must be a pack, and then exactly
// `Arguments`.
template <class S, class... Arguments>
FFWD_INLINE PackResult<S> call_with_pack(ErasedKernel kernel, const Pack<S>& x,
                                         Arguments... arguments) {
  return reinterpret_cast<PackResult<S> (*)(PackArgument<S>, Arguments...)>(kernel)(x.raw,
                                                                                    arguments...);
}

// Continues a chain, whose kernels share `context`, on `values` and their last pack. If `link` is
// null, returns that pack.
template <class S>
FFWD_INLINE PackResult<S> run_link(const Pack<S>& last_pack, const KernelLink* link,
                                   const void* context, const S* values) {
  return link == nullptr ? to_result(last_pack)
                         : call_with_pack(link->kernel, last_pack, link, context, values);
}

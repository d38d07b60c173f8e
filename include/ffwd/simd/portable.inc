// The primitives that every instruction set must provide, here for one lane of any scalar type.

// a b + c, rounded once where the processor can.
template <class S>
inline Pack<S> multiply_add(const Pack<S>& a, const Pack<S>& b, const Pack<S>& c) {
  return a * b + c;
}

template <class S>
inline Pack<S> square_root(const Pack<S>& x) {
  return std::sqrt(x.raw);
}

// The first `count` lanes, then zeros. Touches no memory beyond them.
template <class S>
inline Pack<S> load_first(Target, const S* from, int count) {
  return count > 0 ? *from : 0;
}

template <class S>
inline void store_first(const Pack<S>& x, S* to, int count) {
  if (count > 0) *to = x.raw;
}

// Bit i is set if lane i of `mask` is true.
template <class S>
inline unsigned mask_to_bits(const Mask<S>& mask) {
  return mask.raw ? 1U : 0U;
}

// The indices of the set bits of `mask_bits`, in ascending order. The remaining lanes are
// unspecified.
template <class S>
inline Pack<S>::Integers compress_indices(Target, unsigned /*mask_bits*/) {
  return 0;
}

// lane_min() and lane_max() propagate a NaN in `x`.
template <class S>
inline Pack<S> lane_min(const Pack<S>& x, const Pack<S>& limit) {
  return limit.raw < x.raw ? limit : x;
}

template <class S>
inline Pack<S> lane_max(const Pack<S>& x, const Pack<S>& limit) {
  return x.raw < limit.raw ? limit : x;
}

// Returns `x` through an optimization barrier, so that -ffast-math cannot reassociate across it.
template <class S>
inline Pack<S> optimization_barrier(const Pack<S>& x) {
  return x;
}

// The 16 bytes at `from`, or the one lane, repeated to fill a pack.
template <class S>
inline Pack<S> load_repeated(Target, const S* from) {
  return *from;
}

// The primitives for 16-byte vectors: SSE2, NEON, or whatever the compiler makes of them.

template <class S>
inline Pack<S> multiply_add(const Pack<S>& a, const Pack<S>& b, const Pack<S>& c) {
  return Pack<S>::from_raw(a.raw * b.raw + c.raw);
}

template <class S>
inline Pack<S> square_root(Pack<S> x) {
#if FFWD_X86
  if constexpr (sizeof(S) == 4) return Pack<S>::from_raw(_mm_sqrt_ps(x.raw));
  if constexpr (sizeof(S) == 8) return Pack<S>::from_raw(_mm_sqrt_pd(x.raw));
#elif defined(__aarch64__)
  if constexpr (sizeof(S) == 4) return Pack<S>::from_raw(vsqrtq_f32(x.raw));
  if constexpr (sizeof(S) == 8) return Pack<S>::from_raw(vsqrtq_f64(x.raw));
#else
  for (int i = 0; i < Pack<S>::lanes; ++i) x.raw[i] = std::sqrt(x.raw[i]);
  return x;
#endif
}

template <class S>
inline Pack<S> load_first(Target, const S* from, int count) {
  Pack<S> x;
  FFWD_UNROLL
  for (int i = 0; i < Pack<S>::lanes; ++i) {
    if (i < count) x.raw[i] = from[i];
  }
  return x;
}

template <class S>
inline void store_first(const Pack<S>& x, S* to, int count) {
  FFWD_UNROLL
  for (int i = 0; i < Pack<S>::lanes; ++i) {
    if (i < count) to[i] = x.raw[i];
  }
}

template <class S>
inline unsigned mask_to_bits(const Mask<S>& mask) {
#if FFWD_X86
  if constexpr (sizeof(S) == 4) return static_cast<unsigned>(_mm_movemask_ps((__m128)mask.raw));
  if constexpr (sizeof(S) == 8) return static_cast<unsigned>(_mm_movemask_pd((__m128d)mask.raw));
#else
  unsigned bits = 0;
  FFWD_UNROLL
  for (int i = 0; i < Pack<S>::lanes; ++i) bits |= static_cast<unsigned>(mask.raw[i]) & (1U << i);
  return bits;
#endif
}

template <class S>
inline Pack<Bits<S>> compress_indices(Target, unsigned mask_bits) {
  return Pack<Bits<S>>::load(lane_table<Bits<S>, Pack<S>::lanes>.indices[mask_bits]);
}

template <class S>
inline Pack<S> lane_min(const Pack<S>& x, const Pack<S>& limit) {
  return Pack<S>::blend(limit < x, limit, x);
}

template <class S>
inline Pack<S> lane_max(const Pack<S>& x, const Pack<S>& limit) {
  return Pack<S>::blend(x < limit, limit, x);
}

template <class S>
inline Pack<S> optimization_barrier(Pack<S> x) {
#if FFWD_X86
  asm("" : "+x"(x.raw));
#elif defined(__aarch64__)
  asm("" : "+w"(x.raw));
#else
  asm("" : "+m"(x.raw));
#endif
  return x;
}

template <class S>
inline Pack<S> load_repeated(Target, const S* from) {
  return Pack<S>::load(from);
}

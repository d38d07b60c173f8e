// The primitives for AVX2 with FMA.

template <class S>
inline Pack<S> multiply_add(const Pack<S>& a, const Pack<S>& b, const Pack<S>& c) {
  if constexpr (sizeof(S) == 4) return Pack<S>::from_raw(_mm256_fmadd_ps(a.raw, b.raw, c.raw));
  if constexpr (sizeof(S) == 8) return Pack<S>::from_raw(_mm256_fmadd_pd(a.raw, b.raw, c.raw));
}

template <class S>
inline Pack<S> square_root(const Pack<S>& x) {
  if constexpr (sizeof(S) == 4) return Pack<S>::from_raw(_mm256_sqrt_ps(x.raw));
  if constexpr (sizeof(S) == 8) return Pack<S>::from_raw(_mm256_sqrt_pd(x.raw));
}

template <class S>
inline Pack<S> load_first(Target, const S* from, int count) {
  const auto lane_mask = (__m256i)(Pack<S>::iota() < count).raw;
  if constexpr (sizeof(S) == 4) return Pack<S>::from_raw(_mm256_maskload_ps(from, lane_mask));
  if constexpr (sizeof(S) == 8) return Pack<S>::from_raw(_mm256_maskload_pd(from, lane_mask));
}

template <class S>
inline void store_first(const Pack<S>& x, S* to, int count) {
  const auto lane_mask = (__m256i)(Pack<S>::iota() < count).raw;
  if constexpr (sizeof(S) == 4) _mm256_maskstore_ps(to, lane_mask, x.raw);
  if constexpr (sizeof(S) == 8) _mm256_maskstore_pd(to, lane_mask, x.raw);
}

template <class S>
inline unsigned mask_to_bits(const Mask<S>& mask) {
  if constexpr (sizeof(S) == 4) return static_cast<unsigned>(_mm256_movemask_ps((__m256)mask.raw));
  if constexpr (sizeof(S) == 8) return static_cast<unsigned>(_mm256_movemask_pd((__m256d)mask.raw));
}

template <class S>
inline Pack<Bits<S>> compress_indices(Target, unsigned mask_bits) {
  return Pack<Bits<S>>::load(lane_table<Bits<S>, Pack<S>::lanes>.indices[mask_bits]);
}

template <class S>
inline Pack<S> lane_min(const Pack<S>& x, const Pack<S>& limit) {
  if constexpr (sizeof(S) == 4) return Pack<S>::from_raw(_mm256_min_ps(limit.raw, x.raw));
  if constexpr (sizeof(S) == 8) return Pack<S>::from_raw(_mm256_min_pd(limit.raw, x.raw));
}

template <class S>
inline Pack<S> lane_max(const Pack<S>& x, const Pack<S>& limit) {
  if constexpr (sizeof(S) == 4) return Pack<S>::from_raw(_mm256_max_ps(limit.raw, x.raw));
  if constexpr (sizeof(S) == 8) return Pack<S>::from_raw(_mm256_max_pd(limit.raw, x.raw));
}

template <class S>
inline Pack<S> optimization_barrier(Pack<S> x) {
#if FFWD_VECTORS
  asm("" : "+x"(x.raw));
#elif defined(__GNUC__)
  asm("" : "+x"(x.raw.value));
#endif
  return x;
}

template <class S>
inline Pack<S> load_repeated(Target, const S* from) {
  return Pack<S>::from_raw(_mm256_broadcast_ps(reinterpret_cast<const __m128*>(from)));
}

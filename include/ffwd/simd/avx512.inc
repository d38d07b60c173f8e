// The primitives for AVX-512 (F and DQ).

template <class S>
inline Pack<S> multiply_add(const Pack<S>& a, const Pack<S>& b, const Pack<S>& c) {
  if constexpr (sizeof(S) == 4) return Pack<S>::from_raw(_mm512_fmadd_ps(a.raw, b.raw, c.raw));
  if constexpr (sizeof(S) == 8) return Pack<S>::from_raw(_mm512_fmadd_pd(a.raw, b.raw, c.raw));
}

template <class S>
inline Pack<S> square_root(const Pack<S>& x) {
  if constexpr (sizeof(S) == 4) return Pack<S>::from_raw(_mm512_sqrt_ps(x.raw));
  if constexpr (sizeof(S) == 8) return Pack<S>::from_raw(_mm512_sqrt_pd(x.raw));
}

template <class S>
inline Pack<S> load_first(Target, const S* from, int count) {
  const unsigned lane_mask = (1U << count) - 1;
  if constexpr (sizeof(S) == 4)
    return Pack<S>::from_raw(_mm512_maskz_loadu_ps(__mmask16(lane_mask), from));
  if constexpr (sizeof(S) == 8)
    return Pack<S>::from_raw(_mm512_maskz_loadu_pd(__mmask8(lane_mask), from));
}

template <class S>
inline void store_first(const Pack<S>& x, S* to, int count) {
  const unsigned lane_mask = (1U << count) - 1;
  if constexpr (sizeof(S) == 4) _mm512_mask_storeu_ps(to, __mmask16(lane_mask), x.raw);
  if constexpr (sizeof(S) == 8) _mm512_mask_storeu_pd(to, __mmask8(lane_mask), x.raw);
}

template <class S>
inline unsigned mask_to_bits(const Mask<S>& mask) {
  if constexpr (sizeof(S) == 4) return _mm512_movepi32_mask((__m512i)mask.raw);
  if constexpr (sizeof(S) == 8) return _mm512_movepi64_mask((__m512i)mask.raw);
}

// Uses merge masking, since on Zen 4 and 5 zero masking has a false dependency on the destination.
template <class S>
inline Pack<Bits<S>> compress_indices(Target, unsigned mask_bits) {
  using Integers = Pack<Bits<S>>;
  const auto indices = (__m512i)Integers::iota().raw;
  if constexpr (sizeof(S) == 4)
    return Integers::from_raw(_mm512_mask_compress_epi32(indices, __mmask16(mask_bits), indices));
  if constexpr (sizeof(S) == 8)
    return Integers::from_raw(_mm512_mask_compress_epi64(indices, __mmask8(mask_bits), indices));
}

template <class S>
inline Pack<S> lane_min(const Pack<S>& x, const Pack<S>& limit) {
  if constexpr (sizeof(S) == 4) return Pack<S>::from_raw(_mm512_min_ps(limit.raw, x.raw));
  if constexpr (sizeof(S) == 8) return Pack<S>::from_raw(_mm512_min_pd(limit.raw, x.raw));
}

template <class S>
inline Pack<S> lane_max(const Pack<S>& x, const Pack<S>& limit) {
  if constexpr (sizeof(S) == 4) return Pack<S>::from_raw(_mm512_max_ps(limit.raw, x.raw));
  if constexpr (sizeof(S) == 8) return Pack<S>::from_raw(_mm512_max_pd(limit.raw, x.raw));
}

template <class S>
inline Pack<S> optimization_barrier(Pack<S> x) {
  asm("" : "+v"(x.raw));
  return x;
}

// x 2ⁿ, for an integer n. The other sets have no such instruction.
template <class S>
inline Pack<S> scale_by_power_of_two(const Pack<S>& x, const Pack<S>& n) {
  if constexpr (sizeof(S) == 4) return Pack<S>::from_raw(_mm512_scalef_ps(x.raw, n.raw));
  if constexpr (sizeof(S) == 8) return Pack<S>::from_raw(_mm512_scalef_pd(x.raw, n.raw));
}

template <class S>
inline Pack<S> load_repeated(Target, const S* from) {
  return Pack<S>::from_raw(
      _mm512_maskz_broadcast_f32x4(0xFFFF, _mm_loadu_ps(reinterpret_cast<const float*>(from))));
}

// Bit tests, shuffles and reductions of packs, built on the primitives. Included once for each
// instruction set by pack.hpp.

// Whether |x| > `limit`, or x is a NaN. Magnitudes compare as their bit patterns do, and an integer
// comparison still detects a NaN under -ffast-math.
template <class S>
inline Mask<S> exceeds(const Pack<S>& x, S limit) {
  if constexpr (Pack<S>::lanes == 1) {
    return Mask<S>(!is_finite(x.raw) || std::abs(x.raw) > limit);
  } else {
    using Signed = Mask<S>::Raw;
    return Mask<S>((Signed)(optimization_barrier(x).bits() & ~Encoding<S>::sign).raw >
                   (Signed)Pack<S>(limit).raw);
  }
}

template <class S>
inline Mask<S> is_non_finite(const Pack<S>& x) {
  return exceeds(x, (std::numeric_limits<S>::max)());
}

template <class S>
inline Mask<S> is_nonzero(const Pack<S>& x) {
  return exceeds(x, S{0});
}

// Accumulates whether exceeds() is true for any of many packs, in fewer instructions than a mask
// per pack. It uses integer arithmetic, which cannot trap.
template <class S>
struct RangeChecker {
  S limit = (std::numeric_limits<S>::max)();
  Pack<S>::Integers signs{};  // A lane's sign bit is set once it has exceeded `limit`.

  void update(const Pack<S>& x) {
    if constexpr (Pack<S>::lanes == 1) {
      if (exceeds(x, limit).raw) signs = 1;
    } else {
      signs =
          signs | (Pack<S>(limit).bits() - (optimization_barrier(x).bits() & ~Encoding<S>::sign));
    }
  }

  // Compares integers. Clang may turn a test of a float's bits into a floating-point comparison, in
  // which a denormal bit pattern equals zero while denormals are flushed.
  bool all_within() const {
    using Signed = Mask<S>::Raw;
    if constexpr (Pack<S>::lanes == 1)
      return signs.raw == 0;
    else
      return mask_to_bits(Mask<S>((Signed)Pack<S>().raw > (Signed)signs.raw)) == 0;
  }
};

// Up to a pack of the `remaining` values at `from`. Lanes past them are zero.
template <class S>
inline Pack<S> load_n(const S* from, std::ptrdiff_t remaining) {
  if (remaining >= Pack<S>::lanes) return Pack<S>::load(from);
  return load_first(Target{}, from, static_cast<int>(remaining));
}

template <class S>
inline void store_n(const Pack<S>& x, S* to, std::ptrdiff_t remaining) {
  if (remaining >= Pack<S>::lanes) return x.store(to);
  store_first(x, to, static_cast<int>(remaining));
}

// x in the first `remaining` lanes, and `other` in the rest.
template <class S>
inline Pack<S> blend_first_n(const Pack<S>& x, std::ptrdiff_t remaining, const Pack<S>& other) {
  if (remaining >= Pack<S>::lanes) return x;
  return Pack<S>::blend(Pack<S>::iota() < remaining, x, other);
}

// Treats `a` and `b` as the rows of 2 × 2 matrices of `Width`-lane blocks, and transposes each
// matrix. For blocks of 4 bytes that would take twice the instructions, so they are interleaved
// instead, which has the same effect as first exchanging lanes 1 and 2 of every four.
template <int Width, class S, int... Lane>
inline void swap_blocks(Pack<S>& a, Pack<S>& b, std::integer_sequence<int, Lane...>) {
  constexpr int n = Pack<S>::lanes;
  constexpr auto get_source = [](int lane, int half) {
    const int col = lane - (lane & Width) + half * Width;
    const int exchanged = col % 4 == 1 ? col + 1 : col % 4 == 2 ? col - 1 : col;
    return (Width * sizeof(S) == 4 ? exchanged : col) + ((lane & Width) != 0 ? n : 0);
  };
  const auto top = FFWD_SHUFFLE(a.raw, b.raw, get_source(Lane, 0)...);
  b.raw = FFWD_SHUFFLE(a.raw, b.raw, get_source(Lane, 1)...);
  a.raw = top;
}

// Transposes a square of `lanes` packs.
template <class S, int Width = 1, class Row>
inline void transpose_square(Row* rows) {
  if constexpr (Width < Pack<S>::lanes) {
    FFWD_UNROLL
    for (int pair = 0; pair < Pack<S>::lanes / 2; ++pair) {
      const int i = pair / Width * 2 * Width + pair % Width;
      swap_blocks<Width>(rows[i], rows[i + Width],
                         std::make_integer_sequence<int, Pack<S>::lanes>{});
    }
    transpose_square<S, 2 * Width>(rows);
  } else if constexpr (sizeof(S) == 4) {
    FFWD_UNROLL
    for (int i = 1; i < Pack<S>::lanes; i += 4) std::swap(rows[i].raw, rows[i + 1].raw);
  }
}

// Lane i takes the value of lane i ^ Width.
template <int Width, class S, int... Lane>
inline Pack<S> xor_shuffle(const Pack<S>& x, std::integer_sequence<int, Lane...>) {
  return Pack<S>::from_raw(FFWD_SHUFFLE(x.raw, x.raw, (Lane ^ Width)...));
}

enum class Reduction { Sum, Max };

// The sum or the largest of the lanes that lie a multiple of `Stride` away, in every lane.
template <Reduction Kind, int Stride = 1, class S, int Width = Pack<S>::lanes / 2>
inline Pack<S> reduce_lanes(const Pack<S>& x) {
  if constexpr (Width < Stride) {
    return x;
  } else {
    const Pack<S> y = xor_shuffle<Width>(x, std::make_integer_sequence<int, Pack<S>::lanes>{});
    return reduce_lanes<Kind, Stride, S, Width / 2>(
        Kind == Reduction::Sum ? x + y : Pack<S>::blend(x < y, y, x));
  }
}

// Lane i takes the sum of the lanes of packs[i], which it overwrites. Reducing each would take
// longer.
template <int Count, class S, int Width = 1, class Row>
inline Pack<S> sum_lanes_of_each(Row* packs) {
  if constexpr (Width == Count) {
    return reduce_lanes<Reduction::Sum, Count>(packs[0]);
  } else {
    FFWD_UNROLL
    for (int i = 0; i < Count; i += 2 * Width) {
      swap_blocks<Width>(packs[i], packs[i + Width],
                         std::make_integer_sequence<int, Pack<S>::lanes>{});
      packs[i] += packs[i + Width];
    }
    return sum_lanes_of_each<Count, S, 2 * Width>(packs);
  }
}

template <class S>
inline S get_first_lane(const Pack<S>& x) {
  if constexpr (Pack<S>::lanes == 1) {
    return x.raw;
  } else {
    return x.raw[0];
  }
}

template <class S>
inline S sum_lanes(const Pack<S>& x) {
  return get_first_lane(reduce_lanes<Reduction::Sum>(x));
}

// The population count of a result of mask_to_bits(). The baseline instruction set has no POPCNT.
template <class S>
inline int count_lanes(unsigned bits) {
  if constexpr (Pack<S>::lanes <= 4) {
    return static_cast<int>(0x4332322132212110U >> (4 * bits) & 7U);
  } else {
    return std::popcount(bits);
  }
}

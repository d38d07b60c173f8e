// The kernels of the feature-major layout. Included once for each instruction set.

// The rows of c from `row` on, Rows at a time and then fewer, for one panel of four packs of
// samples.
template <int Rows, class S>
inline void multiply_feature_rows(const GemmParams<S>& p, const S* bias, Index row, Index col) {
  for (; row + Rows <= p.c.rows; row += Rows) {
    Accumulator<S> sums[Rows][4];
    FFWD_UNROLL
    for (int i = 0; i < Rows * 4; ++i) sums[i / 4][i % 4] = Pack<S>(bias[row + i / 4]);
    accumulate_tile<Rows, 4, FullPrecision>(p, row, col, sums);
  }
  if constexpr (Rows > 1) multiply_feature_rows<Rows - 1>(p, bias, row, col);
}

// c = a b + bias, where a row of b or c is one feature of many samples, and has one bias.
template <class S>
FFWD_KERNEL void multiply_feature_major(RestrictRef<GemmParams<S>> p, const S* bias) {
  for (Index col = 0; col < p.c.cols; col += 4 * Pack<S>::lanes)
    multiply_feature_rows<3>(p, bias, 0, col);
}

// Lane i takes element N i + Feature of the concatenation of N packs, of which `result` has taken
// those before pack J.
template <int N, int Feature, int J = 1, class S, int... Lane>
FFWD_INLINE Pack<S> extract_feature(const Pack<S>& result, const S* packs,
                                    std::integer_sequence<int, Lane...> indices) {
  constexpr int lanes = Pack<S>::lanes;
  if constexpr (lanes == 1) {
    return packs[Feature];
  } else if constexpr (J == N) {
    return result;
  } else {
    return extract_feature<N, Feature, J + 1>(
        Pack<S>::from_raw(
            FFWD_SHUFFLE(result.raw, Pack<S>::load(packs + J * lanes).raw,
                         ((N * Lane + Feature) / lanes == J ? lanes + (N * Lane + Feature) % lanes
                          : J == 1                          ? (N * Lane + Feature) % lanes
                                                            : Lane)...)),
        packs, indices);
  }
}

// to = fromᵀ for N features, with which a square of packs would be mostly padding.
template <class S, int N>
FFWD_KERNEL void transpose_narrow(RestrictRef<StridedView<S>> from, RestrictRef<Block<S>> to) {
  constexpr int lanes = Pack<S>::lanes;
  Index sample = 0;
  for (; from.row_stride == N && sample + lanes <= to.cols; sample += lanes) {
    [&]<int... Feature>(std::integer_sequence<int, Feature...>, const S* packs) {
      (extract_feature<N, Feature>(Pack<S>::load(packs), packs,
                                   std::make_integer_sequence<int, lanes>{})
           .store(to.row(Feature) + sample),
       ...);
    }(std::make_integer_sequence<int, N>{}, from.data + sample * N);
  }
  for (; sample < to.cols; ++sample) {
    FFWD_UNROLL
    for (int feature = 0; feature < N; ++feature)
      to.row(feature)[sample] = from.at(sample)[feature];
  }
}

// Rounds the operands of a GEMM into packed lanes, and converts integer sums back to float.
// Included once for each instruction set by packed_gemm.hpp.
//
// A vector is a row of a or a column of b, a term is an index along k, a step is a quantization
// scale, and a square is a tile of lanes × lanes. Which of a vector's terms share a lane does not
// matter so long as both operands agree, so a lane takes terms at a stride of one pack, which needs
// no shuffle.

template <class Unit>
struct PackingKernels {
  using Floats = Pack<float>;
  using Lanes = Pack<PackedLane>;
  using LaneUnit = Unit;
  static constexpr int lanes = Floats::lanes;
  static constexpr int term_count = Unit::term_count;
  static constexpr Index panel_width = Index{tile_packs} * lanes;
  static constexpr bool is_integer = Unit::format != LaneFormat::Bfloat16;

  static void multiply(const GemmParams<PackedLane>& p, Prefetcher& prefetcher) {
    multiply_tiles<PackedLane, Unit>(p, prefetcher);
  }

  // Writes each vector's largest magnitude, and its sum of squares. Magnitudes compare as their
  // bit patterns do, and a NaN's pattern is the largest.
  FFWD_KERNEL static void compute_maxima_and_squares(RestrictRef<OperandVectors> x, float* maxima,
                                                     float* squares) {
    const auto update = [](const Floats& value, Lanes& maximum, Floats& sum) {
      using Signed = Mask<float>::Raw;
      const auto magnitude =
          (Signed)(optimization_barrier(value).bits() & ~Encoding<float>::sign).raw;
      maximum = Lanes::from_raw((Signed)maximum.raw < magnitude ? magnitude : (Signed)maximum.raw);
      sum = multiply_add(value, value, sum);
    };
    for (Index i = 0; x.is_k_contiguous() && i < x.count; ++i) {
      const auto load = [&](Index k, Index count) {
        const Floats value = load_n(x.values.at(i) + k, count);
        return x.k_scales == nullptr ? value : value * load_n(x.k_scales + k, count);
      };
      Lanes maximum;
      Floats sums[4];
      Index k = 0;
      for (; k + 4 * lanes <= x.k; k += 4 * lanes) {
        FFWD_UNROLL
        for (int j = 0; j < 4; ++j) update(load(k + j * lanes, lanes), maximum, sums[j]);
      }
      for (; k < x.k; k += lanes) update(load(k, x.k - k), maximum, sums[0]);
      maxima[i] = std::bit_cast<float>(get_first_lane(reduce_lanes<Reduction::Max>(maximum)));
      squares[i] = sum_lanes(sums[0] + sums[1] + sums[2] + sums[3]);
    }
    for (Index k = 0; !x.is_k_contiguous() && k < x.k; k += 4) {
      const float* rows[4];
      float scales[4];
      for (int j = 0; j < 4; ++j) {  // The last row may be repeated, with a scale of 0.
        rows[j] = x.values.at(0, min_index(k + j, x.k - 1));
        scales[j] = k + j >= x.k ? 0 : x.k_scales == nullptr ? 1 : x.k_scales[k + j];
      }
      for (Index i = 0; i < x.count; i += lanes) {
        Lanes maximum = k == 0 ? Lanes() : Floats::load(maxima + i).bits();
        Floats sum = k == 0 ? Floats() : Floats::load(squares + i);
        FFWD_UNROLL
        for (int j = 0; j < 4; ++j)
          update(load_n(rows[j] + i, x.count - i) * scales[j], maximum, sum);
        Floats::from_raw(maximum.raw).store(maxima + i);
        sum.store(squares + i);
      }
    }
  }

  // Writes the value of one integer step of each vector, and its inverse. The step of a vector that
  // is not finite is NaN, and so are its results.
  //
  // An Int16 vector gets a Euclidean norm of at most 46,340 after rounding. By the Cauchy–Schwarz
  // inequality, no partial sum of a product of two such vectors then reaches 2³¹.
  FFWD_KERNEL static void find_scales(RestrictRef<OperandVectors> x, float* steps, float* factors) {
    compute_maxima_and_squares(x, steps, factors);
    const auto k = static_cast<float>(x.k);
    const float max_norm = 46'300 - std::sqrt(k) / 2;
    const float summation_error = std::exp(std::fmin(k * 0x1p-23F, 20.0F));
    for (Index i = 0; i < x.count; i += lanes) {
      const Floats maximum = Floats::load(steps + i);
      Floats step = maximum / (Unit::format == LaneFormat::Int8 ? 127 : 32'767);
      if constexpr (Unit::format == LaneFormat::Int16) {
        const Floats bound = maximum * (std::sqrt(k) / max_norm);
        const Floats norm = square_root(Floats::load(factors + i)) * (summation_error / max_norm);
        // Outside this range the squares may have underflowed or overflowed.
        step = lane_max(
            step, Floats::blend(maximum > 1e-15F && maximum < 1e14F, lane_min(norm, bound), bound));
      }
      const Floats nan = Floats::from_raw(Lanes(~Encoding<float>::sign).raw);
      Floats::blend(is_non_finite(maximum), nan, step).store(steps + i);
      Floats::blend(exceeds(step, 1e-37F), 1 / step, 0).store(factors + i);
    }
  }

  // One lane from each lane of `terms`. An integer is its term times `factor`, rounded.
  static Lanes pack_terms(const Floats* terms, [[maybe_unused]] const Floats& factor) {
    // Adding the rounding constant leaves the integer in the lowest bits. A byte also gets 128.
    constexpr float rounding_constant = 0x1.8p23F + (term_count == 4 ? 128 : 0);
    const auto round = [&](int t) {
      return optimization_barrier(multiply_add(terms[t], factor, Floats(rounding_constant))).bits();
    };
    if constexpr (Unit::format == LaneFormat::Bfloat16) {
      return Unit::pack_pair(terms[0], terms[1]);
    } else if constexpr (Unit::format == LaneFormat::Int16) {
      return (round(0) & 0xFFFFU) | (round(1) << 16);
    } else {
      // Of the rounding constant's own bits, only those of the first two bytes are not shifted out.
      return round(0) + (round(1) << 8) + (round(2) << 16) + (round(3) << 24) -
             (0x4B400000U + 0x40000000U);
    }
  }

  // Pack `i`, in the order of x's memory, of the square that starts at vector `first` and at term
  // `k`. If IsWhole, the square lies within x.
  template <bool IsKContiguous, bool IsWhole>
  static Lanes pack_square_row(const OperandVectors& x, const float* factors, Index first, Index k,
                               int i) {
    const Index remaining = x.k - k;
    Floats terms[term_count];
    const auto load_term = [&](int t, Index offset, Index count) {
      const Index index = k + offset + (IsKContiguous ? 0 : i);
      terms[t] = load_n(
          IsKContiguous ? x.values.at(first + i) + index : x.values.at(0, index) + first, count);
      if constexpr (is_integer)
        terms[t] *= IsKContiguous ? load_n(x.k_scales + index, count) : Floats(x.k_scales[index]);
    };
    if constexpr (IsWhole) {
      FFWD_UNROLL
      for (int t = 0; t < term_count; ++t) load_term(t, t * lanes, lanes);
    } else {
      const Index stride = min_index(lanes, divide_up(remaining, term_count));
      if (IsKContiguous ? first + i >= x.count : i >= stride) return {};
      FFWD_UNROLL
      for (int t = 0; t < term_count; ++t) {
        if (t * stride + (IsKContiguous ? 0 : i) < remaining)
          load_term(t, t * stride,
                    IsKContiguous ? min_index(stride, remaining - t * stride) : x.count - first);
      }
    }
    if constexpr (is_integer)
      return pack_terms(terms,
                        IsKContiguous ? Floats(factors[first + i]) : Floats::load(factors + first));
    return pack_terms(terms, 1);
  }

  // `to` has a row for each vector of a, or a column for each vector of b, and is padded to whole
  // squares.
  template <bool IsB, bool IsKContiguous>
  FFWD_KERNEL static void pack_operand(const OperandVectors& vectors, const float* factors,
                                       const Panels& panels) {
    const OperandVectors x = vectors;  // A reference would be reloaded after each store.
    const Panels to = panels;
    constexpr Index k_step = Index{lanes} * term_count;
    constexpr PackedLane sign_flip =
        term_count == 4 && (IsB || !Unit::is_a_unsigned) ? 0x80808080U : 0;
    const auto get_whole = [&](Index first, Index k, int i) {
      return pack_square_row<IsKContiguous, true>(x, factors, first, k, i) ^ sign_flip;
    };
    const auto get_partial = [&](Index first, Index k, int i) {
      return pack_square_row<IsKContiguous, false>(x, factors, first, k, i) ^ sign_flip;
    };
    if constexpr (IsKContiguous && !IsB) {
      for (Index row = 0; row < x.count; ++row) {
        PackedLane* destination = to.at(row, 0);
        Index k = 0;
        for (; k + k_step <= x.k; k += k_step, destination += lanes)
          get_whole(row, k, 0).store(destination);
        if (k < x.k) get_partial(row, k, 0).store(destination);
      }
    } else if constexpr (!IsKContiguous && IsB) {
      for (Index k = 0; k < x.k; k += k_step) {
        const Index whole_end = k + k_step <= x.k ? x.count / panel_width * panel_width : 0;
        for (int i = 0; i < lanes; ++i) {
          PackedLane* destination = to.at(k / term_count + i, 0);
          for (Index col = 0; col < whole_end; col += panel_width, destination += to.panel_size) {
            FFWD_UNROLL
            for (int j = 0; j < panel_width; j += lanes)
              get_whole(col + j, k, i).store(destination + j);
          }
          for (Index col = whole_end; col < x.count; col += lanes)
            get_partial(col, k, i).store(to.at(k / term_count + i, col));
        }
      }
    } else {
      const Index inner_count = IsKContiguous ? divide_up(x.k, k_step) : divide_up(x.count, lanes);
      const Index outer_count = IsKContiguous ? divide_up(x.count, lanes) : divide_up(x.k, k_step);
      for (Index outer = 0; outer < outer_count; ++outer) {
        for (Index inner = 0; inner < inner_count; ++inner) {
          const Index first = (IsKContiguous ? outer : inner) * lanes;
          const Index k = (IsKContiguous ? inner : outer) * k_step;
          Accumulator<PackedLane> square[lanes];
          if (first + lanes <= x.count && k + k_step <= x.k) [[likely]] {
            FFWD_UNROLL
            for (int i = 0; i < lanes; ++i) square[i] = get_whole(first, k, i);
          } else {
            for (int i = 0; i < lanes; ++i) square[i] = get_partial(first, k, i);
          }
          transpose_square<PackedLane>(square);
          PackedLane* const tile_origin = to.at(inner * lanes, outer * lanes);
          FFWD_UNROLL
          for (int i = 0; i < lanes; ++i) square[i].store(tile_origin + i * to.stride);
        }
      }
    }
  }

  // z = sum × the row's step × the column's step + any bias. `sums` may be z.
  FFWD_KERNEL static void dequantize(RestrictRef<StridedView<float>> sums,
                                     RestrictRef<Block<float>> z, const float* row_steps,
                                     const float* col_steps, const float* bias) {
    for (Index row = 0; row < z.rows; ++row) {
      const Floats step = row_steps[row];
      for (Index col = 0; col < z.cols; col += lanes) {
        const auto sum = (Mask<float>::Raw)Floats::load(sums.at(row) + col).raw;
        multiply_add(Floats::from_raw(__builtin_convertvector(sum, Floats::Raw)) *
                         Floats::load(col_steps + col),
                     step, bias == nullptr ? Floats() : Floats::load(bias + col))
            .store(z.row(row) + col);
      }
    }
  }
};

// The register tile, dot products and packing. Included once for each instruction set.

// Packs across a register tile (nr). With its six rows (mr) it takes three quarters of the
// registers.
inline constexpr int tile_packs = Target::registers / 8;

// An uninitialized pack. GCC would clear an array of plain packs in memory, with a slow memset.
template <class S>
struct Accumulator : Pack<S> {
  Accumulator() : Pack<S>(PackBase{}) {}
  using Pack<S>::operator=;
};

template <int Packs, class S>
inline void load_sums(const S* initial, Accumulator<S>* sums) {
  FFWD_UNROLL
  for (int j = 0; j < Packs; ++j) sums[j] = Pack<S>::load(initial + j * Pack<S>::lanes);
}

// Loads the sums from `initial`, or zeroes them if that is null.
template <int Packs, class S>
inline void initialize_sums(const S* initial, Accumulator<S>* sums) {
  FFWD_UNROLL
  for (int j = 0; j < Packs; ++j) sums[j] = Pack<S>();
  if (initial != nullptr) load_sums<Packs>(initial, sums);
}

// The multiply-add in full precision. simd/packed_lanes.hpp has the others.
struct FullPrecision {
  template <class S>
  static Pack<S> add_product(const Pack<S>& a, const Pack<S>& b, const Pack<S>& sum) {
    return multiply_add(a, b, sum);
  }
};

// sums += a b, for a broadcast scalar a and a row b.
template <int Packs, class Unit = FullPrecision, class S>
inline void add_term(const std::type_identity_t<Pack<S>>& a, const S* b, Accumulator<S>* sums) {
  FFWD_UNROLL
  for (int j = 0; j < Packs; ++j)
    sums[j] = Unit::add_product(a, Pack<S>::load(b + j * Pack<S>::lanes), sums[j]);
}

// A narrow row's pack overruns into the following rows, so rows must be stored in order.
template <int Packs, class S>
inline void store_sums(const Accumulator<S>* sums, S* to) {
  FFWD_UNROLL
  for (int j = 0; j < Packs; ++j) sums[j].store(to + j * Pack<S>::lanes);
}

// The register tile: Rows x Packs of c stay in registers while elements of a are broadcast against
// rows of b. Each sum runs over k in order, so no element depends on the tile that it falls in.
template <int Rows, int Packs, class Unit, class S>
inline void accumulate_tile(const GemmParams<S>& p, Index row, Index col,
                            Accumulator<S> (&sums)[std::size_t{Rows}][std::size_t{Packs}]) {
  const S* a = p.a.at(row);
  const S* b = p.b.data + col;
  // Packed lanes take twice the instructions, so their loop is slower if it spans another cache
  // line.
  if constexpr (std::is_integral_v<S>) FFWD_ALIGN_CODE;
  for (Index k = p.k; k > 0; --k, a += p.a.col_stride, b += p.b.row_stride) {
    FFWD_UNROLL
    for (int i = 0; i < Rows; ++i) add_term<Packs, Unit>(a[i * p.a.row_stride], b, sums[i]);
  }
  S* c = p.c.row(row) + col;
  FFWD_UNROLL
  for (int i = 0; i < Rows; ++i, c = force_to_register(c + p.c.stride))
    store_sums<Packs>(sums[i], c);
}

// The tiles of one panel of columns, for the rows from `row` to `end`.
template <int Rows, int Packs, class Unit, class S>
FFWD_KERNEL void multiply_panel(RestrictRef<GemmParams<S>> p, Index row, Index end, Index col,
                                Prefetcher& prefetcher) {
  for (; row < end; row += Rows) {
    prefetcher.prefetch();
    Accumulator<S> sums[Rows][Packs];
    if (const S* initial = p.get_initial(row, col)) {
      FFWD_UNROLL
      for (int i = 0; i < Rows; ++i, initial = force_to_register(initial + p.initial.row_stride))
        load_sums<Packs>(initial, sums[i]);
    } else {
      FFWD_UNROLL
      for (int i = 0; i < Rows; ++i) initialize_sums<Packs, S>(nullptr, sums[i]);
    }
    accumulate_tile<Rows, Packs, Unit>(p, row, col, sums);
  }
}

// Covers the columns from `col` on with panels of Packs packs, and then with narrower ones.
template <int Packs, class Unit, class S>
inline void multiply_panels(const GemmParams<S>& p, Index col, Prefetcher& prefetcher) {
  // Covers the rows with 6-row tiles and at most two 4-row tiles; both saturate the FMA units.
  const Index even_row_count = p.c.rows < 4 ? 0 : p.c.rows / 2 * 2;
  const Index six_row_end = even_row_count - (6 - even_row_count % 6) % 6 * 2;
  for (; col + (Packs - 1) * Pack<S>::lanes < p.c.cols; col += Packs * Pack<S>::lanes) {
    // A panel of one pack is bound by its loads, so five packs are split as three and two.
    if (Packs == 4 && divide_up(p.c.cols - col, Pack<S>::lanes) == 5) break;
    if (six_row_end > 0) multiply_panel<6, Packs, Unit>(p, 0, six_row_end, col, prefetcher);
    if (even_row_count > six_row_end)
      multiply_panel<4, Packs, Unit>(p, six_row_end, even_row_count, col, prefetcher);
    if (p.c.rows > even_row_count)
      multiply_panel<1, Packs, Unit>(p, even_row_count, p.c.rows, col, prefetcher);
  }
  if constexpr (Packs > 1) {
    if (col < p.c.cols) multiply_panels<Packs - 1, Unit>(p, col, prefetcher);
  }
}

// The rows of b are contiguous.
template <class S, class Unit = FullPrecision>
FFWD_NOINLINE void multiply_tiles(const GemmParams<S>& p, Prefetcher& prefetcher) {
  multiply_panels<tile_packs, Unit>(p, 0, prefetcher);
}

// Each tile is 4 x `SmallerCount` dot products, which share their loads. `SmallerCount` counts the
// vectors of the smaller operand.
template <int SmallerCount, class S>
FFWD_KERNEL void multiply_dot_tiles(RestrictRef<GemmParams<S>> p) {
  constexpr int lanes = Pack<S>::lanes;
  constexpr int unroll_count = lanes < 4 ? lanes : 4;
  const bool is_column = p.c.stride == 1;
  const StridedView<S> larger_operand = is_column ? p.a : p.b.transposed();
  const StridedView<S> smaller_operand = is_column ? p.b.transposed() : p.a;
  const Index count = is_column ? p.c.rows : p.c.cols;
  for (Index first = 0; first < count; first += unroll_count) {
    const S* vectors[unroll_count];
    FFWD_UNROLL
    for (int i = 0; i < unroll_count; ++i)
      vectors[i] = larger_operand.at(min_index(first + i, count - 1));
    const Pack<S> bias = p.initial.data == nullptr ? Pack<S>()
                         : is_column               ? Pack<S>(*p.initial.data)
                                                   : Pack<S>::load(p.initial.data + first);
    for (Index v = 0; v < (SmallerCount == 1 ? 1 : p.c.rows); v += SmallerCount) {
      const auto row = [&](int j) {
        return SmallerCount == 1 ? 0 : min_index(v + j, p.c.rows - 1);
      };
      Accumulator<S> sums[SmallerCount][unroll_count];
      FFWD_UNROLL
      for (int j = 0; j < SmallerCount; ++j) initialize_sums<unroll_count, S>(nullptr, sums[j]);
      const auto add = [&](const auto& load) {
        FFWD_UNROLL
        for (int j = 0; j < SmallerCount; ++j) {
          FFWD_UNROLL
          for (int i = 0; i < unroll_count; ++i)
            sums[j][i] =
                multiply_add(load(vectors[i]), load(smaller_operand.at(row(j))), sums[j][i]);
        }
      };
      Index k = 0;
      for (; k + lanes <= p.k; k += lanes)
        add([&](const S* from) { return Pack<S>::load(from + k); });
      if (const int tail = static_cast<int>(p.k - k); tail > 0)
        add([&](const S* from) { return load_first(Target{}, from + k, tail); });
      FFWD_UNROLL
      for (int j = 0; j < SmallerCount; ++j) {
        S totals[lanes];
        (sum_lanes_of_each<unroll_count, S>(sums[j]) + bias).store(totals);
        S* const to = p.c.row(row(j)) + first;
        if (first + unroll_count <= count) {
          std::memcpy(to, totals, unroll_count * sizeof(S));
        } else {
          FFWD_UNROLL
          for (int i = 0; i + 1 < unroll_count; ++i) {
            if (first + i < count) to[i] = totals[i];
          }
        }
      }
    }
  }
}

// The rows of a and the columns of b are contiguous, and `initial` is at most a bias.
template <class S>
FFWD_NOINLINE void multiply_dots(const GemmParams<S>& p, Prefetcher& /*prefetcher*/) {
  p.c.rows == 1 || p.c.stride == 1 ? multiply_dot_tiles<1>(p) : multiply_dot_tiles<tile_packs>(p);
}

// to = fromᵀ. Reads nothing past a row of `from`, but writes whole squares of packs.
template <class S>
FFWD_KERNEL void transpose(RestrictRef<StridedView<S>> from, RestrictRef<Block<S>> to) {
  constexpr int lanes = Pack<S>::lanes;
  for (Index col = 0; col < to.cols; col += lanes) {
    const S* sources[lanes];
    FFWD_UNROLL
    for (int i = 0; i < lanes; ++i) sources[i] = from.at(min_index(col + i, to.cols - 1));
    S* target = to.data + col;
    for (Index row = 0; row < to.rows; row += lanes) {
      Accumulator<S> square[lanes];
      const auto load_square = [&](const auto& load) {
        FFWD_UNROLL
        for (int i = 0; i < lanes; ++i) square[i] = load(sources[i] + row);
      };
      if (row + lanes <= to.rows) [[likely]]
        load_square([](const S* source) { return Pack<S>::load(source); });
      else
        load_square([&](const S* source) {
          return load_first(Target{}, source, static_cast<int>(to.rows - row));
        });
      transpose_square<S>(square);
      FFWD_UNROLL
      for (int i = 0; i < lanes; ++i, target = force_to_register(target + to.stride))
        square[i].store(target);
    }
  }
}

// Copies b into contiguous panels of nr columns, `panel_size` elements apart.
template <class S>
FFWD_KERNEL void pack_panels(RestrictRef<RowGatherView<S>> b, S* to, Index panel_size) {
  constexpr int lanes = Pack<S>::lanes;
  constexpr int panel_width = tile_packs * lanes;
  for (Index row = 0; row < b.rows; ++row) {
    const S* const source = b.matrix.at(row);
    const S* const prefetch_row = b.matrix.at(min_index(row + 8, b.rows - 1));
    for (Index col = 0; col < b.cols; col += lanes) {
      FFWD_PREFETCH(prefetch_row + col);
      Pack<S>::load(source + col)
          .store(to + col / panel_width * panel_size + row * panel_width + col % panel_width);
    }
  }
}

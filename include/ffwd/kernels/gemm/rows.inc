// GEMM kernels that take one or two rows of a at a time, for single samples and for skipping
// zeros. Included once for each instruction set.

// Each of these enumerates the terms of a group of rows of c. get_chain_count() is the number of
// independent partial sums that hide the multiply-add's latency in a panel of `packs` packs.

// Every element of a.
template <class S, int Group = 1>
struct DenseTerms {
  StridedView<S> a;
  Index k;

  static constexpr int group = Group;
  static constexpr int get_chain_count(int packs) { return packs == 1 ? 4 : 8 / packs; }
  const S* values(Index row) const { return a.at(row); }
  Index begin(Index /*row*/) const { return 0; }
  Index end(Index /*row*/) const { return k; }
  Index column(Index i) const { return i; }
  Index offset(Index /*i*/, Index column) const { return column * a.col_stride; }
  void prefetch() const {}
};

// The elements of a that a NonzeroList names.
template <class S, int Group>
struct NonzeroTerms {
  NonzeroList<S> list;
  Prefetcher& prefetcher;

  static constexpr int group = Group;
  static constexpr int get_chain_count(int packs) { return packs * group >= 8 ? 1 : 2; }
  const S* values(Index row) const { return list.matrix.row(row); }
  Index begin(Index row) const { return list.starts[row >> (group - 1)]; }
  Index end(Index row) const { return list.starts[(row >> (group - 1)) + 1]; }
  Index column(Index i) const { return static_cast<Index>(list.columns[i]); }
  static Index offset(Index /*i*/, Index column) { return column; }
  void prefetch() const { prefetcher.prefetch(); }
};

// The entries of one sparse row.
template <class S>
struct SparseRowTerms {
  SparseRow<S> row;

  static constexpr int group = 1;
  static constexpr int get_chain_count(int packs) { return DenseTerms<S>::get_chain_count(packs); }
  const S* values(Index /*row*/) const { return row.values; }
  Index begin(Index /*row*/) const { return 0; }
  Index end(Index /*row*/) const { return row.count; }
  Index column(Index i) const { return row.columns[i]; }
  static Index offset(Index i, Index /*column*/) { return i; }
  void prefetch() const {}
};

// Adds the partial sums into sums[0], as a tree.
template <int Chains, int Packs, class S>
FFWD_INLINE void add_chains(Accumulator<S> (*sums)[std::size_t{Packs}]) {
  if constexpr (Chains > 1) {
    constexpr int half = Chains / 2;
    add_chains<half, Packs, S>(sums);
    add_chains<Chains - half, Packs, S>(sums + half);
    FFWD_UNROLL
    for (int j = 0; j < Packs; ++j) sums[0][j] += sums[half][j];
  }
}

// One group of rows of one panel of c. The last row fills an incomplete group.
template <int Packs, class S, class Terms>
FFWD_INLINE void multiply_row_group(const GemmParams<S>& p, const Terms& terms, Index first,
                                    Index col) {
  constexpr int chains = Terms::get_chain_count(Packs);
  constexpr int group = Terms::group;
  const auto row = [&](int r) { return r == 0 ? first : min_index(first + r, p.c.rows - 1); };
  Accumulator<S> sums[chains][group * Packs];
  const S* a[group] = {};
  FFWD_UNROLL
  for (int r = 0; r < group; ++r) {
    a[r] = force_to_register(terms.values(row(r)));
    FFWD_UNROLL
    for (int chain = 0; chain < chains; ++chain)
      initialize_sums<Packs>(chain == 0 ? p.get_initial(row(r), col) : nullptr,
                             sums[chain] + r * Packs);
  }
  const S* const b = force_to_register(p.b.data + col);
  const auto add = [&](Index i, Accumulator<S>* chain) {
    const Index k = terms.column(i);
    const S* const factors = force_to_register(b + k * p.b.row_stride);
    FFWD_UNROLL
    for (int r = 0; r < group; ++r)
      add_term<Packs>(a[r][terms.offset(i, k)], factors, chain + r * Packs);
  };
  const Index end = terms.end(first);
  Index i = terms.begin(first);
  for (; i + chains <= end; i += chains) {
    FFWD_UNROLL
    for (int chain = 0; chain < chains; ++chain) add(i + chain, sums[chain]);
  }
  if constexpr (chains > 1) {
    for (; i < end; ++i) add(i, sums[0]);
    add_chains<chains, group * Packs>(sums);
  }
  FFWD_UNROLL
  for (int r = 0; r < group; ++r) store_sums<Packs>(sums[0] + r * Packs, p.c.row(row(r)) + col);
}

// Covers the columns from `first` on with panels of Packs packs, and then with narrower ones. A
// row's panels are consecutive, so that the branch predictor has just seen its term count.
template <int Packs, class S, class Terms>
FFWD_INLINE void multiply_row_panels(const GemmParams<S>& p, const Terms& terms, Index first) {
  constexpr int panel_width = Packs * Pack<S>::lanes;
  const Index end = first + (p.c.cols - first + Pack<S>::lanes - 1) / panel_width * panel_width;
  for (Index row = 0; row < p.c.rows && first < end; row += Terms::group) {
    terms.prefetch();
    for (Index col = first; col < end; col += panel_width)
      multiply_row_group<Packs>(p, terms, row, col);
  }
  if constexpr (Packs > 1) {
    if (end < p.c.cols) multiply_row_panels<Packs / 2>(p, terms, end);
  }
}

// For an `a` with too few rows for a register tile.
template <class S>
FFWD_KERNEL void multiply_rows(RestrictRef<GemmParams<S>> p, Prefetcher& /*prefetcher*/) {
  multiply_row_panels<8>(p, DenseTerms<S>{p.a, p.k}, 0);
}

// With `list` in place of a. A group's sums take half the registers.
template <class S>
FFWD_KERNEL void multiply_nonzeros(RestrictRef<GemmParams<S>> p, RestrictRef<NonzeroList<S>> list,
                                   Prefetcher& prefetcher) {
  if constexpr (Target::registers == 16) {
    if (list.group_size == 1)
      return multiply_row_panels<8>(p, NonzeroTerms<S, 1>{list, prefetcher}, 0);
  }
  multiply_row_panels<Target::registers / 4>(p, NonzeroTerms<S, 2>{list, prefetcher}, 0);
}

// c = bias + a b, for one sparse row a.
template <class S>
FFWD_KERNEL void multiply_sparse_row(RestrictRef<SparseRow<S>> a, RestrictRef<Block<S>> b,
                                     const S* bias, S* c) {
  multiply_row_panels<4>(GemmParams<S>{{}, b, {bias, 0}, {c, 1, b.cols, 0}}, SparseRowTerms<S>{a},
                         0);
}

// Up to a pack of values that are zero where the values at `first` and at `second` both are.
template <class S>
inline Pack<S> load_union(const S* first, const S* second, Index remaining) {
  return ffwd::abs(load_n(first, remaining)) + ffwd::abs(load_n(second, remaining));
}

// Counts the i below `size` for which values[i] or values[i + partner_offset] is nonzero.
template <class S>
FFWD_KERNEL Index count_nonzeros(const S* values, Index size, Index partner_offset) {
  Index count = 0;
  for (Index i = 0; i < size; i += Pack<S>::lanes) {
    const Pack<S> x = load_union(values + i, values + i + partner_offset, size - i);
    count += count_lanes<S>(mask_to_bits(is_nonzero(x)));
  }
  return count;
}

// Fills `list` from list.starts[0] on. The rows of its matrix are contiguous. Returns true only if
// no element exceeds max_safe_magnitude.
template <class S>
FFWD_KERNEL bool list_nonzeros(RestrictRef<NonzeroList<S>> list) {
  constexpr int lanes = Pack<S>::lanes;
  const RowGatherView<S>& a = list.matrix;
  const auto row = [&](Index r) { return a.row(min_index(r, a.rows - 1)); };
  Index count = list.starts[0];
  RangeChecker<S> checker{max_safe_magnitude<S>};
  const Index group = list.group_size;
  Index* end = list.starts;
  for (Index first = 0; first < a.rows; first += group) {
    const S* const current[] = {row(first), row(first + group - 1)};
    const S* const prefetch_row[] = {row(first + 4), row(first + group + 3)};
    typename Pack<S>::Integers first_column;
    const auto add = [&](const Pack<S>& x) {
      const unsigned bits = mask_to_bits(is_nonzero(x));
      (compress_indices<S>(Target{}, bits) + first_column).store(list.columns + count);
      count += count_lanes<S>(bits);
      first_column += lanes;
      checker.update(x);
    };
    Index col = 0;
    for (; col + lanes <= a.cols; col += lanes) {
      FFWD_PREFETCH(prefetch_row[0] + col);  // The rows are too short for the hardware prefetcher.
      FFWD_PREFETCH(prefetch_row[1] + col);
      add(load_union(current[0] + col, current[1] + col, lanes));
    }
    if (col < a.cols) add(load_union(current[0] + col, current[1] + col, a.cols - col));
    *++end = count;
  }
  return checker.all_within();
}

// c += scale aᵀ δ, with `terms` in place of a. Only the rows of c that the terms name are touched.
template <int Packs, class S, class Terms>
FFWD_INLINE void scatter_panels(const Terms& terms, S scale, const Block<S>& delta,
                                const Block<S>& destination, Index col) {
  const Block<S> c = destination;  // A reference would be reloaded after each store.
  constexpr int lanes = Pack<S>::lanes;
  constexpr int group = Terms::group;
  for (; col + (Packs - 1) * lanes < delta.cols; col += Packs * lanes) {
    for (Index first = 0; first < delta.rows; first += group) {
      terms.prefetch();
      const S* a[group] = {};
      Accumulator<S> scaled[group][Packs];
      FFWD_UNROLL
      for (int r = 0; r < group; ++r) {
        const Index row = min_index(first + r, delta.rows - 1);
        const S factor = row == first + r ? scale : 0;  // A repeated last row counts once.
        a[r] = terms.values(row);
        FFWD_UNROLL
        for (int j = 0; j < Packs; ++j) {
          const Index offset_in_row = col + j * lanes;
          scaled[r][j] = blend_first_n(Pack<S>::load(delta.row(row) + offset_in_row) * factor,
                                       delta.cols - offset_in_row, Pack<S>());
        }
      }
      for (Index i = terms.begin(first), end = terms.end(first); i < end; ++i) {
        const Index k = terms.column(i);
        Accumulator<S> values[group];
        FFWD_UNROLL
        for (int r = 0; r < group; ++r) values[r] = Pack<S>(a[r][terms.offset(i, k)]);
        S* const to = force_to_register(c.row(k) + col);
        FFWD_UNROLL
        for (int j = 0; j < Packs; ++j) {
          Pack<S> sum = Pack<S>::load(to + j * lanes);
          FFWD_UNROLL
          for (int r = 0; r < group; ++r) sum = multiply_add(values[r], scaled[r][j], sum);
          sum.store(to + j * lanes);
        }
      }
    }
  }
  if constexpr (Packs > 1) {
    if (col < delta.cols) scatter_panels<Packs / 2>(terms, scale, delta, c, col);
  }
}

// The rows of a are listed in pairs, which halves the stores.
template <class S>
FFWD_KERNEL void scatter_nonzeros(RestrictRef<NonzeroList<S>> a, S scale,
                                  RestrictRef<Block<S>> delta, RestrictRef<Block<S>> c,
                                  Prefetcher& prefetcher) {
  scatter_panels<4>(NonzeroTerms<S, 2>{a, prefetcher}, scale, delta, c, 0);
}

template <class S>
FFWD_KERNEL void scatter_sparse_row(RestrictRef<SparseRow<S>> a, S scale,
                                    RestrictRef<Block<S>> delta, RestrictRef<Block<S>> c) {
  scatter_panels<4>(SparseRowTerms<S>{a}, scale, delta, c, 0);
}

template <class S>
FFWD_KERNEL void scatter_dense(RestrictRef<StridedView<S>> a, S scale, RestrictRef<Block<S>> delta,
                               RestrictRef<Block<S>> c) {
  scatter_panels<tile_packs>(DenseTerms<S, 4>{a, c.rows}, scale, delta, c, 0);
}

// Elementwise work on blocks. Included once for each instruction set.

// Copies the rows, and returns whether they are finite. Either side may be a user's memory.
template <class S>
FFWD_KERNEL bool gather_rows(RestrictRef<RowGatherView<S>> view, RestrictRef<Block<S>> to) {
  RowGatherView<S> from = view;
  constexpr int lanes = Pack<S>::lanes;
  const bool is_contiguous = from.matrix.col_stride == 1;
  if (from.order == nullptr && is_contiguous && from.matrix.row_stride == from.cols &&
      to.stride == from.cols)
    from.cols *= std::exchange(from.rows, 1);
  RangeChecker<S> checker;
  for (Index row = 0; row < from.rows; ++row) {
    const S* const source = from.row(row);
    S* const target = to.row(row);
    const S* const prefetch_row =
        from.row(min_index(row + (from.cols > 4 * cache_line_elements<S> ? 1 : 12), from.rows - 1));
    const auto copy = [&](Index col) {
      FFWD_PREFETCH(prefetch_row + col);
      const Pack<S> x = Pack<S>::load(source + col);
      checker.update(x);
      x.store(target + col);
    };
    if (is_contiguous && from.cols >= lanes) {
      for (Index col = 0; col + lanes < from.cols; col += lanes) copy(col);
      copy(from.cols - lanes);  // It overlaps, since a masked store is slow on some processors.
    } else if (is_contiguous && from.cols > 2 && to.stride == from.cols &&
               (from.rows - row) * from.cols >= lanes) {
      FFWD_PREFETCH(prefetch_row);
      const Pack<S> x = load_first(Target{}, source, static_cast<int>(from.cols));
      checker.update(x);
      x.store(target);  // It overruns into rows that are still to be written.
    } else {
      FFWD_PREFETCH(prefetch_row);
      for (Index col = 0; col < from.cols; ++col)
        checker.update(target[col] = source[col * from.matrix.col_stride]);
    }
  }
  return checker.all_within();
}

// Whether every value is in [low, high], a finite interval. Rows are contiguous. Unless low is
// −high, traps must be masked: clamping changes a value outside the interval, and the difference
// from it is then nonzero or NaN.
template <class S>
FFWD_KERNEL bool all_within(RestrictRef<RowGatherView<S>> view, S low, S high) {
  RowGatherView<S> a = view;
  if (a.order == nullptr && a.matrix.row_stride == a.cols) a.cols *= std::exchange(a.rows, 1);
  const bool is_symmetric = low == -high;
  RangeChecker<S> checker{is_symmetric ? high : 0};
  const auto test = [&](const Pack<S>& x) {
    checker.update(is_symmetric ? x
                                : optimization_barrier(x) -
                                      lane_max(lane_min(x, Pack<S>(high)), Pack<S>(low)));
  };
  for (Index row = 0; row < a.rows; ++row) {
    const S* const values = a.row(row);
    Index col = 0;
    for (; col + Pack<S>::lanes <= a.cols; col += Pack<S>::lanes) test(Pack<S>::load(values + col));
    if (col < a.cols)
      test(blend_first_n(load_n(values + col, a.cols - col), a.cols - col, Pack<S>(low)));
  }
  return checker.all_within();
}

// Calls visit(row, col) for each pack of a block of the library's own memory.
template <class S, class Visit>
FFWD_INLINE void for_each_pack(const Block<S>& block, const Visit& visit) {
  const Block<S> flat = block.flatten_if_narrow();
  for (Index row = 0; row < flat.rows; ++row) {
    for (Index col = 0; col < flat.cols; col += Pack<S>::lanes) visit(row, col);
  }
}

// All three have one layout, and `to` may be either operand.
template <class S, BinaryOperation Operation>
FFWD_KERNEL void apply_binary(RestrictRef<StridedView<S>> a, RestrictRef<StridedView<S>> b,
                              RestrictRef<Block<S>> to) {
  for_each_pack(to, [&](Index row, Index col) {
    const Pack<S> x = Pack<S>::load(a.at(row) + col);
    const Pack<S> y = Pack<S>::load(b.at(row) + col);
    (Operation == BinaryOperation::Add ? x + y : x * y).store(to.row(row) + col);
  });
}

// to += fraction (from − to), without forming a difference that could overflow.
template <class S>
FFWD_KERNEL void interpolate(RestrictRef<Block<S>> from, RestrictRef<Block<S>> to, S fraction) {
  for_each_pack(to, [&](Index row, Index col) {
    const Pack<S> x = Pack<S>::load(to.row(row) + col);
    const Pack<S> half_difference = Pack<S>::load(from.row(row) + col) * 0.5 - x * 0.5;
    multiply_add(half_difference, Pack<S>(2 * fraction), x).store(to.row(row) + col);
  });
}

// x ← (x − shift) factor + offset, with a value of each for every column. `shifts` and `offsets`
// may both be null.
template <class S>
FFWD_KERNEL void map_columns(RestrictRef<Block<S>> x, const S* shifts, const S* factor,
                             const S* offsets) {
  const auto load = [](const S* values, Index col) {
    return values == nullptr ? Pack<S>() : Pack<S>::load(values + col);
  };
  for (Index row = 0; row < x.rows; ++row) {
    S* const values = x.row(row);
    Index col = 0;
    for (; col + Pack<S>::lanes <= x.cols; col += Pack<S>::lanes) {
      const Pack<S> centered = Pack<S>::load(values + col) - load(shifts, col);
      multiply_add(centered, Pack<S>::load(factor + col), load(offsets, col)).store(values + col);
    }
    for (; col < x.cols; ++col)
      values[col] = shifts == nullptr ? values[col] * factor[col]
                                      : (values[col] - shifts[col]) * factor[col] + offsets[col];
  }
}

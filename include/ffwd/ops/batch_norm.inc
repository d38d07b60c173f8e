// Normalization of each column. Included once for each instruction set.
//
//   n = (a − mean) / √(variance + ε)        output = gain ⊙ n + shift

// Calls visit(first_row, end_row, col) for each pack of each tile of rows. A tile's cache lines
// stay in L1 for all their packs, and whatever depends only on the column is computed once for it.
template <class S, class Visit>
FFWD_INLINE void for_each_column_tile(const Block<S>& block, const Visit& visit) {
  constexpr Index tile_rows = 32;
  for (Index first = 0; first < block.rows; first += tile_rows) {
    for (Index col = 0; col < block.cols; col += Pack<S>::lanes)
      visit(first, min_index(first + tile_rows, block.rows), col);
  }
}

template <class S>
FFWD_INLINE Pack<S> load_or_zero(const S* values, Index col) {
  return values == nullptr ? Pack<S>() : Pack<S>::load(values + col);
}

template <class S>
FFWD_INLINE Pack<S> get_inverse_deviation(const BatchNormParams<S>& p, Index col) {
  return 1 / square_root(Pack<S>::load(p.variance + col) + p.epsilon);
}

// sums[col] = Σ term(row, col), with two independent chains of additions.
template <class S, class MakeTerm>
FFWD_INLINE void sum_column_terms(const Block<S>& block, S* sums, const MakeTerm& make_term) {
  for_each_column_tile(block, [&](Index first, Index end, Index col) {
    const auto term = make_term(col);
    Pack<S> even;
    Pack<S> odd;
    Index row = first;
    for (; row + 1 < end; row += 2) {
      even += term(row);
      odd += term(row + 1);
    }
    if (row < end) even += term(row);
    (load_or_zero(first == 0 ? nullptr : sums, col) + (even + odd)).store(sums + col);
  });
}

// The mean and the biased variance of each column.
template <class S>
FFWD_KERNEL void compute_batch_statistics(RestrictRef<Block<S>> a, S* mean, S* variance) {
  const auto divide = [&](S* sums, const S* origin) {
    for (Index col = 0; col < a.cols; col += Pack<S>::lanes)
      (Pack<S>::load(sums + col) / a.rows + load_or_zero(origin, col)).store(sums + col);
  };
  // Subtracting the first row avoids cancellation in a nearly constant column.
  sum_column_terms(a, mean, [&](Index col) {
    return [&a, col, origin = Pack<S>::load(a.data + col)](Index row) {
      return optimization_barrier(Pack<S>::load(a.row(row) + col) - origin);
    };
  });
  divide(mean, a.data);
  sum_column_terms(a, variance, [&](Index col) {
    return [&a, col, center = Pack<S>::load(mean + col)](Index row) {
      const Pack<S> x = Pack<S>::load(a.row(row) + col) - center;
      return x * x;
    };
  });
  divide(variance, nullptr);
}

// `output` may be `a`.
template <class S>
FFWD_KERNEL void normalize_columns(RestrictRef<Block<S>> a, RestrictRef<Block<S>> output,
                                   RestrictRef<BatchNormParams<S>> p) {
  for_each_column_tile(a, [&](Index first, Index end, Index col) {
    const Pack<S> scale = Pack<S>::load(p.gain + col) * get_inverse_deviation(p, col);
    const Pack<S> mean = load_or_zero(p.mean, col);
    const Pack<S> shift = load_or_zero(p.shift, col);
    for (Index row = first; row < end; ++row)
      store_n(multiply_add(Pack<S>::load(a.row(row) + col) - mean, scale, shift),
              output.row(row) + col, output.stride - col);
  });
}

// ∂C/∂gain = Σ δ ⊙ n and ∂C/∂shift = Σ δ
template <class S>
FFWD_KERNEL void sum_batch_gradients(RestrictRef<Block<S>> a, RestrictRef<Block<S>> grad_output,
                                     RestrictRef<BatchNormParams<S>> p, S* grad_gain,
                                     S* grad_shift) {
  for_each_column_tile(a, [&](Index first, Index end, Index col) {
    const Pack<S> mean = load_or_zero(p.mean, col);
    Pack<S> product_sum;
    Pack<S> sum;
    for (Index row = first; row < end; ++row) {
      const Pack<S> delta = Pack<S>::load(grad_output.row(row) + col);
      product_sum = multiply_add(delta, Pack<S>::load(a.row(row) + col) - mean, product_sum);
      sum += delta;
    }
    multiply_add(product_sum, get_inverse_deviation(p, col),
                 load_or_zero(first == 0 ? nullptr : grad_gain, col))
        .store(grad_gain + col);
    (sum + load_or_zero(first == 0 ? nullptr : grad_shift, col)).store(grad_shift + col);
  });
}

// ∂C/∂a = gain ⊙ (δ − factor Σ δ − factor n ⊙ Σ δ ⊙ n) / deviation, where `factor` is 1 / the batch
// size. `grad_input` may be `grad_output`.
template <class S>
FFWD_KERNEL void normalize_columns_backward(RestrictRef<Block<S>> a,
                                            RestrictRef<Block<S>> grad_output,
                                            RestrictRef<Block<S>> grad_input,
                                            RestrictRef<BatchNormParams<S>> p, const S* grad_gain,
                                            const S* grad_shift, S factor) {
  for_each_column_tile(a, [&](Index first, Index end, Index col) {
    const Pack<S> inverse_deviation = get_inverse_deviation(p, col);
    const Pack<S> scale = Pack<S>::load(p.gain + col) * inverse_deviation;
    const Pack<S> mean = Pack<S>::load(p.mean + col);
    const Pack<S> slope = Pack<S>::load(grad_gain + col) * inverse_deviation * -factor;
    const Pack<S> offset = Pack<S>::load(grad_shift + col) * factor;
    for (Index row = first; row < end; ++row) {
      const Pack<S> centered = Pack<S>::load(grad_output.row(row) + col) - offset;
      store_n(multiply_add(Pack<S>::load(a.row(row) + col) - mean, slope, centered) * scale,
              grad_input.row(row) + col, grad_input.stride - col);
    }
  });
}

// The softmax kernels. Included once for each instruction set.

// e^(z − max z), which cannot overflow, for up to `lanes` rows. Each stage loops over all the rows,
// for instruction-level parallelism: within one row it depends on the previous stage.
template <class S>
struct Exponentials {
  static constexpr int lanes = Pack<S>::lanes;

  S maxima[lanes];
  Pack<S> sums = 1;  // one row per lane
  Accumulator<S> short_rows[lanes];
  Block<S> long_rows;

  // Rows that are longer than a pack are stored in `storage`, which may alias z, unless its data is
  // null.
  Exponentials(const StridedView<S>& z, const Block<S>& storage) : long_rows(storage) {
    const Index cols = storage.cols;
    for (Index row = 0; row < storage.rows; ++row) {
      Pack<S> maximum = *z.at(row);
      for_each_pack_in_row<S>(cols, [&](Index col, Index count) {
        maximum = lane_max(maximum, blend_first_n(Pack<S>::load(z.at(row) + col), count, maximum));
      });
      maxima[row] = get_first_lane(reduce_lanes<Reduction::Max>(maximum));
    }
    for (Index row = 0; row < storage.rows; ++row) {
      Pack<S> sum;
      const Pack<S> maximum = maxima[row];
      const S* const logits = z.at(row);
      const bool is_stored = cols > lanes && storage.data != nullptr;
      const RowAccess<S> out(storage, is_stored ? row : 0, false);
      for_each_pack_in_row<S>(cols, [&](Index col, Index count) {
        const Pack<S> exponential = compute_exponential(
            blend_first_n(Pack<S>::load(logits + col) - maximum, count, Pack<S>()));
        sum += blend_first_n(exponential, count, Pack<S>());
        if (is_stored)
          out.store(col, exponential, count);
        else
          short_rows[row] = exponential;
      });
      sums = Pack<S>::blend(Pack<S>::iota() == row, reduce_lanes<Reduction::Sum>(sum), sums);
    }
  }

  static Pack<S> compute_exponential(const Pack<S>& x) {
    if constexpr (lanes == 1)
      return ffwd::exp(x);
    else
      return compute_non_positive_exp(x);
  }

  const S* get_row(Index row) const {
    return long_rows.cols <= lanes ? reinterpret_cast<const S*>(&short_rows[row].raw)
                                   : long_rows.row(row);
  }
};

// a = eᶻ / Σ eᶻ, or the logarithm of that. z may be `a`.
template <class S>
FFWD_KERNEL void compute_softmax_rows(const S* z_data, RestrictRef<Block<S>> a, bool is_logarithm) {
  constexpr int lanes = Pack<S>::lanes;
  for (Index first = 0; first < a.rows; first += lanes) {
    const Block<S> rows = a.slice_rows(first, min_index(lanes, a.rows - first));
    const StridedView<S> z(z_data + first * a.stride, a.stride);
    const Exponentials<S> exponentials(
        z, {is_logarithm ? nullptr : rows.data, rows.rows, rows.cols, rows.stride});
    S factors[lanes];
    (is_logarithm ? ffwd::log(exponentials.sums) : 1 / exponentials.sums).store(factors);
    for (Index row = 0; row < rows.rows; ++row) {
      const RowAccess<S> out(rows, row, a.cols <= lanes && (!is_logarithm || z_data != a.data));
      const S* const from = is_logarithm ? z.at(row) : exponentials.get_row(row);
      const Pack<S> maximum = exponentials.maxima[row];
      const Pack<S> factor = factors[row];
      for_each_pack_in_row<S>(a.cols, [&](Index col, Index count) {
        const Pack<S> x = Pack<S>::load(from + col);
        out.store(col, is_logarithm ? x - maximum - factor : x * factor, count);
      });
    }
  }
}

// A z that is not finite gives a NaN, or is −∞ and has probability 0.
template <class S, bool IsLogarithm>
bool activate_softmax(const void* /*policy*/, const S* z, const Block<S>& a, S* probabilities) {
  if (probabilities != nullptr)
    compute_softmax_rows<S>(z, {probabilities, a.rows, a.cols, a.stride}, false);
  compute_softmax_rows(z, a, IsLogarithm);
  return true;
}

// From z, in p.outputs: the gradient scale (a − y), and the loss −Σ y log a = log Σ eᶻ − Σ y z.
template <class S>
FFWD_KERNEL S softmax_cross_entropy(RestrictRef<LossParams<S>> p) {
  constexpr int lanes = Pack<S>::lanes;
  const Block<S> gradients{p.gradient, p.outputs.rows, p.outputs.cols, p.outputs.stride};
  Pack<S> loss;
  for (Index first = 0; first < gradients.rows; first += lanes) {
    const Block<S> z = p.outputs.slice_rows(first, min_index(lanes, gradients.rows - first));
    const Exponentials<S> exponentials(z, gradients.slice_rows(first, z.rows));
    S inverses[lanes];
    (1 / exponentials.sums).store(inverses);
    Pack<S> weights = 1;
    for (Index row = 0; row < z.rows; ++row) {
      const RowAccess<S> gradient(gradients, first + row, z.cols <= lanes);
      const Pack<S> weight = p.weights == nullptr ? S{1} : p.weights[(first + row) * z.stride];
      const S* const targets = p.targets.row(first + row);
      const S* const prefetched_targets =
          p.targets.row(min_index(first + row + 2, gradients.rows - 1));
      const S* const logits = z.row(row);
      const S* const numerators = exponentials.get_row(row);
      const Pack<S> maximum = exponentials.maxima[row];
      const Pack<S> inverse = inverses[row];
      Pack<S> row_loss;
      for_each_pack_in_row<S>(z.cols, [&](Index col, Index count) {
        FFWD_PREFETCH(prefetched_targets + col);
        const Pack<S> y = load_n(targets + col, count);
        row_loss += blend_first_n(y * (maximum - Pack<S>::load(logits + col)), count, Pack<S>());
        gradient.store(col, (Pack<S>::load(numerators + col) * inverse - y) * (weight * p.scale),
                       count);
      });
      loss += weight * row_loss;
      weights = Pack<S>::blend(Pack<S>::iota() == row, weight, weights);
    }
    loss += weights * ffwd::log(exponentials.sums);
  }
  return sum_lanes(loss);
}

// The rows are contiguous, and may be a user's memory.
template <class S>
FFWD_KERNEL bool rows_sum_to_one(RestrictRef<RowGatherView<S>> y, S tolerance) {
  Pack<S> max_error;
  for (Index row = 0; row < y.rows; ++row) {
    Pack<S> sum;
    for_each_pack_in_row<S>(
        y.cols, [&](Index col, Index count) { sum += load_n(y.row(row) + col, count); });
    max_error = lane_max(max_error, ffwd::abs(reduce_lanes<Reduction::Sum>(sum) - 1));
  }
  return get_first_lane(max_error) <= tolerance;
}

// With probabilities p: p ⊙ (g − pᵀg) or, through the logarithm, g − p Σ g. `grad_input` may be g.
template <class S>
FFWD_KERNEL void softmax_backward(RestrictRef<Block<S>> probabilities, RestrictRef<Block<S>> g,
                                  RestrictRef<Block<S>> grad_input, bool is_logarithm) {
  for (Index row = 0; row < g.rows; ++row) {
    const RowAccess<S> out(grad_input, row, false);
    const auto gradient = [&](Index col) { return Pack<S>::load(g.row(row) + col); };
    const auto p = [&](Index col) { return Pack<S>::load(probabilities.row(row) + col); };
    Pack<S> sum;
    for (Index col = 0; col < g.cols; col += Pack<S>::lanes)
      sum += out.mask(col, gradient(col) * (is_logarithm ? 1 : p(col)));
    sum = reduce_lanes<Reduction::Sum>(sum);
    for (Index col = 0; col < g.cols; col += Pack<S>::lanes)
      out.store(col, is_logarithm ? gradient(col) - p(col) * sum : p(col) * (gradient(col) - sum));
  }
}

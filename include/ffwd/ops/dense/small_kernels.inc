// The gradient kernels of small dense layers. Included once for each instruction set by
// small_rules.hpp.

// Stores a pack of ∂C/∂a, times any derivative.
template <class S>
FFWD_INLINE void store_input_gradient(const Pack<S>& gradient, const S* derivative, S* result,
                                      Index index) {
  (derivative == nullptr ? gradient : gradient * Pack<S>::load(derivative + index))
      .store(result + index);
}

// ∂C/∂a = Wᵀ δ, a pack of dot products at a time. The padding of the weights is finite, so it is
// enough to mask that of δ.
template <class S>
FFWD_KERNEL void multiply_by_transpose(RestrictRef<Block<S>> weights, RestrictRef<Block<S>> delta,
                                       const S* derivative, RestrictRef<Block<S>> result) {
  constexpr int lanes = Pack<S>::lanes;
  const Index last_col = (weights.cols - 1) / lanes * lanes;
  // The last pack is moved back to end with the last weights. If there is only one, its lanes past
  // them repeat the last row.
  const Index last_first = max_index(weights.rows - lanes, 0);
  Index offsets[lanes];
  FFWD_UNROLL
  for (int i = 0; i < lanes; ++i) offsets[i] = min_index(i, weights.rows - 1) * weights.stride;
  for (Index row = 0; row < delta.rows; ++row) {
    const S* const d = delta.row(row);
    const Pack<S> last =
        blend_first_n(Pack<S>::load(d + last_col), weights.cols - last_col, Pack<S>());
    for (Index next = 0; next < weights.rows; next += lanes) {
      const Index first = min_index(next, last_first);
      Accumulator<S> sums[lanes];
      const S* w = weights.row(first) + last_col;
      FFWD_UNROLL
      for (int i = 0; i < lanes; ++i) sums[i] = Pack<S>::load(w + offsets[i]) * last;
      for (Index col = last_col; col > 0;) {
        col -= lanes;
        w = force_to_register(w - lanes);
        FFWD_UNROLL
        for (int i = 0; i < lanes; ++i)
          sums[i] = multiply_add(Pack<S>::load(w + offsets[i]), Pack<S>::load(d + col), sums[i]);
      }
      store_input_gradient(sum_lanes_of_each<lanes, S>(sums), derivative, result.data,
                           row * result.stride + first);
    }
  }
}

// The same for a single output.
template <class S>
FFWD_KERNEL void run_dot_backward(const Call<S>& call, Frame<S>& frame, const TaskInfo& /*task*/) {
  const auto& dense = call.template get_arguments<DenseBackward>();
  const S* const weights = frame[dense.weights].data;
  const S* const delta = frame.data(dense.grad_output);
  const Block<S> result = frame[dense.grad_input];
  const S* const derivative = frame.find_data(dense.derivative);
  Index row = 0;
  do {
    Index k = 0;
    do
      store_input_gradient(Pack<S>::load(weights + k) * delta[row], derivative, result.data,
                           row * result.stride + k);
    while ((k += Pack<S>::lanes) < result.cols);
  } while (++row < result.rows);
}

// ∂C/∂W = δ aᵀ, and ∂C/∂b = δ as the product with an input of 1, for Group samples at a time. A
// narrow row's pack overruns into the following rows, but adds zeros to them.
template <class S, int Group>
FFWD_KERNEL void run_small_parameter_gradients(const Call<S>& call, Frame<S>& frame,
                                               const TaskInfo& /*task*/) {
  constexpr int lanes = Pack<S>::lanes;
  const auto& dense = call.template get_arguments<DenseParameterGradients>();
  const StridedView<S> a = frame.view(dense.input);
  const Block<S> delta = frame[dense.grad_output];
  const Index last_col = (delta.cols - 1) / lanes * lanes;
  Index first = 0;
  do {
    // A repeated last sample counts once.
    const auto get_row = [&](int r) {
      return r == 0 ? first : min_index(first + r, delta.rows - 1);
    };
    Accumulator<S> counts[Group];
    Accumulator<S> last[Group];
    FFWD_UNROLL
    for (int r = 0; r < Group; ++r) {
      counts[r] = Pack<S>(r == 0 || first + r < delta.rows ? 1 : 0);
      last[r] = blend_first_n(Pack<S>::load(delta.row(get_row(r)) + last_col),
                              delta.cols - last_col, Pack<S>());
    }
    const auto write_row = [&](const Accumulator<S>* factors, S* to, bool accumulates) {
      const auto write_pack = [&](Index col, const auto& get_delta) {
        Pack<S> sum = factors[0] * get_delta(0);
        FFWD_UNROLL
        for (int r = 1; r < Group; ++r) sum = multiply_add(factors[r], get_delta(r), sum);
        (accumulates ? sum + Pack<S>::load(to + col) : sum).store(to + col);
      };
      for (Index col = 0; col < last_col; col += lanes)
        write_pack(col, [&](int r) { return Pack<S>::load(delta.row(get_row(r)) + col); });
      write_pack(last_col, [&](int r) { return last[r]; });
    };
    const Block<S> weights = dense.grad_weights.get_block(frame);
    const bool accumulates = first > 0 || dense.grad_weights.accumulates(frame);
    Index k = 0;
    do {
      Accumulator<S> inputs[Group];
      FFWD_UNROLL
      for (int r = 0; r < Group; ++r) {
        const Pack<S> input = a.at(get_row(r))[k];
        inputs[r] = r == 0 ? input : input * counts[r];
      }
      write_row(inputs, weights.row(k), accumulates);
    } while (++k < weights.rows);
    if (dense.grad_bias)
      write_row(counts, dense.grad_bias.get_block(frame).data,
                first > 0 || dense.grad_bias.accumulates(frame));
  } while (Group > 1 && (first += Group) < delta.rows);
}

// The same for a single output.
template <class S>
FFWD_KERNEL void run_dot_parameter_gradients(const Call<S>& call, Frame<S>& frame,
                                             const TaskInfo& /*task*/) {
  const auto& dense = call.template get_arguments<DenseParameterGradients>();
  const StridedView<S> a = frame.view(dense.input);
  const Block<S> delta = frame[dense.grad_output];
  const Block<S> to = dense.grad_weights.get_block(frame);
  const bool accumulates = dense.grad_weights.accumulates(frame);
  Index k = 0;
  S delta_sum = 0;
  do {
    Pack<S> sum = accumulates ? Pack<S>::load(to.data + k) : Pack<S>();
    Index row = 0;
    delta_sum = 0;
    do {
      sum = multiply_add(load_n(a.at(row) + k, to.rows - k), Pack<S>(delta.data[row]), sum);
      delta_sum += delta.data[row];
    } while (++row < delta.rows);
    sum.store(to.data + k);
  } while ((k += Pack<S>::lanes) < to.rows);
  if (!dense.grad_bias) return;
  S* const bias = dense.grad_bias.get_block(frame).data;
  if (dense.grad_bias.accumulates(frame)) delta_sum += *bias;
  blend_first_n(Pack<S>(delta_sum), 1, Pack<S>()).store(bias);
}

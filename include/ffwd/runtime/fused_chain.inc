// The kernel of a FusedChain. Included once for each instruction set by fused_chain.hpp.
//
// It takes one pack of a layer's units at a time, for all Rows samples. Storing a value and loading
// it again takes as long as three multiplications, so values stay in registers where they can.

// A row of FusedLayer::padded_size for each sample.
template <class S, int Rows>
struct alignas(64) FusedValues {
  S outputs[Rows * max_fused_size];
  S derivatives[Rows * max_fused_size];
  S deltas[Rows * max_fused_size];
};

template <int Rows, class Visit>
FFWD_INLINE void for_each_row(const Visit& visit) {
  FFWD_UNROLL
  for (int row = 0; row < Rows; ++row) visit(row);
}

// Σ get_term(row) get_factor(row)
template <int Rows, class S, class Term, class Factor>
FFWD_INLINE Pack<S> sum_over_rows(const Term& get_term, const Factor& get_factor) {
  Pack<S> sum = get_term(0) * get_factor(0);
  for_each_row<Rows - 1>(
      [&](int r) { sum = multiply_add<S>(get_term(r + 1), get_factor(r + 1), sum); });
  return sum;
}

// z = W a + b, for the units from `col` on.
template <int Rows, class S>
FFWD_INLINE void multiply_fused_layer(const FusedLayer& layer, const S* parameters,
                                      const S* const* inputs, Index col, Accumulator<S>* z) {
  const S* w = parameters + layer.weight_offset + col;
  for_each_row<Rows>([&](int r) { z[r] = Pack<S>::load(parameters + layer.bias_offset + col); });
  Pack<S> partial_sum;  // One sample alternates between two sums, which hides the latency.
  Index k = 0;
  do {
    for_each_row<Rows>([&](int r) { add_term<1>(inputs[r][k], w, z + r); });
    if constexpr (Rows == 1) z[0] = std::exchange(partial_sum, z[0]);
    w += layer.weight_stride;
  } while (++k < layer.input_size);
  if constexpr (Rows == 1) z[0] += partial_sum;
}

// The same for a dot product. The last pack of each sample starts at `last`, and the last sample's
// is `last_inputs`.
template <int Rows, class S>
FFWD_INLINE void multiply_fused_dots(const FusedLayer& layer, const S* parameters,
                                     const S* const* inputs, Index last, const Pack<S>& last_inputs,
                                     Accumulator<S>* z) {
  const S* const w = parameters + layer.weight_offset;
  const Pack<S> bias = blend_first_n(Pack<S>::load(parameters + layer.bias_offset), 1, Pack<S>());
  for_each_row<Rows>([&](int r) { z[r] = bias; });
  for (Index k = 0; k < last; k += Pack<S>::lanes)
    for_each_row<Rows>([&](int r) { add_term<1>(Pack<S>::load(inputs[r] + k), w + k, z + r); });
  const Mask<S> is_input = Pack<S>::iota() < layer.input_size - last;
  for_each_row<Rows>([&](int r) {
    const Pack<S> a = r == Rows - 1 ? last_inputs : Pack<S>::load(inputs[r] + last);
    add_term<1>(Pack<S>::blend(is_input, a, 0), w + last, z + r);
    z[r] = reduce_lanes<Reduction::Sum>(z[r]);
  });
}

// ∂C/∂W = δ aᵀ and ∂C/∂b = δ, for the units from `col` on. A narrow row's last pack overruns into
// the following rows, so it must be written first.
template <int Rows, bool HasOnePack, class S>
FFWD_INLINE void write_fused_gradients(const FusedLayer& layer, const S* const* inputs, Index col,
                                       const Accumulator<S>* delta, S* gradient) {
  const auto get_delta = [&](int r) -> Pack<S> { return delta[r]; };
  Pack<S> sum = delta[0];
  for_each_row<Rows - 1>([&](int r) { sum += delta[r + 1]; });
  sum.store(gradient + layer.bias_offset + col);
  S* to = gradient + layer.weight_offset + col;
  Index k = 0;
  if (layer.is_dot_product) {
    do
      sum_over_rows<Rows, S>([&](int r) { return Pack<S>::load(inputs[r] + k); }, get_delta)
          .store(to + k);
    while (!HasOnePack && (k += Pack<S>::lanes) < layer.input_size);
    return;
  }
  do {
    sum_over_rows<Rows, S>([&](int r) { return Pack<S>(inputs[r][k]); }, get_delta).store(to);
    to += layer.weight_stride;
  } while (++k < layer.input_size);
}

// δ = (Wᵀ δ') ⊙ f'(z), for the layer before `layer`.
template <class S, int Rows>
FFWD_NOINLINE void propagate_fused_delta(const FusedLayer* layer, const S* parameters,
                                         FusedValues<S, Rows>* values) {
  multiply_by_transpose<S>({const_cast<S*>(parameters) + layer->weight_offset, layer->input_size,
                            layer->size, layer->weight_stride},
                           {values->deltas, Rows, layer->size, layer->padded_size},
                           values[-1].derivatives,
                           {values[-1].deltas, Rows, layer->input_size, layer[-1].padded_size});
}

// The passes over a chain, which share a cursor to its layers. If HasOnePack, every layer fits a
// pack, and the loops over them vanish.
template <class S, int Rows, bool HasOnePack>
struct FusedPasses {
  static constexpr int lanes = Pack<S>::lanes;

  const S* parameters;
  const S* const* sample_inputs;
  const FusedLayer* layer;
  FusedValues<S, Rows>* values;  // of `layer`
  Pack<S> last_outputs{};        // the last sample's last pack of them

  // Stops at the last layer. Returns false if a pre-activation is not finite.
  FFWD_INLINE bool run_forward() {
    for (;; ++layer, ++values) {
      Accumulator<S> z[Rows];
      if (!multiply(z)) return false;
      activate(z);
      if (layer->is_last) return true;
    }
  }

  // Returns the sum of each sample's loss times its weight.
  FFWD_INLINE S run_backward(const S* const* targets, const S* weights, S* __restrict gradient) {
    S loss = 0;
    Accumulator<S> delta[Rows];
    Accumulator<S> next_delta[Rows];  // of the following layer, if that is a dot product
    initialize_sums<Rows, S>(nullptr, next_delta);
    for (;; --layer, --values) {
      const S* inputs[Rows];
      get_inputs(inputs);
      Index col = get_stride();
      do {
        col -= lanes;
        if (layer->is_last)
          loss += compute_output_delta(targets, weights, col, delta);
        else
          compute_hidden_delta(next_delta, col, delta);
        for_each_row<Rows>([&](int r) { delta[r].store(values->deltas + r * get_stride() + col); });
        write_fused_gradients<Rows, HasOnePack>(*layer, inputs, col, delta, gradient);
      } while (col > 0);
      if (layer->is_first) return loss;
      if (layer->is_dot_product) {
        for_each_row<Rows>([&](int r) { next_delta[r] = delta[r]; });
      } else {
        propagate_fused_delta(layer, parameters, values);
        initialize_sums<Rows, S>(nullptr, next_delta);  // Nothing is live across the call.
        last_outputs = 0;
      }
    }
  }

  FFWD_INLINE Index get_stride(int layer_offset = 0) const {
    return HasOnePack ? lanes : layer[layer_offset].padded_size;
  }

  FFWD_INLINE Pack<S> load(const S* rows, int r, Index col) const {
    return Pack<S>::load(rows + r * get_stride() + col);
  }

  FFWD_INLINE void get_inputs(const S** inputs) const {
    for_each_row<Rows>([&](int r) {
      inputs[r] = layer->is_first ? sample_inputs[r] : values[-1].outputs + r * get_stride(-1);
    });
  }

  // Stores z in place of the outputs, and leaves each sample's first pack in `z`. Returns whether
  // all are finite.
  FFWD_INLINE bool multiply(Accumulator<S>* z) const {
    const S* inputs[Rows];
    get_inputs(inputs);
    RangeChecker<S> checker;
    Index col = get_stride();
    do {
      col -= lanes;
      if (layer->is_dot_product)
        multiply_fused_dots<Rows>(*layer, parameters, inputs, get_stride(-1) - lanes, last_outputs,
                                  z);
      else
        multiply_fused_layer<Rows>(*layer, parameters, inputs, col, z);
      for_each_row<Rows>([&](int r) {
        checker.update(layer->is_dot_product
                           ? Pack<S>(z[r])
                           : blend_first_n<S>(z[r], layer->size - col, Pack<S>()));
        z[r].store(values->outputs + r * get_stride() + col);
      });
    } while (col > 0);
    return checker.all_within();
  }

  FFWD_INLINE void activate(Accumulator<S>* z) {
    const Index size = Rows * get_stride();
    if (layer->activation.kernel != nullptr) {
      last_outputs = from_result<S>(apply_to_packs<S>(layer->activation, z[0], values->outputs,
                                                      values->derivatives, size / lanes));
      return;
    }
    last_outputs = get_stride() == lanes ? Pack<S>(z[Rows - 1])
                                         : Pack<S>::load(values->outputs + size - lanes);
    Index col = 0;
    do Pack<S>(1).store(force_to_register(values->derivatives + col));
    while ((col += lanes) < size);
  }

  // δ = ∇C ⊙ f'(z). Returns the loss of these units.
  FFWD_INLINE S compute_output_delta(const S* const* targets, const S* weights, Index col,
                                     Accumulator<S>* delta) const {
    Pack<S> sum;
    for_each_row<Rows>([&](int r) {
      const Pack<S> a =
          r == Rows - 1 && get_stride() == lanes ? last_outputs : load(values->outputs, r, col);
      const Pack<S> y =
          layer->size == 1 ? Pack<S>(*targets[r]) : load_n(targets[r] + col, layer->size - col);
      const Pack<S> weight = Rows == 1 ? 1 : weights[r];
      sum = r == 0 ? Quadratic{}.value(a, y) * weight
                   : multiply_add(Quadratic{}.value(a, y), weight, sum);
      delta[r] = Quadratic{}.derivative(a, y) * (weight * load(values->derivatives, r, col));
    });
    return layer->size == 1 ? get_first_lane(sum)
                            : sum_lanes(blend_first_n(sum, layer->size - col, Pack<S>()));
  }

  // Unless the following layer is a dot product, propagate_fused_delta() has computed δ.
  FFWD_INLINE void compute_hidden_delta(const Accumulator<S>* next_delta, Index col,
                                        Accumulator<S>* delta) const {
    if (!layer[1].is_dot_product)
      return for_each_row<Rows>([&](int r) { delta[r] = load(values->deltas, r, col); });
    const S* const w = parameters + layer[1].weight_offset;
    const Pack<S> factors = layer->size == 1 ? Pack<S>(*w) : Pack<S>::load(w + col);
    for_each_row<Rows>(
        [&](int r) { delta[r] = factors * load(values->derivatives, r, col) * next_delta[r]; });
  }
};

// Points each of Rows to a contiguous sample: the caller's, or else a copy in `memory`. The rows
// past `count` repeat the last sample.
template <int Rows, class S>
FFWD_INLINE void bind_fused_rows(Isa isa, const SampleView<S>& samples, Index first, Index count,
                                 S* memory, const S** rows) {
  const auto get_row = [&](int r) { return r < 2 ? r : min_index(r, count - 1); };
  if (samples.is_dense() && samples.dense().matrix.col_stride == 1) [[likely]]
    return for_each_row<Rows>([&](int r) { rows[r] = samples.dense().row(first + get_row(r)); });
  copy_fused_rows(isa, samples, first, count, memory);
  for_each_row<Rows>([&](int r) { rows[r] = memory + get_row(r) * max_fused_size; });
}

// A FusedChain::Kernel for one sample, or for two up to Rows.
template <class S, int Rows, bool HasOnePack>
FFWD_KERNEL S compute_fused_gradient(const FusedChain<S>& chain, const Batch<S>& batch, Index first,
                                     Index count, const S* parameters, S* gradient) {
  S copies[2][Rows * max_fused_size];
  const S* inputs[Rows];
  const S* targets[Rows];
  bind_fused_rows<Rows>(chain.isa, batch.inputs, first, count, copies[0], inputs);
  bind_fused_rows<Rows>(chain.isa, batch.targets, first, count, copies[1], targets);
  for (Index i = 0; chain.has_bounded_output && i < chain.output_size; ++i) {
    for (const S* const y : targets) {
      if (y[i] < chain.target_low || y[i] > chain.target_high) return static_cast<S>(make_nan());
    }
  }
  static constexpr S mean_weights[][max_fused_rows] = {
      {1}, {0.5, 0.5}, {S{1} / 3, S{1} / 3, S{1} / 3}, {0.25, 0.25, 0.25, 0.25}};
  FusedValues<S, Rows> values[max_fused_depth];
  FusedPasses<S, Rows, HasOnePack> passes{parameters, inputs, chain.layers, values};
  if (!passes.run_forward()) return static_cast<S>(make_nan());
  return passes.run_backward(targets, mean_weights[count - 1], gradient);
}

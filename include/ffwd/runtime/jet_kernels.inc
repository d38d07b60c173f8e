// The chain rule of kernels/jet.hpp through an elementwise activation, and the per-sample gradients
// of a dense layer. Included once for each instruction set.

// The expansion of an elementwise function, over Packs packs. It is its own adjoint.
template <class S, int Packs>
struct ElementwiseExpansion {
  const S* first;
  const S* second;
  const S* third;

  void jvp(S* y, const S* u) const {
    FFWD_UNROLL
    for (int i = 0; i < Packs * Pack<S>::lanes; i += Pack<S>::lanes)
      (Pack<S>::load(first + i) * Pack<S>::load(u + i)).store(y + i);
  }
  void jvp(S* y, S w, const S* u, const S* v) const { add(y, w, second, u, v); }
  void vjp(S* y, const S* g) const { jvp(y, g); }
  void vjp(S* y, S w, const S* g, const S* u) const { add(y, w, second, g, u); }
  void vjp(S* y, S w, const S* g, const S* u, const S* v) const { add(y, w, third, g, u, v); }

  template <class... Factors>
  static void add(S* y, S w, const Factors*... factors) {
    FFWD_UNROLL
    for (int i = 0; i < Packs * Pack<S>::lanes; i += Pack<S>::lanes)
      multiply_add(Pack<S>(w), (Pack<S>::load(factors + i) * ...), Pack<S>::load(y + i))
          .store(y + i);
  }
};

// Covers the elements from `i` up to `size`. `derivatives` are f', f'' and f'''.
template <class S, int Packs>
FFWD_KERNEL void apply_activation_chain_rule(RestrictRef<JetLayout> layout, Sweep sweep,
                                             RestrictRef<std::array<S*, 3>> derivatives,
                                             RestrictRef<JetPointers<S>> pointers, Index i,
                                             Index size) {
  for (; i + (Packs - 1) * Pack<S>::lanes < size; i += Packs * Pack<S>::lanes) {
    const ElementwiseExpansion<S, Packs> f{derivatives[0] + i, derivatives[1] + i,
                                           derivatives[2] + i};
    layout.apply_chain_rule(sweep, f, pointers + i);
  }
  if constexpr (Packs > 1) {
    if (i < size) apply_activation_chain_rule<S, 1>(layout, sweep, derivatives, pointers, i, size);
  }
}

// Adds Σ a δᵀ, over a jet's components, to Packs packs of each row of `to`, from `col` on.
template <class S, int Packs>
inline void add_outer_products(const JetLayout& jet, const JetPointers<S>& sample,
                               const Block<S>& to, Index col) {
  for (; col + (Packs - 1) * Pack<S>::lanes < to.cols; col += Packs * Pack<S>::lanes) {
    for (Index i = 0; i < to.rows; ++i) {
      Accumulator<S> sums[Packs];
      initialize_sums<Packs>(to.row(i) + col, sums);
      add_term<Packs>(sample.input[i], sample.grad_primal + col, sums);
      for (Index offset = jet.stride; offset < jet.count * jet.stride; offset += jet.stride)
        add_term<Packs>(sample.input[offset + i], sample.grad_tangents + offset + col, sums);
      store_sums<Packs>(sums, to.row(i) + col);
    }
  }
  if constexpr (Packs > 1) add_outer_products<S, Packs - 1>(jet, sample, to, col);
}

// The same for narrow rows, where a pack would run into the next row.
template <class S>
inline void add_narrow_outer_products(const JetLayout& jet, const JetPointers<S>& sample,
                                      const Block<S>& to) {
  for (Index c = 0; c < jet.count; ++c) {
    const S* const a = sample.input + c * jet.stride;
    const S* const delta = (c == 0 ? sample.grad_primal : sample.grad_tangents) + c * jet.stride;
    for (Index j = 0; j < to.cols; ++j) {
      for (Index i = 0; i < to.rows; ++i) to.row(i)[j] += a[i] * delta[j];
    }
  }
}

template <class S>
FFWD_KERNEL void add_dense_sample_gradients(RestrictRef<DenseSampleGradients> dense,
                                            RestrictRef<Frame<S>> frame) {
  for (Index row = 0; row < frame.rows; ++row) {
    S* const gradient = frame.gradients.values + row * dense.sample_stride;
    const JetPointers<S> sample{frame[dense.input].row(row), frame[dense.grad_primal].row(row),
                                frame[dense.grad_tangents].row(row), nullptr};
    if (is_narrow<S>(dense.weights.cols))
      add_narrow_outer_products(frame.jet, sample, dense.weights.in(gradient));
    else
      add_outer_products<S, 5>(frame.jet, sample, dense.weights.in(gradient), 0);
    for (Index j = 0; j < dense.bias.cols; ++j)
      gradient[dense.bias.offset + j] += sample.grad_primal[j];
  }
}

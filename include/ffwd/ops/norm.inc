// Layer and RMS normalization of each row. Included once for each instruction set.

// The mean, in every lane, of the packs that `term` gives for a row of `cols` values.
template <class S, class Term>
FFWD_INLINE Pack<S> compute_row_mean(Index cols, const Term& term) {
  Pack<S> sum;
  for (Index col = 0; col < cols; col += Pack<S>::lanes)
    sum += blend_first_n(term(col), cols - col, Pack<S>());
  return reduce_lanes<Reduction::Sum>(sum) / cols;
}

// out = gain ⊙ n + shift, where n = (a − mean) / √(variance + ε).
template <class S>
FFWD_KERNEL void normalize(RestrictRef<StridedView<S>> a, RestrictRef<Block<S>> out,
                           RestrictRef<NormParams<S>> p) {
  for (Index row = 0; row < out.rows; ++row) {
    // Subtracting the first element avoids cancellation in a nearly constant row.
    const Pack<S> origin = p.shift == nullptr ? 0 : *a.at(row);
    const auto value = [&](Index col) {
      return optimization_barrier(Pack<S>::load(a.at(row) + col) - origin);
    };
    const Pack<S> mean = p.shift == nullptr ? 0 : compute_row_mean<S>(out.cols, value);
    const auto get_variance = [&](const Pack<S>& scale) {
      return compute_row_mean<S>(out.cols, [&](Index col) {
        const Pack<S> x = optimization_barrier((value(col) - mean) * scale);
        return x * x;
      });
    };
    const Pack<S> variance = get_variance(1);
    Pack<S> factor = 1 / square_root(variance + p.epsilon);
    if (mask_to_bits(is_non_finite(variance)) != 0) [[unlikely]] {  // The squares have overflowed.
      constexpr auto scale = static_cast<S>(sizeof(S) == 4 ? 0x1p-80 : 0x1p-560);
      factor = scale / square_root(get_variance(scale));
    }
    if (p.factors != nullptr) p.factors[row] = get_first_lane(factor);
    for (Index col = 0; col < out.cols; col += Pack<S>::lanes) {
      const Pack<S> n = (value(col) - mean) * factor;
      const Pack<S> shift = p.shift == nullptr ? 0 : Pack<S>::load(p.shift + col);
      RowAccess<S>(out, row, true).store(col, multiply_add(n, Pack<S>::load(p.gain + col), shift));
      if (p.factors != nullptr) RowAccess<S>(p.normalized, row, true).store(col, n);
    }
  }
}

// With h = gain ⊙ δ, ∂C/∂a is (h − mean h − n mean(h ⊙ n)) / deviation.
template <class S>
FFWD_KERNEL void normalize_backward(RestrictRef<StridedView<S>> grad_output,
                                    RestrictRef<Block<S>> out, RestrictRef<NormParams<S>> p) {
  for (Index row = 0; row < out.rows; ++row) {
    const auto n = [&](Index col) { return Pack<S>::load(p.normalized.row(row) + col); };
    const auto h = [&](Index col) {
      return Pack<S>::load(grad_output.at(row) + col) * Pack<S>::load(p.gain + col);
    };
    const Pack<S> mean = p.shift == nullptr ? 0 : compute_row_mean<S>(out.cols, h);
    const Pack<S> projection =
        compute_row_mean<S>(out.cols, [&](Index col) { return h(col) * n(col); });
    for (Index col = 0; col < out.cols; col += Pack<S>::lanes)
      RowAccess<S>(out, row, true)
          .store(col, (h(col) - mean - n(col) * projection) * p.factors[row]);
  }
}

// The sum over the rows of a ⊙ b, which is the gradient of a gain.
template <class S>
FFWD_KERNEL void sum_products(RestrictRef<StridedView<S>> a, RestrictRef<Block<S>> b, S* sums,
                              bool accumulates) {
  for (Index col = 0; col < b.cols; col += Pack<S>::lanes) {
    Pack<S> sum = accumulates ? Pack<S>::load(sums + col) : Pack<S>();
    for (Index row = 0; row < b.rows; ++row)
      sum = multiply_add(Pack<S>::load(a.at(row) + col), Pack<S>::load(b.row(row) + col), sum);
    sum.store(sums + col);
  }
}

// The expansion of one row's n, as kernels/jet.hpp defines it. Normalization is the gradient of a
// scalar function, so its derivatives are symmetric, and the VJP equals the JVP. The JVP omits the
// gain, and the VJP first multiplies the gradient by it. Below, u·v is the mean of u ⊙ v.
template <class S>
struct NormExpansion {
  const NormParams<S>& p;
  Index row;

  // The tangent of n that a tangent of a causes at a constant standard deviation.
  struct Tangent {
    const S* values;
    const S* gain;
    Pack<S> factor;
    Pack<S> mean = 0;
    Pack<S> projection = 0;  // its product n·u

    Pack<S> operator()(Index col) const {
      const Pack<S> x = Pack<S>::load(values + col);
      return ((gain == nullptr ? x : x * Pack<S>::load(gain + col)) - mean) * factor;
    }
  };

  void jvp(S* y, const S* u) const { write_first_order(y, make_tangent(u)); }
  void vjp(S* y, const S* g) const { write_first_order(y, make_tangent(g, p.gain)); }
  void jvp(S* y, S w, const S* u, const S* v) const {
    add_second_order(y, w, make_tangent(u), make_tangent(v));
  }
  void vjp(S* y, S w, const S* g, const S* u) const {
    add_second_order(y, w, make_tangent(g, p.gain), make_tangent(u));
  }
  void vjp(S* y, S w, const S* g, const S* u, const S* v) const {
    add_third_order(y, w, make_tangent(g, p.gain), make_tangent(u), make_tangent(v));
  }

  Index cols() const { return p.normalized.cols; }
  Pack<S> n(Index col) const { return Pack<S>::load(p.normalized.row(row) + col); }
  Pack<S> dot(const Tangent& u, const Tangent& v) const {
    return compute_row_mean<S>(cols(), [&](Index col) { return u(col) * v(col); });
  }

  Tangent make_tangent(const S* values, const S* gain = nullptr) const {
    Tangent u{values, gain, 1};
    // The mean of a centred n is zero, so the two sums are independent.
    const Pack<S> projection =
        compute_row_mean<S>(cols(), [&](Index col) { return u(col) * n(col); });
    if (p.shift != nullptr) u.mean = compute_row_mean<S>(cols(), u);
    u.factor = p.factors[row];
    u.projection = projection * u.factor;
    return u;
  }

  // The padding after a row may be written, but narrow rows have none.
  void store(const Pack<S>& x, S* y, Index col) const {
    store_n(x, y + col, p.normalized.stride - col);
  }
  template <class Term>
  void add(S* y, S w, const Term& term) const {
    for (Index col = 0; col < cols(); col += Pack<S>::lanes)
      store(multiply_add(Pack<S>(w), term(col), Pack<S>::load(y + col)), y, col);
  }

  void write_first_order(S* y, const Tangent& u) const {
    for (Index col = 0; col < cols(); col += Pack<S>::lanes)
      store(u(col) - u.projection * n(col), y, col);
  }
  Pack<S> compute_pair_coefficient(const Tangent& u, const Tangent& v) const {
    return 3 * u.projection * v.projection - dot(u, v);
  }
  void add_second_order(S* y, S weight, const Tangent& u, const Tangent& v) const {
    const Pack<S> uv = compute_pair_coefficient(u, v);
    add(y, weight,
        [&](Index col) { return uv * n(col) - v.projection * u(col) - u.projection * v(col); });
  }
  void add_third_order(S* y, S weight, const Tangent& u, const Tangent& v, const Tangent& w) const {
    const Pack<S> uv = compute_pair_coefficient(u, v);
    const Pack<S> uw = compute_pair_coefficient(u, w);
    const Pack<S> vw = compute_pair_coefficient(v, w);
    const Pack<S> n_coefficient = 12 * u.projection * v.projection * w.projection -
                                  3 * (u.projection * vw + v.projection * uw + w.projection * uv);
    add(y, weight, [&](Index col) {
      return vw * u(col) + uw * v(col) + uv * w(col) + n_coefficient * n(col);
    });
  }
};

// One sweep of a jet through n.
template <class S>
FFWD_KERNEL void apply_norm_chain_rule(RestrictRef<JetLayout> layout, Sweep sweep,
                                       RestrictRef<NormParams<S>> p,
                                       RestrictRef<JetPointers<S>> pointers) {
  for (Index row = 0; row < p.normalized.rows; ++row)
    layout.apply_chain_rule(sweep, NormExpansion<S>{p, row}, pointers + row * p.normalized.stride);
}

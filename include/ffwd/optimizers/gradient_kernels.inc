// Included once for each instruction set by gradient_kernels.hpp.

// gradient ← scale gradient + l1 sign(w) + l2 w
template <class S>
FFWD_KERNEL void adjust_gradient(RestrictRef<Block<S>> gradient, RestrictRef<StridedView<S>> w,
                                 S scale, S l1, S l2) {
  for_each_pack(gradient, [&](Index row, Index col) {
    const Pack<S> weight = Pack<S>::load(w.at(row) + col);
    const Pack<S> l1_term = ffwd::select(weight > 0, l1, ffwd::select(weight < 0, -l1, 0));
    S* const values = gradient.row(row) + col;
    multiply_add(Pack<S>::load(values), Pack<S>(scale), multiply_add(weight, Pack<S>(l2), l1_term))
        .store(values);
  });
}

template <class S>
FFWD_KERNEL S sum_squares(RestrictRef<Block<S>> block) {
  const Block<S> x = block.flatten_if_narrow();
  Pack<S> total;
  for (Index row = 0; row < x.rows; ++row) {
    Pack<S> sum;
    for (Index col = 0; col < x.cols; col += Pack<S>::lanes) {
      const Pack<S> value = blend_first_n(Pack<S>::load(x.row(row) + col), x.cols - col, Pack<S>());
      sum = multiply_add(value, value, sum);
    }
    total += sum;
  }
  return sum_lanes(total);
}

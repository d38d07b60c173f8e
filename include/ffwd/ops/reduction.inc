// The sum of each row, and its adjoint. Included once for each instruction set.

// `to` has one column.
template <class S>
FFWD_KERNEL void sum_each_row(RestrictRef<Block<S>> from, RestrictRef<Block<S>> to) {
  for (Index row = 0; row < from.rows; ++row) {
    Pack<S> sum;
    for (Index col = 0; col < from.cols; col += Pack<S>::lanes)
      sum += blend_first_n(Pack<S>::load(from.row(row) + col), from.cols - col, Pack<S>());
    to.data[row] = sum_lanes(sum);
  }
}

// `from` has one column.
template <class S>
FFWD_KERNEL void fill_each_row(RestrictRef<Block<S>> from, RestrictRef<Block<S>> to) {
  for (Index row = 0; row < to.rows; ++row) {
    const Pack<S> value = from.data[row];
    for (Index col = 0; col < to.cols; col += Pack<S>::lanes)
      RowAccess<S>(to, row, true).store(col, value);
  }
}

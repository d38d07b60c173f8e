// Reads and updates rows of a table. Included once for each instruction set.

// Row r of `output` becomes the rows of `table` that row r of `indices` lists, one after another.
template <class S>
FFWD_KERNEL void gather_table_rows(RestrictRef<Block<S>> table, RestrictRef<IndexBlock<S>> indices,
                                   RestrictRef<Block<S>> output) {
  const Index size = table.cols;
  for (Index row = 0; row < output.rows; ++row) {
    const RowAccess<S> to(output, row, true);
    const int* const row_indices = indices.row(row);
    for (Index field = 0; field < indices.block.cols; ++field) {
      const S* const from = table.row(row_indices[field]);
      for_each_pack_in_row<S>(size, [&](Index col, Index count) {
        to.store(field * size + col, Pack<S>::load(from + col), count);
      });
    }
  }
}

// The adjoint: adds `factor` times each part of `gradient` to its row of `table`.
template <class S>
FFWD_KERNEL void scatter_table_rows(RestrictRef<Block<S>> table, RestrictRef<IndexBlock<S>> indices,
                                    RestrictRef<Block<S>> gradient, S factor) {
  const Index size = table.cols;
  for (Index row = 0; row < gradient.rows; ++row) {
    const int* const row_indices = indices.row(row);
    const S* from = gradient.row(row);
    for (Index field = 0; field < indices.block.cols; ++field, from += size) {
      S* const to = table.row(row_indices[field]);
      for_each_pack_in_row<S>(size, [&](Index col, Index count) {
        const Pack<S> old = Pack<S>::load(to + col);
        blend_first_n(multiply_add(Pack<S>::load(from + col), Pack<S>(factor), old), count, old)
            .store(to + col);
      });
    }
  }
}

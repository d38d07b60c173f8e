// Included once for each instruction set by row_access.hpp.

// One row of one of the library's own blocks. A partial pack is stored with a mask, which is slow
// on some processors, only where it could overwrite other values.
template <class S>
struct RowAccess {
  S* data;
  Index cols;
  Index capacity;

  // `may_overrun` says that the following rows of the block are still to be written.
  RowAccess(const Block<S>& block, Index row, bool may_overrun)
      : data(block.row(row)),
        cols(block.cols),
        capacity(block.stride + (may_overrun ? (block.rows - row - 1) * block.stride : 0)) {}

  void store(Index col, const Pack<S>& x) const { store_n(x, data + col, capacity - col); }

  // The same, with the `count` of for_each_pack_in_row().
  void store(Index col, const Pack<S>& x, Index count) const {
    count == Pack<S>::lanes ? x.store(data + col) : store(col, x);
  }

  // x, with zeros in the lanes that are past the row.
  Pack<S> mask(Index col, const Pack<S>& x) const {
    return blend_first_n(x, cols - col, Pack<S>());
  }
};

// Calls visit(col, count) for each pack of a row. `count` is the constant lane count for all but
// the last.
template <class S, class Visit>
FFWD_INLINE void for_each_pack_in_row(Index cols, const Visit& visit) {
  Index col = 0;
  for (; col + Pack<S>::lanes < cols; col += Pack<S>::lanes) visit(col, Index{Pack<S>::lanes});
  visit(col, cols - col);
}

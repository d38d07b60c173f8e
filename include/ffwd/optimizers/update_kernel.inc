// The loop that runs an elementwise optimizer over a block. Included once for each instruction set.

// Moves each weight by the rule's direction. Where that or the rule's state would not be finite,
// keeps the old values and returns false.
template <class S, class Rule, int States>
FFWD_KERNEL bool apply_update(const void* policy, RestrictRef<UpdateParams<S>> p) {
  const auto& rule = load_policy(std::type_identity<Rule>{}, policy);
  S* const weights = p.weights.data;
  const Pack<S> step_size = -p.learning_rate;
  std::array<S*, std::size_t{States}> states;
  FFWD_UNROLL
  for (int k = 0; k < States; ++k)
    states.data()[k] = force_to_register(p.state + k * p.state_stride);
  bool are_finite = true;
  // Lanes from `count` on are padding.
  const auto update_pack = [&](Index index, const S* gradient, Index count, bool keeps_padding) {
    std::array<Pack<S>, std::size_t{States}> state;
    FFWD_UNROLL
    for (int k = 0; k < States; ++k) state.data()[k] = Pack<S>::load(states.data()[k] + index);
    const Pack<S> old_weights = Pack<S>::load(weights + index);
    Pack<S> updated = multiply_add(
        step_size, Pack<S>(rule.direction(old_weights, Pack<S>::load(gradient), state)),
        old_weights);
    Pack<S> finiteness_sum = updated;  // finite only if every term is
    FFWD_UNROLL
    for (int k = 0; k < States; ++k) finiteness_sum += state.data()[k];
    if (const Mask<S> invalid = is_non_finite(finiteness_sum);
        mask_to_bits(invalid) != 0 || keeps_padding) [[unlikely]] {
      if (mask_to_bits(invalid) != 0 && std::countr_zero(mask_to_bits(invalid)) < count)
        are_finite = false;
      const Mask<S> is_kept = invalid || Pack<S>::iota() >= count;
      updated = Pack<S>::blend(is_kept, old_weights, updated);
      FFWD_UNROLL
      for (int k = 0; k < States; ++k) {
        Pack<S>& value = state.data()[k];
        value = Pack<S>::blend(is_kept, Pack<S>::load(states.data()[k] + index), value);
      }
    }
    updated.store(weights + index);
    FFWD_UNROLL
    for (int k = 0; k < States; ++k) state.data()[k].store(states.data()[k] + index);
  };
  if (!p.packs.empty()) {
    const PackRange* pack = p.packs.data();
    do update_pack(pack->offset, p.gradient.data + pack->offset, pack->count, false);
    while (++pack != p.packs.data() + p.packs.size());
    return are_finite;
  }
  const Block<S> shape = p.row_indices == nullptr ? p.weights.flatten_if_narrow() : p.weights;
  // What follows an indexed narrow row is another row, which must keep its values.
  const bool keeps_padding = p.row_indices != nullptr && is_narrow<S>(shape.cols);
  const Index prefetch_distance = shape.cols > 4 * cache_line_elements<S> ? 4 : 24;
  for (Index row = 0; row < shape.rows; ++row) {
    Index start = row * shape.stride;
    if (p.row_indices != nullptr) {
      start = p.row_indices[row] * shape.stride;
      const Index prefetch_start =
          p.row_indices[min_index(row + prefetch_distance, shape.rows - 1)] * shape.stride;
      for (Index col = 0; col < shape.cols; col += cache_line_elements<S>) {
        FFWD_PREFETCH(weights + prefetch_start + col);
        FFWD_UNROLL
        for (int k = 0; k < States; ++k) FFWD_PREFETCH(states.data()[k] + prefetch_start + col);
      }
    }
    Index col = 0;
    do  // With a test first, GCC converts the rule's constants again for each row.
      update_pack(start + col, p.gradient.at(row) + col, shape.cols - col, keeps_padding);
    while ((col += Pack<S>::lanes) < shape.cols);
  }
  return are_finite;
}

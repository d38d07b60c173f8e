// The dropout kernel. Included once for each instruction set.

// Drops elements of `input` into `output`. Writes the mask, times `factors` unless those are null,
// to `derivative` unless that is null. The mask is a hash of `key` and of each element's offset in
// the whole batch, so it does not depend on which thread computes a block.
template <class S>
FFWD_KERNEL void apply_dropout(RestrictRef<DropoutParams> params, const S* input,
                               RestrictRef<Block<S>> output, const S* factors, S* derivative,
                               Index first_offset, std::uint64_t key) {
  using Integers = Pack<S>::Integers;
  using Signed = Mask<S>::Raw;
  constexpr std::uint32_t low_bits = 0xFFFFFFFF;
  const Integers threshold = static_cast<std::uint32_t>(params.probability * 0x1p31);
  const Pack<S> gain = params.gain;
  const Pack<S> offset = params.offset;
  const Pack<S> shift = params.shift;
  for_each_pack(output, [&](Index row, Index col) {
    const Index index = row * output.stride + col;
    Integers x =
        ((Integers::iota() + (first_offset + index)) ^ (key & low_bits)) * 0x9E3779B1U & low_bits;
    x = ((x ^ (x >> 15)) + (key >> 32U)) * 0x85EBCA77U & low_bits;
    x = ((x ^ (x >> 13)) * 0xC2B2AE3DU & low_bits) >> 1;
    Pack<S> mask;
    if constexpr (Pack<S>::lanes == 1)
      mask = x.raw < threshold.raw ? 0 : gain;
    else
      mask = Pack<S>::blend(Mask<S>((Signed)x.raw < (Signed)threshold.raw), 0, gain);
    multiply_add(Pack<S>::load(input + index) - offset, mask, shift).store(output.data + index);
    if (derivative != nullptr)
      (factors == nullptr ? mask : mask * Pack<S>::load(factors + index)).store(derivative + index);
  });
}

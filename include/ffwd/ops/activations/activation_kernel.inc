// The kernels that run an elementwise activation. Included once for each instruction set.

// a = f(z), and derivative = f'(z) unless that is null. All three have one layout, and z may be
// `a`. Returns false if z is not finite, which is checked only if there is a derivative.
template <class S, class Policy>
FFWD_KERNEL bool activate(const void* policy, const S* z, RestrictRef<Block<S>> output,
                          S* derivative) {
  const auto& f = load_policy(std::type_identity<Policy>{}, policy);
  const Block<S> a = output.flatten_if_narrow();
  RangeChecker<S> checker;
  Index index = 0;
  for (Index row = a.rows; row > 0; --row, index += a.stride) {
    // Each pack is checked one iteration late, so that only the last one's padding is masked.
    Pack<S> unchecked;
    Index col = 0;
    do {
      const Pack<S> input = Pack<S>::load(z + index + col);
      const Pack<S> value = f.value(input);
      value.store(a.data + index + col);
      if (derivative == nullptr) continue;
      Pack<S>(f.derivative(input, value)).store(derivative + index + col);
      checker.update(std::exchange(unchecked, input));
    } while ((col += Pack<S>::lanes) < a.cols);
    if (derivative != nullptr)
      checker.update(blend_first_n(unchecked, a.cols - col + Pack<S>::lanes, Pack<S>()));
  }
  return checker.all_within();
}

// The same in place for `count` adjacent packs at `a`, without the check, followed by run_link().
// The first z is an argument, which saves the latency of storing and reloading it.
template <class S, class Policy>
FFWD_KERNEL PackResult<S> activate_packs(PackArgument<S> first_z, const KernelLink* next,
                                         const void* context, S* a, const void* policy,
                                         S* derivative, Index count) {
  const auto& f = load_policy(std::type_identity<Policy>{}, policy);
  auto input = Pack<S>::from_raw(first_z);
  for (Index col = 0;; input = Pack<S>::load(a + col)) {
    const Pack<S> value = f.value(input);
    value.store(a + col);
    if (derivative != nullptr) Pack<S>(f.derivative(input, value)).store(derivative + col);
    if ((col += Pack<S>::lanes) == count * Pack<S>::lanes)
      return run_link<S>(value, next, context, a);
  }
}

// `f` is for this instruction set.
template <class S>
FFWD_INLINE PackResult<S> apply_to_packs(const PackActivation& f, const Pack<S>& first_z, S* a,
                                         S* derivative, Index count,
                                         const KernelLink* next = nullptr,
                                         const void* context = nullptr) {
  return call_with_pack(f.kernel, first_z, next, context, a, f.policy, derivative, count);
}

template <class S, class Policy>
ErasedKernel get_pack_kernel() {
  return erase_kernel(&activate_packs<S, Policy>);
}

// The kernels that take one sample through small dense layers. Included once for each instruction
// set by sample_layer.hpp.
//
// They are links of a chain, whose context is the Frame. Storing a pack and loading it again takes
// as long as three multiply-adds, so each is given the last pack of its inputs in a register.

template <class S>
FFWD_INLINE std::pair<const SampleLink<S>&, const Frame<S>&> get_arguments(const KernelLink* link,
                                                                           const void* context) {
  return {*static_cast<const SampleLink<S>*>(link), *static_cast<const Frame<S>*>(context)};
}

// Continues after `link`, whose outputs are at `z`.
template <class S>
FFWD_INLINE PackResult<S> continue_from_memory(const SampleLink<S>& link, const Frame<S>& frame,
                                               const S* z) {
  return run_link(Pack<S>::load(z + (link.pack_count - 1) * Pack<S>::lanes), link.next, &frame, z);
}

// For an activation that does not accept packs.
template <class S>
FFWD_NOINLINE PackResult<S> activate_in_memory(const SampleLink<S>& link, const Frame<S>& frame,
                                               S* z) {
  link.activation->apply(link.isa, z, {z, 1, link.size, get_padded_stride<S>(link.size)}, nullptr);
  return continue_from_memory(link, frame, z);
}

// Applies the activation to a layer's `z`, which is stored, and continues the chain.
template <class S>
FFWD_INLINE PackResult<S> finish_layer(const Pack<S>& first_z, const SampleLink<S>& link,
                                       const Frame<S>& frame, S* z) {
  if (link.activation != nullptr) {
    const PackActivation f = link.activation->get_pack_activation(link.isa);
    if (f.kernel != nullptr)
      return apply_to_packs<S>(f, first_z, z, nullptr, link.pack_count, link.next, &frame);
    if (!link.activation->template is<Identity>()) [[unlikely]]
      return activate_in_memory(link, frame, z);
  }
  return link.pack_count == 1 ? run_link(first_z, link.next, &frame, static_cast<const S*>(z))
                              : continue_from_memory(link, frame, z);
}

// Lane i takes input (First + i) / N, from its own 16 bytes: a shuffle across them is much slower.
template <int First, int N, class S, int... Lane>
FFWD_INLINE Pack<S> spread_inputs(const Pack<S>& x, std::integer_sequence<int, Lane...>) {
  constexpr int block = 16 / sizeof(S);
  if constexpr (sizeof...(Lane) == 1)
    return x;
  else
    return Pack<S>::from_raw(
        FFWD_SHUFFLE(x.raw, x.raw, (Lane / block * block + (First + Lane) / N % block)...));
}

// z = W a + b for adjacent panels of Packs packs, in Chains partial sums.
template <class S, int Packs, int Chains>
FFWD_KERNEL PackResult<S> multiply_sample(PackArgument<S> /*last_inputs*/, const KernelLink* base,
                                          const void* context, const S* a) {
  const auto [link, frame] = get_arguments<S>(base, context);
  constexpr int lanes = Pack<S>::lanes;
  // A wide panel is bound by its loads, so 16 bytes of inputs share one. With AVX-512 the shuffles
  // would compete with the multiply-adds.
  constexpr bool shares_loads = Packs >= 3 && lanes > 1 && sizeof(Pack<S>) <= 32;
  constexpr int step = shares_loads ? 16 / sizeof(S) : Chains;
  for (Index col = Packs < 8 ? 0 : link.last_col;; col -= Packs * lanes) {
    Accumulator<S> sums[Chains][Packs];
    FFWD_UNROLL
    for (int i = 0; i < Chains; ++i) initialize_sums<Packs, S>(nullptr, sums[i]);
    if (link.bias_offset >= 0) [[likely]]
      load_sums<Packs>(frame.parameters + link.bias_offset + col, sums[0]);
    const S* w = frame.parameters + link.weight_offset + col;
    const auto add = [&](const Pack<S>& term, int chain) {
      FFWD_UNROLL
      for (int j = 0; j < Packs; ++j) {
        add_term<1>(term, w + j * lanes, sums[chain] + j);
        FFWD_SCHEDULING_BARRIER;  // 8 sums only just hide the latency, if they are taken in turn.
      }
      w += link.weight_stride;
    };
    const S* term = a;
    for (Index k = link.k & (step - 1); k > 0; --k) add(*term++, 0);
    for (const S* const end = a + link.k; term != end; term += step) {
      [&]<int... I>(std::integer_sequence<int, I...>) {
        const Pack<S> terms[] = {
            shares_loads ? spread_inputs<I * lanes, lanes>(load_repeated(Target{}, term),
                                                           std::make_integer_sequence<int, lanes>{})
                         : term[I]...};
        (add(terms[I], Chains - 1 - I % Chains), ...);
      }(std::make_integer_sequence<int, step>{});
    }
    add_chains<Chains, Packs>(sums);
    S* const z = frame.workspace + link.output_offset;
    store_sums<Packs>(sums[0], z + col);
    if (col > 0) [[unlikely]]
      continue;
    if (!link.ends_layer) [[unlikely]]
      return run_link<S>(sums[0][0], link.next, context, a);
    return finish_layer<S>(sums[0][0], link, frame, z);
  }
}

// Sums the lanes of each of N outputs.
template <int N, class S>
FFWD_INLINE PackResult<S> finish_dots(const Pack<S>& partial_sums, const SampleLink<S>& link,
                                      const Frame<S>& frame) {
  const Pack<S> sums = reduce_lanes<Reduction::Sum, N>(partial_sums);
  S* const z = frame.workspace + link.output_offset;
  sums.store(z);
  return finish_layer(sums, link, frame, z);
}

// Adds the products of `count` packs of `a` and `b` to `sum`.
template <class S>
FFWD_INLINE Pack<S> add_products(const S* a, const S* b, Index count, const Pack<S>& sum) {
  Accumulator<S> sums[2];
  sums[0] = sum;
  const auto add = [&](Index i, int chain) {
    add_term<1>(Pack<S>::load(a + i * Pack<S>::lanes), b + i * Pack<S>::lanes, sums + chain);
  };
  Index i = 0;
  if (count >= 8) [[unlikely]] {
    sums[1] = 0;
    for (; i + 2 <= count; i += 2) {
      add(i, 0);
      add(i + 1, 1);
    }
    sums[0] += sums[1];
  }
  for (; i < count; ++i) add(i, 0);
  return sums[0];
}

// z = W a + b for a single output, whose weights are contiguous.
template <class S>
FFWD_KERNEL PackResult<S> multiply_sample_by_column(PackArgument<S> last_inputs,
                                                    const KernelLink* base, const void* context,
                                                    const S* a) {
  const auto [link, frame] = get_arguments<S>(base, context);
  const S* const weights = frame.parameters + link.weight_offset;
  const Index last = (link.k - 1) & -Index{Pack<S>::lanes};
  Accumulator<S> sum[1];
  initialize_sums<1>(link.bias_offset < 0 ? nullptr : frame.parameters + link.bias_offset, sum);
  sum[0] = add_products(a, weights, last / Pack<S>::lanes, blend_first_n<S>(sum[0], 1, Pack<S>()));
  add_term<1>(blend_first_n(Pack<S>::from_raw(last_inputs), link.k - last, Pack<S>()),
              weights + last, sum);
  return finish_dots<1, S>(sum[0], link, frame);
}

// The same for N outputs, where a pack holds the weights of several inputs, and 16 bytes of inputs
// have whole packs of weights.
template <class S, int N>
FFWD_KERNEL PackResult<S> multiply_sample_by_narrow(PackArgument<S> /*last_inputs*/,
                                                    const KernelLink* base, const void* context,
                                                    const S* a) {
  const auto [link, frame] = get_arguments<S>(base, context);
  constexpr int lanes = Pack<S>::lanes;
  constexpr int block = 16 / sizeof(S);
  constexpr int pack_count = divide_up(block * N, lanes);
  const S* w = frame.parameters + link.weight_offset;
  constexpr int chains = 2 * pack_count;
  Accumulator<S> sums[chains][1];
  FFWD_UNROLL
  for (int j = 0; j < chains; ++j) sums[j][0] = Pack<S>();
  if (link.bias_offset >= 0) sums[0][0] = Pack<S>::load(frame.parameters + link.bias_offset);
  const S* const end = a + link.k;
  for (Index k = link.k & (block - 1); k > 0; --k, w += N) add_term<1>(*a++, w, sums[0]);
  sums[0][0] = blend_first_n<S>(sums[0][0], N, Pack<S>());
  const auto add_block = [&](int first_chain) {
    [&]<int... J>(std::integer_sequence<int, J...>, const Pack<S>& x) {
      (add_term<1>(spread_inputs<J * lanes, N>(x, std::make_integer_sequence<int, lanes>{}),
                   w + J * lanes, sums[first_chain + J]),
       ...);
    }(std::make_integer_sequence<int, pack_count>{}, load_repeated(Target{}, a));
    a += block;
    w += block * N;
  };
  if ((link.k & block) != 0) add_block(0);
  while (a != end) {
    add_block(0);
    add_block(pack_count);
  }
  add_chains<chains, 1>(sums);
  return finish_dots<N, S>(sums[0][0], link, frame);
}

// A panel has enough partial sums to hide the latency of a multiply-add, unless it has few terms.
template <class S>
FFWD_COLD ErasedKernel select_panel_kernel(Index pack_count, Index k) {
  return erase_kernel(pack_count == 1
                          ? (k <= 4 ? &multiply_sample<S, 1, 1> : &multiply_sample<S, 1, 4>)
                      : pack_count == 2 ? &multiply_sample<S, 2, 4>
                      : pack_count == 3 ? &multiply_sample<S, 3, 2>
                      : pack_count == 4 ? &multiply_sample<S, 4, 2>
                                        : &multiply_sample<S, 8, 1>);
}

// A kernel that fills its lanes with the terms of a few outputs, or null.
template <class S>
FFWD_COLD ErasedKernel find_dot_kernel(Index n, Index k) {
  constexpr Index lanes = Pack<S>::lanes;
  if (k < lanes || n > lanes || (n > 1 && n * 16 < lanes * Index{sizeof(S)})) return nullptr;
  return erase_kernel(n == 1   ? &multiply_sample_by_column<S>
                      : n == 2 ? &multiply_sample_by_narrow<S, 2>
                      : n == 4 ? &multiply_sample_by_narrow<S, 4>
                               : nullptr);
}

// Runs the links from `first` on, and returns the last pack of their outputs. `a` may be the
// caller's memory, which has no padding.
template <class S>
FFWD_INLINE Pack<S> run_links(const SampleLink<S>* first, const Frame<S>& frame, const S* a) {
  const auto load_last_inputs = [&] {
    const Index last = (first->k - 1) & -Index{Pack<S>::lanes};
    return load_n(a + last, first->k - last);
  };
  return from_result<S>(
      run_link(first->size == 1 ? load_last_inputs() : Pack<S>(), first, &frame, a));
}

// For a few samples through one layer, whose output has rows of `stride`.
template <class S>
FFWD_KERNEL void multiply_samples(const SampleLink<S>* first, Frame<S>& frame,
                                  RestrictRef<StridedView<S>> a, Index stride) {
  S* const workspace = frame.workspace;
  for (Index row = 0; row < frame.rows; ++row, frame.workspace += stride)
    run_links(first, frame, a.at(row));
  frame.workspace = workspace;
}

// Writes the first `count` lanes of `x`, if that is a power of two up to Count.
template <int Count, class S>
FFWD_INLINE bool try_store_lanes(const Pack<S>& x, Index count, S* to) {
  if constexpr (Count > 1) {
    if (try_store_lanes<Count / 2>(x, count, to)) return true;
  }
  if constexpr (Count <= Pack<S>::lanes) {
    if (count == Count) std::memcpy(to, &x.raw, sizeof(S) * Count);
  }
  return count == Count && Count <= Pack<S>::lanes;
}

template <class S>
FFWD_NOINLINE void copy_sample_outputs(const Slot& outputs, const Frame<S>& frame) {
  copy_values(frame.data(outputs), outputs.cols, frame.outputs.data);
}

template <class S>
FFWD_KERNEL void run_sample_chain(const Call<S>& call, Frame<S>& frame, const TaskInfo& /*task*/) {
  const auto& chain = call.template get_arguments<SampleChain<S>>();
  const Pack<S> last_outputs = run_links(chain.first, frame, frame.view(chain.input).data);
  if (chain.outputs && !try_store_lanes<4>(last_outputs, chain.outputs.cols, frame.outputs.data))
    copy_sample_outputs(chain.outputs, frame);
}

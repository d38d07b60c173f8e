// Runs a program. Included once for each instruction set by run.hpp.

// Each slot of `scratch` holds `chunk_size` values, which is a whole number of cache lines.
template <class S>
FFWD_KERNEL void run_steps(std::span<const FormulaStep> steps, S* const* arrays, Index size,
                           S* scratch, Index chunk_size) {
  constexpr int lanes = Pack<S>::lanes;
  S constants[3][lanes] = {};
  for (Index first = 0; first < size; first += chunk_size) {
    const Index count = min_index(chunk_size, size - first);
    const auto get_address = [&](const Operand& x) {
      return x.kind == Operand::Kind::slot ? scratch + x.index * chunk_size
                                           : arrays[x.index] + first;
    };
    for (const FormulaStep& step : steps) {
      const S* sources[3];
      Index strides[3];  // A constant is one pack, and has a stride of 0.
      FFWD_UNROLL
      for (std::size_t k = 0; k < 3; ++k) {
        const Operand& x = step.arguments[k];
        strides[k] = x.kind > Operand::Kind::constant ? 1 : 0;
        sources[k] = strides[k] == 0 ? constants[k] : get_address(x);
        if (x.kind == Operand::Kind::constant) Pack<S>(x.value).store(constants[k]);
      }
      S* const destination = get_address(step.result);
      dispatch_operation(step.op, [&](auto op) {
        for (Index i = 0; i < count; i += lanes) {
          const auto load_argument = [&](int k) {
            return Pack<S>::load(sources[k] + i * strides[k]);
          };
          compute_operation<op.value>(load_argument(0), load_argument(1), load_argument(2))
              .store(destination + i);
        }
      });
    }
  }
}

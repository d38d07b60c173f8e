// The loop that runs an elementwise cost over a block. Included once for each instruction set.

// Returns Σ weight C(a, y), and sets the gradient to scale weight ∂C/∂a ⊙ derivative.
template <class S, class Policy>
FFWD_KERNEL S evaluate_loss(const void* policy, RestrictRef<LossParams<S>> p) {
  const auto& cost = load_policy(std::type_identity<Policy>{}, policy);
  const Block<S> a = p.outputs.flatten_if_narrow();
  Pack<S> sum;
  for (Index row = 0; row < a.rows; ++row) {
    const S* const targets = p.targets.row(row);
    const S* const prefetch_row = p.targets.row(min_index(row + 2, a.rows - 1));
    for (Index col = 0; col < a.cols; col += Pack<S>::lanes) {
      FFWD_PREFETCH(prefetch_row + col);
      const Index offset = row * a.stride + col;
      const Pack<S> output = Pack<S>::load(a.data + offset);
      const Pack<S> target = load_n(targets + col, a.cols - col);
      const Pack<S> weight = p.weights == nullptr ? 1 : Pack<S>::load(p.weights + offset);
      sum += blend_first_n(weight * cost.value(output, target), a.cols - col, Pack<S>());
      const Pack<S> derivative = p.derivative == nullptr ? 1 : Pack<S>::load(p.derivative + offset);
      (derivative * weight * p.scale * cost.derivative(output, target)).store(p.gradient + offset);
    }
  }
  return sum_lanes(sum);
}

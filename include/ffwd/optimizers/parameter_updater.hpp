// Applies an optimizer to gradients: tile by tile as a plan produces them, or all at once.
#pragma once

#include <atomic>
#include <span>

#include "ffwd/core/collective.hpp"
#include "ffwd/core/task_count.hpp"
#include "ffwd/data/sample_view.hpp"
#include "ffwd/kernels/gradient_sink.hpp"
#include "ffwd/optimizers/optimizer.hpp"
#include "ffwd/optimizers/optimizer_state.hpp"

namespace ffwd::detail {

template <class S>
struct UpdaterParams {
  Isa isa;
  const ParameterStore<S>& weights;
  AnyOptimizer<S>& optimizer;
  OptimizerState<S>& state;  // which the updater allocates
  ThreadContext& threads;
  double l1, l2;
  double average;  // the decay of the moving average, or 0
  std::span<const double> layer_rates;
};

template <class S>
class ParameterUpdater : public GradientSink<S> {
 public:
  virtual ~ParameterUpdater() = default;

  // How much of the update a plan may do itself.
  virtual UpdateFusion get_fusion(bool has_sparse_inputs) const = 0;

  // `step` counts from 1.
  virtual void begin_step(Index step, double learning_rate) = 0;

  // Is given a stored gradient of these inputs before it is clipped.
  virtual void mask_gradient(const ParameterStore<S>& /*gradient*/, const SampleView<S>& /*inputs*/,
                             Collective<S>& /*ranks*/) const {}

  // Updates every tensor from `scale` times a stored gradient, which it may overwrite.
  virtual void update_all(const ParameterStore<S>& gradient, double scale) = 0;

  // Whether every update since begin_step() was finite. The others have been left out.
  bool is_finite() const { return is_finite_.load(std::memory_order_relaxed); }

 protected:
  std::atomic<bool> is_finite_ = true;
};

}  // namespace ffwd::detail

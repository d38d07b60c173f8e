// The updater of an optimizer that moves each weight by its own gradient.
#pragma once

#include "ffwd/core/system/cache_sizes.hpp"
#include "ffwd/core/thread_context.hpp"
#include "ffwd/optimizers/gradient_kernels.hpp"
#include "ffwd/optimizers/parameter_updater.hpp"

namespace ffwd::detail {

template <class S>
class ElementwiseUpdater : public ParameterUpdater<S> {
 public:
  // An odd number of cache lines keeps a weight and its state out of each other's cache sets.
  FFWD_COLD explicit ElementwiseUpdater(const UpdaterParams<S>& params, Index matrices_size = 0)
      : params_(params), kernel_(params.optimizer.select_kernel(params.isa)) {
    OptimizerState<S>& state = params.state;
    state.has_average = params.average > 0;
    state.count = params.optimizer.state_count + (state.has_average ? 1 : 0);
    state.stride = round_up(params.weights.padded_size(), 64 * cache_line_elements<S>) +
                   21 * cache_line_elements<S>;
    const Index values_size = (state.count + (state.has_average ? 1 : 0)) * state.stride;
    for (MatrixSlot<S>& matrix : state.matrices) matrix.offset += values_size;
    state.memory = Buffer<S>::zeros(values_size + matrices_size);
    task_count_ =
        get_task_count(update_cost * params.weights.padded_size(), params.threads.max_task_count());
    params.threads.reserve_threads(task_count_);
    if (can_flatten_update()) flatten_update();
  }

  UpdateFusion get_fusion(bool /*has_sparse_inputs*/) const override {
    if (!packs_.empty()) return UpdateFusion::None;
    const bool is_plain = params_.optimizer.is_plain_sgd && !has_penalty() && params_.average == 0;
    return is_plain ? UpdateFusion::PlainSgd : UpdateFusion::Tiles;
  }

  void begin_step(Index step, double learning_rate) override {
    params_.optimizer.prepare(step, rules_);
    step_ = step;
    learning_rate_ = learning_rate;
    gradient_scale_ = 1;
    this->is_finite_.store(true, std::memory_order_relaxed);
  }

  double get_learning_rate(Index parameter) const final {
    return learning_rate_ * get_rate_factor(parameter);
  }

  void update(Index parameter, const Block<S>& gradient, Index row, Index col) override {
    const Block<S> weights =
        params_.weights[parameter].slice(row, col, gradient.rows, gradient.cols);
    clip_and_regularize(parameter, gradient, weights);
    apply_rule(parameter, gradient, weights);
  }

  void update_all(const ParameterStore<S>& gradient, double scale) override {
    gradient_scale_ = scale;
    if (packs_.empty()) return update_blocks(gradient);
    if (scale != 1) clip_and_regularize(0, gradient.flat(), params_.weights.flat());
    flat_update_.gradient.data = gradient.data();
    flat_update_.weights.data = params_.weights.data();
    flat_update_.state = params_.state.memory.data();
    flat_update_.learning_rate = static_cast<S>(learning_rate_);
    record_finiteness(kernel_(rules_.dense, flat_update_));
    if (params_.average > 0) update_average(params_.weights.flat());
  }

 protected:
  // Updating a weight costs about as much as this many multiply-adds.
  static constexpr Index update_cost = 8;

  // It is 0 for a tensor that is frozen or never trained.
  double get_rate_factor(Index parameter) const {
    const ParameterInfo& tensor = params_.weights.tensors()[parameter];
    if (!tensor.is_trained()) return 0;
    return params_.layer_rates.empty() ? 1 : params_.layer_rates.data()[tensor.dense_index];
  }

  void record_finiteness(bool are_finite) {
    if (!are_finite) this->is_finite_.store(false, std::memory_order_relaxed);
  }

  bool has_penalty(Index parameter) const {
    return has_penalty() && params_.weights.tensors()[parameter].is_matrix;
  }
  bool needs_adjustment(Index parameter) const {
    return gradient_scale_ != 1 || has_penalty(parameter);
  }

  // Clips the gradient, and adds that of the penalties.
  void clip_and_regularize(Index parameter, const Block<S>& gradient,
                           const Block<S>& weights) const {
    if (!needs_adjustment(parameter)) return;
    const bool is_penalized = has_penalty(parameter);
    FFWD_SELECT_KERNEL(S, params_.isa, adjust_gradient<S>)(
        gradient, weights, static_cast<S>(gradient_scale_),
        static_cast<S>(is_penalized ? params_.l1 : 0),
        static_cast<S>(is_penalized ? params_.l2 : 0));
  }

  void apply_rule(Index parameter, const Block<S>& gradient, const Block<S>& weights) {
    S* const state = params_.state.get_values(params_.weights, weights, 0).data;
    const bool is_matrix = params_.weights.tensors()[parameter].is_matrix;
    record_finiteness(kernel_(is_matrix ? rules_.dense : rules_.vector,
                              {gradient, weights, state, params_.state.stride,
                               static_cast<S>(get_learning_rate(parameter))}));
    if (params_.average > 0) update_average(weights);
  }

  // The decay starts small, so that the initial weights soon have no influence.
  FFWD_NOINLINE void update_average(const Block<S>& weights) const {
    const double fraction = std::fmax(1 - params_.average, 9 / static_cast<double>(step_ + 8));
    Elementwise<S>::blend(
        params_.isa, weights,
        params_.state.get_values(params_.weights, weights, params_.state.count - 1),
        static_cast<S>(fraction));
  }

  // Calls update() on blocks of a few kilobytes of every tensor that is trained.
  FFWD_NOINLINE void update_blocks(const ParameterStore<S>& gradient) {
    params_.threads.run(task_count_, [&](Index task, Index /*thread_index*/) {
      const WorkPartition partition{task, task_count_};
      for (Index parameter = 0; parameter < gradient.tensors().count(); ++parameter) {
        if (get_rate_factor(parameter) == 0) continue;
        const Block<S> tensor = gradient[parameter];
        const Index rows = round_up(divide_up(2048, tensor.stride), row_alignment);
        for (Index row = partition.begin(tensor.rows, rows), end = partition.end(tensor.rows, rows);
             row < end; row += rows)
          update(parameter, tensor.slice_rows(row, min_index(rows, end - row)), row, 0);
      }
    });
  }

  const UpdaterParams<S> params_;
  const OptimizerTable<S>::Kernel kernel_;
  AnyOptimizer<S>::Rules rules_{};
  Index step_ = 0;
  double learning_rate_ = 0;
  double gradient_scale_ = 1;

 private:
  bool has_penalty() const { return params_.l1 != 0 || params_.l2 != 0; }

  // A small network's tensors take less time to update than to visit. If they are all treated
  // alike, they are updated as one flat buffer.
  bool can_flatten_update() const {
    const ParameterLayout& layout = *params_.weights.layout();
    // Plain SGD gains more from never storing its gradient.
    return layout.padded_size <= l1_elements<S> / (params_.optimizer.is_plain_sgd ? 4 : 1) &&
           layout.trained_count == layout.stored_count && !has_penalty() &&
           params_.layer_rates.empty() && !params_.optimizer.is_row_sparse &&
           !params_.optimizer.has_vector_rule && params_.state.matrices.empty();
  }

  FFWD_COLD void flatten_update() {
    const Index lanes = params_.optimizer.is_vectorized ? get_lane_count<S>(params_.isa) : 1;
    for (const ParameterInfo& tensor : params_.weights.tensors()) {
      const Block<S> block = params_.weights[tensor].flatten_if_narrow();
      for (Index row = 0; row < block.rows; ++row) {
        for (Index col = 0; col < block.cols; col += lanes)
          packs_.push_back({static_cast<int>(tensor.offset + row * block.stride + col),
                            static_cast<int>(block.cols - col)});
      }
    }
    flat_update_.state_stride = params_.state.stride;
    flat_update_.packs = packs_;
  }

  Index task_count_;
  List<PackRange> packs_;  // of every tensor, if the update is flat
  UpdateParams<S> flat_update_;
};

}  // namespace ffwd::detail

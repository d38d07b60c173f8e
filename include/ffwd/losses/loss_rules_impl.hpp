// Plans the evaluation of a cost on the targets, and the gradient with which the backward pass
// starts.
#pragma once

#include "ffwd/graph/plan_builder.hpp"
#include "ffwd/losses/loss_site.hpp"

namespace ffwd::detail {

// Adds function(frame, task). For a head, the frame has that head's cost and targets.
template <class S, class Function>
void add_loss_call(PlanBuilder<S>& builder, const LossSite<S>& site, const CallInfo& info,
                   Index task_count, const Function& function) {
  struct Arguments {
    Function function;
    Index head_index;
  };
  static constexpr typename Call<S>::Kernel run = [](const Call<S>& call, Frame<S>& frame,
                                                     const TaskInfo& task) {
    call.template get_arguments<Arguments>().function(frame, task);
  };
  static constexpr typename Call<S>::Kernel run_head = [](const Call<S>& call, Frame<S>& frame,
                                                          const TaskInfo& task) {
    frame.context->cost->multi_head()->run_call(call.template get_arguments<Arguments>().head_index,
                                                run, call, frame, task);
  };
  builder.add_kernel(info, task_count, Arguments{function, site.head_index},
                     site.head_index < 0 ? run : run_head);
}

// The call of an elementwise cost, or of cross-entropy. It reads the cost from the frame, so one
// plan serves every such cost.
template <class S>
struct ElementwiseLoss {
  Slot outputs, gradient, derivative;
  Slot target_copy, weights;
  Slot block_losses;  // if there are several tasks
  const VectorActivationRules<S>* softmax;
  CostTable<S>::Kernel binary_cross_entropy;
  Isa isa;
  Index first_output;

  // The losses are summed in blocks of this many samples, whichever thread computes them.
  Index get_block_rows() const { return outputs.cols > 8 ? row_alignment : 8 * row_alignment; }

  void operator()(Frame<S>& frame, const TaskInfo& task) const {
    const LossContext<S>& context = *frame.context;
    const Cost<S>& cost = *context.cost;
    const Index block_rows = get_block_rows();
    const bool is_readable = can_read_targets(frame);
    for (Index row = task.begin(frame.rows, block_rows), end = task.end(frame.rows, block_rows);
         row < end; row += block_rows) {
      const Index count = min_index(block_rows, end - row);
      const Index offset = row * outputs.stride;
      LossParams<S> p{frame[outputs].slice_rows(row, count),
                      {},
                      frame.data(gradient) + offset,
                      derivative ? frame.data(derivative) + offset : nullptr,
                      static_cast<S>(context.scale)};
      if (is_readable)
        p.targets = frame.batch->targets.dense().slice_rows(row, count);
      else
        prepare_targets(frame, row, p);
      const S loss = softmax != nullptr                ? softmax->evaluate_cross_entropy(isa, p)
                     : binary_cross_entropy != nullptr ? binary_cross_entropy(&cost, p)
                                                       : cost.evaluate(isa, p);
      if (block_losses)
        frame.workspace[block_losses.offset + row / block_rows] = loss;
      else
        frame.loss += static_cast<double>(loss);
    }
  }

  // Whether the kernel can read the targets in the caller's memory.
  bool can_read_targets(const Frame<S>& frame) const {
    const Cost<S>& cost = *frame.context->cost;
    if (!frame.batch->targets.is_dense() || frame.batch->weights != nullptr ||
        !frame.context->class_weights.empty() || frame.scaling->target_map || cost.is_masked() ||
        cost.label_smoothing() != 0)
      return false;
    const RowGatherView<S> y = frame.batch->targets.dense();
    return y.matrix.col_stride == 1 && (!is_narrow<S>(y.cols) || y.rows == 1 ||
                                        (y.order == nullptr && y.matrix.row_stride == y.cols));
  }

  // Copies a block of targets, and standardizes, masks and smooths them.
  FFWD_NOINLINE void prepare_targets(const Frame<S>& frame, Index first_row,
                                     LossParams<S>& p) const {
    const Cost<S>& cost = *frame.context->cost;
    const Block<S> y = frame[target_copy].slice_rows(first_row, p.outputs.rows);
    const Block<S> factors = frame[weights].slice_rows(first_row, y.rows);
    copy_rows(isa, frame.batch->targets.slice_rows(first_row, y.rows), y);
    if (cost.is_masked() || frame.batch->weights != nullptr ||
        !frame.context->class_weights.empty()) {
      fill_weights(frame, first_row, y, factors);
      p.weights = factors.data;
    }
    frame.scaling->target_map.apply(isa, y, first_output);
    const auto smoothing = static_cast<S>(cost.label_smoothing());
    const S uniform = smoothing / static_cast<S>(softmax != nullptr ? y.cols : 2);
    for (Index row = 0; (smoothing > 0 || cost.is_masked()) && row < y.rows; ++row) {
      for (Index col = 0; col < y.cols; ++col) {
        S& target = y.row(row)[col];
        // A missing target gets no weight, and a value that every cost accepts.
        if (cost.is_masked() && is_nan(target)) target = factors.row(row)[col] = 0;
        target = (1 - smoothing) * target + uniform;
      }
    }
    p.targets = y;
  }

  // Sets each output's factor to its sample's weight times Σ class_weights[c] target[c].
  static void fill_weights(const Frame<S>& frame, Index first_row, const Block<S>& targets,
                           const Block<S>& factors) {
    const std::span<const double> class_weights = frame.context->class_weights;
    for (Index row = 0; row < targets.rows; ++row) {
      const auto target = [&](Index col) { return static_cast<double>(targets.row(row)[col]); };
      double class_weight = class_weights.empty() ? 1
                            : targets.cols == 1   ? class_weights[0] * (1 - target(0))
                                                  : 0;
      for (Index col = 0; col < targets.cols && !class_weights.empty(); ++col)
        class_weight += class_weights.data()[targets.cols == 1 ? 1 : col] * target(col);
      const auto weight = static_cast<S>(frame.batch->weight(first_row + row) * class_weight);
      for (Index col = 0; col < targets.cols; ++col) factors.row(row)[col] = weight;
    }
  }
};

template <class S>
FFWD_COLD Slot LossRules<S>::plan_elementwise(PlanBuilder<S>& builder, const LossSite<S>& site,
                                              const Slot& outputs) {
  const bool is_softmax = site.uses_logits && !site.activation.is_elementwise();
  const Index task_count =
      get_task_count(32 * builder.options.rows * site.size, builder.options.max_task_count);
  const bool is_whole_value = site.size == builder.graph.get_value_size(site.value);
  const ElementwiseLoss<S> loss{
      outputs,
      builder.allocate(site.size),
      is_softmax || !is_whole_value ? Slot{} : builder.take_derivative(site.value),
      builder.allocate(site.size),
      builder.allocate(site.size),
      task_count > 1 ? builder.allocate_matrix(builder.options.rows, 1) : Slot{},
      is_softmax ? &site.activation.vector_rules() : nullptr,
      site.uses_logits && !is_softmax ? site.cost.select_binary_cross_entropy(builder.isa)
                                      : nullptr,
      builder.isa,
      site.first_output};
  add_loss_call(builder, site,
                {site.uses_logits ? "cross-entropy" : "loss", site.size, 0, "",
                 site.uses_logits  ? "activation"
                 : loss.derivative ? "derivative"
                                   : ""},
                task_count, loss);
  if (task_count > 1) {
    add_loss_call(
        builder, site, {"sum losses"}, 1, [loss](Frame<S>& frame, const TaskInfo& /*task*/) {
          for (Index i = 0; i * loss.get_block_rows() < frame.rows; ++i)
            frame.loss += static_cast<double>(frame.workspace[loss.block_losses.offset + i]);
        });
  }
  return loss.gradient;
}

// A cost of whole vectors takes one sample at a time, in the user's units.
template <class S>
FFWD_COLD Slot LossRules<S>::plan_vector(PlanBuilder<S>& builder, const LossSite<S>& site,
                                         const Slot& outputs) {
  const Index first_output = site.first_output;
  const Slot user_outputs = builder.allocate(site.size);
  const Slot gradient = builder.allocate(site.size);
  const Slot target_copy = builder.allocate_matrix(1, 4 * site.size + 256);
  add_loss_call(builder, site, {"vector loss", site.size}, 1,
                [=, isa = builder.isa](Frame<S>& frame, const TaskInfo& /*task*/) {
                  const Batch<S>& batch = *frame.batch;
                  const Block<S> g = frame[gradient];
                  Elementwise<S>::copy(isa, frame[outputs], frame[user_outputs]);
                  frame.scaling->output_map.apply(isa, frame[user_outputs], first_output);
                  clear(g);
                  const Index size = batch.targets.cols;
                  Buffer<S> heap_target;  // The size of the targets is not known in advance.
                  const Block<S> target{size <= target_copy.cols ? frame.data(target_copy)
                                                                 : heap_target.reserve(size),
                                        1, size, size};
                  for (Index row = 0; row < frame.rows; ++row) {
                    copy_rows(isa, batch.targets.slice_rows(row, 1), target);
                    const S loss = frame.context->cost->evaluate(
                        isa, {frame[user_outputs].slice_rows(row, 1), target, g.row(row)});
                    frame.loss += batch.weight(row) * static_cast<double>(loss);
                    const auto factor = static_cast<S>(frame.context->scale * batch.weight(row));
                    for (Index col = 0; col < g.cols; ++col) g.row(row)[col] *= factor;
                  }
                  frame.record_finiteness(
                      is_within(isa, g));  // Training detects divergence by this overflow.
                  frame.scaling->output_map.apply_derivative(isa, g, first_output);
                });
  return gradient;
}

}  // namespace ffwd::detail

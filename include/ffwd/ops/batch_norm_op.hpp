// Batch normalization (Ioffe and Szegedy, 2015). batch_norm.inc has the equations.
#pragma once

#include <limits>

#include "ffwd/graph/export_writer.hpp"
#include "ffwd/graph/jet_builder.hpp"
#include "ffwd/ops/batch_statistics.hpp"
#include "ffwd/simd/math.hpp"

namespace ffwd::detail {

template <class S>
struct BatchNormParams {
  const S* gain;
  const S* shift;  // It and `mean` are null for the linear part alone.
  const S* mean;
  const S* variance;
  S epsilon;
};

}  // namespace ffwd::detail

#define FFWD_EACH_ISA "ffwd/ops/batch_norm.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

// A training plan uses the statistics of the batch, unless the layer is frozen. Every other plan
// uses the running statistics, which makes the op affine. Tasks that sum over the samples divide
// the columns, so the thread count changes no sum.
template <class S>
class BatchNormOp final : public LinearOp<S> {
 public:
  BatchNormOp(double epsilon, double momentum) : epsilon_(epsilon), momentum_(momentum) {}

  std::string_view name() const override { return "batch-norm"; }
  List<double> get_settings() const override { return {epsilon_, momentum_}; }
  Op<S>::Traits get_traits() const override {
    return {.is_linear = true, .needs_whole_batch = true, .uses_batch_statistics = true};
  }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& tensors) const override {
    this->check_input_count(input_sizes, 1, 1);
    check_positive(epsilon_, "a norm's epsilon");
    if (!is_finite(momentum_) || momentum_ < 0 || momentum_ > 1)
      throw_error({"BatchNorm's momentum is ", momentum_, "; expected a value from 0 to 1"});
    for (const char* part : {"weight", "bias"}) tensors.push_back({part, 1, input_sizes[0]});
    for (const char* part : {"running_mean", "running_var"})
      tensors.push_back({part, 1, input_sizes[0], false, ParameterRole::Statistic});
    return input_sizes[0];
  }

  FFWD_COLD void initialize(const Graph<S>& /*graph*/, const GraphNode<S>& node,
                            ParameterStore<S>& parameters, Init /*init*/,
                            std::uint64_t /*seed*/) const override {
    for (const Index i : {gain, running_variance})
      std::fill_n(parameters[node.parameters[i]].data, node.size, 1);
  }

  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    const Slot input = builder.get_input(node);
    if (builder.requires_parameter_gradient(node, gain)) builder.save(node, input);
    if (is_training(builder, node)) plan_statistics(builder, node);
    plan_normalize(builder, get_operands(builder, node, builder.is_tangent()), input,
                   builder.allocate_output_in_place(node));
  }

  FFWD_COLD void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    if (is_training(builder, node)) return plan_training_backward(builder, node);
    if (!builder.requires_input_gradient(node)) return;
    const Slot grad_input = builder.allocate(node.size);
    plan_normalize(builder, get_operands(builder, node, true), builder.get_output_gradient(node),
                   grad_input);
    builder.add_input_gradient(node, 0, grad_input);
  }

  // The running statistics change in the backward pass, which a step with a non-finite loss never
  // reaches. The first use of a shared layer comes last there, and applies all uses in order.
  FFWD_COLD void plan_parameter_gradients(PlanBuilder<S>& builder,
                                          const GraphNode<S>& node) const override {
    if (!is_training(builder, node)) {
      if (builder.requires_parameter_gradient(node, gain)) plan_sums(builder, node);
      return;
    }
    const List<const GraphNode<S>*> uses = builder.graph.find_uses(node);
    for (Index i = 0; uses.front() == &node && i < uses.count(); ++i) {
      builder.add_call(
          {.name = "update running statistics",
           .n = node.size,
           .is_collective = true,
           .updates_statistics = true},
          1,
          [statistics = get_statistics(builder, *uses[i]),
           mean = builder.get_parameter(node, running_mean),
           variance = builder.get_parameter(node, running_variance),
           momentum = static_cast<S>(momentum_)](Frame<S>& frame, const TaskInfo& /*task*/) {
            statistics.update_running_statistics(frame, mean, variance, momentum);
          });
    }
  }

  Index export_formula(ExportWriter<S>& writer, const GraphNode<S>& node,
                       std::span<const Index> inputs) const override {
    const auto get_tensor = [&](Index i) { return writer.parameter(node, i); };
    const Index variance = get_tensor(running_variance);
    const Index deviation = writer.apply(
        Operation::sqrt,
        writer.apply(Operation::add, variance, writer.number(static_cast<double>(get_epsilon()))));
    const Index centered = writer.apply(Operation::subtract, inputs[0], get_tensor(running_mean));
    const Index normalized = writer.apply(Operation::divide, centered, deviation);
    const Index scaled = writer.apply(Operation::multiply, normalized, get_tensor(gain));
    return writer.apply(Operation::add, scaled, get_tensor(shift));
  }

  void fold_into_dense(const GraphNode<S>& node, const ParameterStore<S>& parameters,
                       const Block<S>& weights, S* bias) const override {
    const auto get_tensor = [&](Index i) { return parameters[node.parameters[i]].data; };
    for (Index col = 0; col < node.size; ++col) {
      const S scale =
          get_tensor(gain)[col] / std::sqrt(get_tensor(running_variance)[col] + get_epsilon());
      bias[col] = (bias[col] - get_tensor(running_mean)[col]) * scale + get_tensor(shift)[col];
      for (Index row = 0; row < weights.rows; ++row) weights.row(row)[col] *= scale;
    }
  }

 private:
  enum Tensor : Index { gain, shift, running_mean, running_variance };

  struct Operands {
    TensorSlot gain, shift, mean, variance;
    Slot batch_mean, batch_variance;  // If there are any, they replace the running statistics.
    S epsilon;

    BatchNormParams<S> bind(const Frame<S>& frame, Index first_col = 0) const {
      const auto find = [&](const auto& slot) {
        return slot ? frame.find_data(slot) + first_col : nullptr;
      };
      return {find(gain), find(shift), batch_mean ? find(batch_mean) : find(mean),
              batch_mean ? find(batch_variance) : find(variance), epsilon};
    }
  };

  // A file may hold an epsilon that underflows in S.
  S get_epsilon() const {
    return std::fmax(clamp_to_finite<S>(epsilon_), (std::numeric_limits<S>::min)());
  }

  static bool is_training(const PlanBuilder<S>& builder, const GraphNode<S>& node) {
    return builder.options.mode == PlanMode::Training &&
           builder.requires_parameter_gradient(node, gain);
  }

  static BatchStatistics<S> get_statistics(const PlanBuilder<S>& builder,
                                           const GraphNode<S>& node) {
    if (!is_training(builder, node)) return {};
    const List<Slot>& saved = builder.get_saved(node);
    return {saved[1], saved[2], saved[3]};
  }

  FFWD_COLD Operands get_operands(const PlanBuilder<S>& builder, const GraphNode<S>& node,
                                  bool is_linear_part) const {
    const BatchStatistics<S> statistics = get_statistics(builder, node);
    return {builder.get_parameter(node, gain),
            is_linear_part ? TensorSlot{} : builder.get_parameter(node, shift),
            is_linear_part ? TensorSlot{} : builder.get_parameter(node, running_mean),
            builder.get_parameter(node, running_variance),
            statistics.mean,
            statistics.variance,
            get_epsilon()};
  }

  // Adds function(frame, first_col, col_count).
  template <class Function>
  static void add_column_call(PlanBuilder<S>& builder, const CallInfo& info,
                              const Function& function) {
    const Index task_count = get_task_count(
        16 * builder.options.rows * info.n,
        min_index(builder.options.max_task_count, divide_up(info.n, cache_line_elements<S>)));
    builder.add_call(info, task_count, [=, cols = info.n](Frame<S>& frame, const TaskInfo& task) {
      const Index first = task.begin(cols, cache_line_elements<S>);
      function(frame, first, task.end(cols, cache_line_elements<S>) - first);
    });
  }

  FFWD_COLD static void plan_normalize(PlanBuilder<S>& builder, const Operands& operands,
                                       const Slot& from, const Slot& to) {
    const auto kernel = FFWD_SELECT_KERNEL(S, builder.isa, normalize_columns<S>);
    builder.add_row_call({"batch norm", from.cols}, [=](const RowRange<S>& rows) {
      kernel(rows[from], rows[to], operands.bind(rows.frame));
    });
  }

  FFWD_COLD static void plan_statistics(PlanBuilder<S>& builder, const GraphNode<S>& node) {
    for (const Index size :
         {node.size, node.size, BatchStatistics<S>::get_exchange_size(node.size)})
      builder.save(node, builder.allocate_matrix(1, size));
    const BatchStatistics<S> statistics = get_statistics(builder, node);
    const auto kernel = FFWD_SELECT_KERNEL(S, builder.isa, compute_batch_statistics<S>);
    add_column_call(
        builder, {"batch statistics", node.size},
        [=, input = builder.get_input(node)](Frame<S>& frame, Index first, Index count) {
          kernel(frame[input].slice(0, first, frame.rows, count),
                 frame.data(statistics.mean) + first, frame.data(statistics.variance) + first);
        });
    builder.add_call({.name = "combine batch statistics", .n = node.size, .is_collective = true}, 1,
                     [=, mean = builder.get_parameter(node, running_mean), isa = builder.isa,
                      variance = builder.get_parameter(node, running_variance)](
                         Frame<S>& frame, const TaskInfo& /*task*/) {
                       statistics.combine(frame, mean, variance);
                       // The unbiased variance is at most twice as large, and has to be finite too.
                       const auto limit = static_cast<double>(clamp_to_finite<S>(1e308)) / 2;
                       frame.record_finiteness(is_within(
                           isa, frame[statistics.variance].slice_rows(0, 1), {-limit, limit}));
                     });
  }

  // Writes the gradients of the gain and the shift. Returns slots with the same sums.
  FFWD_COLD std::array<Slot, 2> plan_sums(PlanBuilder<S>& builder, const GraphNode<S>& node) const {
    const std::array sums{builder.allocate_matrix(1, node.size),
                          builder.allocate_matrix(1, node.size)};
    const std::array gradients{
        builder.get_parameter_gradient(node, gain),
        builder.is_tangent() ? GradientSlot{} : builder.get_parameter_gradient(node, shift)};
    const auto kernel = FFWD_SELECT_KERNEL(S, builder.isa, sum_batch_gradients<S>);
    add_column_call(
        builder, {"batch norm parameter gradients", node.size},
        [=, input = builder.get_input(node), grad_output = builder.get_output_gradient(node),
         operands = get_operands(builder, node, builder.is_tangent()),
         isa = builder.isa](Frame<S>& frame, Index first, Index count) {
          const auto get_sum = [&](std::size_t i) {
            return Block<S>{frame.workspace + sums[i].offset + first, 1, count, 0};
          };
          kernel(frame[input].slice(0, first, frame.rows, count),
                 frame[grad_output].slice(0, first, frame.rows, count), operands.bind(frame, first),
                 get_sum(0).data, get_sum(1).data);
          for (std::size_t i = 0; i < 2 && gradients[i]; ++i)
            gradients[i].write(isa, frame, get_sum(i), first);
        });
    return sums;
  }

  // The ranks exchange the sums even if no input gradient is required, so that none updates its
  // running statistics after another has failed.
  FFWD_COLD void plan_training_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const {
    const std::array<Slot, 2> sums = plan_sums(builder, node);
    const BatchStatistics<S> statistics = get_statistics(builder, node);
    builder.add_call({.name = "combine batch gradients", .n = node.size, .is_collective = true}, 1,
                     [=](Frame<S>& frame, const TaskInfo& /*task*/) {
                       statistics.sum_over_ranks(frame, sums[0], sums[1]);
                     });
    if (!builder.requires_input_gradient(node)) return;
    const Slot grad_output = builder.get_output_gradient(node);
    const Slot grad_input = builder.allocate_gradient_in_place(grad_output);
    const auto kernel = FFWD_SELECT_KERNEL(S, builder.isa, normalize_columns_backward<S>);
    builder.add_row_call({"batch norm backward", node.size},
                         [=, input = builder.get_input(node),
                          operands = get_operands(builder, node, false)](const RowRange<S>& rows) {
                           const Frame<S>& frame = rows.frame;
                           const double count = statistics.get_count(frame);
                           kernel(rows[input], rows[grad_output], rows[grad_input],
                                  operands.bind(frame), frame.data(sums[0]), frame.data(sums[1]),
                                  static_cast<S>(count > 1 ? 1 / count : 0));
                         });
    builder.add_input_gradient(node, 0, grad_input);
  }

  double epsilon_;
  double momentum_;
};

}  // namespace ffwd::detail

#pragma once

#include "ffwd/core/thread_context.hpp"
#include "ffwd/data/classes.hpp"
#include "ffwd/runtime/model_calls.hpp"
#include "ffwd/runtime/plans.hpp"
#include "ffwd/runtime/run_plan.hpp"

namespace ffwd::detail {

enum class PlanKind : std::uint32_t {
  Inference,
  Vjp,
  Tape,
  InputTape,
  ElementwiseLoss,
  QuadraticBackprop,
  LogitLoss,
  VectorLoss,
  Callback,
  LogitCallback
};

// The serial plan of this kind, from the model's cache.
template <class S, class Make>
FFWD_INLINE const ExecutionPlan<S>& get_cached_plan(const Model<S>& model, PlanKind kind,
                                                    const PlanOptions<S>& options, const Make& make,
                                                    std::uint64_t heads_key = 0) {
  const std::uint32_t variant = static_cast<std::uint32_t>(kind) << 8U |
                                static_cast<std::uint32_t>(options.mode) << 2U |
                                static_cast<std::uint32_t>(options.input_layout) << 1U |
                                (options.has_input_gradient ? 1U : 0U);
  return model.plans->get({options.rows, variant, model.get_scaling_key(), heads_key}, make);
}

template <class S>
FFWD_INLINE const ExecutionPlan<S>& get_inference_plan(const Model<S>& model, Index rows,
                                                       InputLayout layout) {
  return model.plans->get(
      {rows, static_cast<std::uint32_t>(layout) << 1U, model.get_scaling_key()},
      [&] { return make_inference_plan<S>(model, {.rows = rows, .input_layout = layout}); });
}

template <class S>
const ExecutionPlan<S>& get_loss_plan(const Model<S>& model, const Cost<S>& cost,
                                      const PlanOptions<S>& options) {
  const LossSite<S> site = get_loss_site(*model.graph, cost);
  check_cost(site);
  const PlanKind kind = site.uses_logits        ? PlanKind::LogitLoss
                        : cost.is_vector_cost() ? PlanKind::VectorLoss
                                                : PlanKind::ElementwiseLoss;
  return get_cached_plan(
      model, kind, options, [&] { return make_loss_plan(model.graph, model, options, cost); },
      cost.multi_head() == nullptr ? 0 : cost.multi_head()->plan_key);
}

template <class S>
const ExecutionPlan<S>& get_vjp_plan(const Model<S>& model, Index rows) {
  const PlanOptions<S> options{
      .mode = PlanMode::Derivatives, .rows = rows, .has_input_gradient = true};
  return get_cached_plan(model, PlanKind::Vjp, options,
                         [&] { return make_vjp_plan(model, options); });
}

template <class S>
PlanOptions<S> get_gradient_options(const Model<S>& model, const SampleView<S>& inputs, Index rows,
                                    bool has_input_gradient) {
  return {.mode = PlanMode::Derivatives,
          .rows = rows,
          .input_layout = get_input_layout(*model.graph, inputs),
          .has_parameter_gradients = true,
          .has_input_gradient = has_input_gradient};
}

// Threads take whole blocks, and share the layers of a block only if there is just one.
template <class S>
FFWD_NOINLINE void predict_batch(const Model<S>& model, const SampleView<S>& inputs,
                                 const Block<S>& outputs, Index thread_count) {
  ThreadContext threads(thread_count);
  if (inputs.rows == 0) return;
  const FlushDenormalsGuard<S> denormals_guard;
  // Threads are started for this call alone, so a task must be large enough to amortize that.
  const Index max_task_count =
      get_task_count(inputs.rows * model.parameters.padded_size() / 16, threads.max_task_count());
  threads.reserve_threads(max_task_count);
  const Index max_rows = get_prediction_rows(*model.graph);
  const Index block_rows = max_rows % 64 == 0 && max_rows < 512
                               ? max_rows
                               : get_balanced_block_size(inputs.rows, max_rows, 6);
  const Index task_count = min_index(max_task_count, divide_up(inputs.rows, block_rows));
  const PlanOptions<S> options{
      .rows = get_planned_rows(inputs.rows, round_up(max_rows, max_rows == 512 ? 6 : 1)),
      .input_layout = get_input_layout(*model.graph, inputs),
      .max_task_count = max_task_count};
  const PlanPointer<S> parallel_plan = task_count < max_task_count && task_count == 1
                                           ? make_inference_plan(model, options)
                                           : nullptr;
  const ExecutionPlan<S>& plan =
      parallel_plan ? *parallel_plan
                    : get_inference_plan(model, options.rows, options.input_layout);
  threads.run(task_count, [&](Index task, Index /*thread_index*/) {
    Workspace<S> workspace;
    workspace.reserve(plan);
    Frame<S> frame = workspace.make_frame(model);
    frame.threads = &threads;
    const WorkPartition partition{task, task_count};
    for (Index first = partition.begin(inputs.rows, block_rows),
               end = partition.end(inputs.rows, block_rows);
         first < end; first += block_rows) {
      const Index count = min_index(block_rows, end - first);
      prefetch_samples(
          plan, frame,
          inputs.slice_rows(first + count, min_index(block_rows, end - first - count)));
      run_inference(plan, frame, inputs.slice_rows(first, count), outputs.slice_rows(first, count));
    }
  });
}

template <class S>
void ModelCalls<S>::predict(const Model<S>& model, const SampleView<S>& inputs,
                            const Block<S>& outputs, Index threads) {
  if (inputs.rows != 1 || threads < 0 || !inputs.is_dense())
    return predict_batch(model, inputs, outputs, threads);
  const FlushDenormalsGuard<S> denormals_guard;
  const ExecutionPlan<S>& plan = get_inference_plan(model, 1, InputLayout::Dense);
  StackWorkspace<S> workspace(plan);
  Frame<S> frame = workspace.make_frame(model);
  run_inference(plan, frame, inputs, outputs);
}

template <class S>
void ModelCalls<S>::for_each_prediction(
    const Model<S>& model, const Batch<S>& data, Index threads,
    const FunctionRef<void(const StridedView<S>&, const StridedView<S>&)>& visit) {
  check_shapes(model, data.inputs, data.targets);
  check_finite(model.isa, data.targets, "targets");
  const FpTrapGuard<S> fp_trap_guard;
  const Index block_rows =
      min_index(data.size(), max_index(1024, (Index{1} << 20) / model.outputs()));
  const Buffer<S> memory(2 * block_rows * model.outputs());
  for (Index first = 0; first < data.size(); first += block_rows) {
    const Block<S> outputs{memory.data(), min_index(block_rows, data.size() - first),
                           model.outputs(), model.outputs()};
    predict_batch(model, data.inputs.slice_rows(first, outputs.rows), outputs, threads);
    if (!is_within(model.isa, outputs))
      throw_non_finite(model, data.inputs, "the network's outputs overflow on this data");
    const Block<S> targets = outputs.slice_rows(block_rows, outputs.rows);
    copy_rows(model.isa, data.targets.slice_rows(first, targets.rows), targets);
    for (Index row = 0; row < outputs.rows; ++row)
      visit(StridedView<S>(outputs).from(row), StridedView<S>(targets).from(row));
  }
}

// Threads take whole blocks, whose sums are added in order.
template <class S>
std::optional<Evaluation> ModelCalls<S>::evaluate(const Model<S>& model, const Batch<S>& data,
                                                  const Cost<S>& cost, bool counts_classes,
                                                  ThreadContext& threads) {
  const FlushDenormalsGuard<S> denormals_guard;
  const Index block_rows = get_planned_rows(data.size(), get_prediction_rows(*model.graph));
  const ExecutionPlan<S>& plan = get_loss_plan(
      model, cost,
      {.rows = block_rows, .input_layout = get_input_layout(*model.graph, data.inputs)});
  const S threshold = get_loss_site(*model.graph, cost).uses_logits ? 0 : S{0.5};
  const LossContext<S> context{&cost};
  List<std::optional<Evaluation>> sums(
      static_cast<std::size_t>(divide_up(data.size(), block_rows)));
  const Index task_count = min_index(
      sums.count(),
      get_task_count(data.size() * model.parameters.padded_size(), threads.max_task_count()));
  threads.reserve_threads(task_count);
  threads.run(task_count, [&](Index task, Index /*thread_index*/) {
    Workspace<S> workspace;
    workspace.reserve(plan);
    const WorkPartition partition{task, task_count};
    for (Index i = partition.begin(sums.count(), 1); i < partition.end(sums.count(), 1); ++i) {
      const Batch<S> block =
          data.slice(i * block_rows, min_index(block_rows, data.size() - i * block_rows));
      Frame<S> frame = workspace.make_frame(model);
      if (!run_loss(plan, frame, block, context)) return;
      sums[i] = {frame.loss};
      const Block<S> outputs = frame[plan.output];
      if (counts_classes) model.output_map.apply(model.isa, outputs);
      for (Index row = 0; counts_classes && row < outputs.rows; ++row) {
        const Index predicted =
            get_class(StridedView<S>(outputs).from(row), outputs.cols, threshold);
        sums[i]->correct_count += predicted == get_class(block.targets, row) ? 1 : 0;
      }
    }
  });
  Evaluation total;
  for (const std::optional<Evaluation>& sum : sums) {
    if (!sum) return std::nullopt;
    total = {total.loss + sum->loss, total.correct_count + sum->correct_count};
  }
  return total;
}

template <class S>
double ModelCalls<S>::compute_mean_loss(const Model<S>& model, const Batch<S>& data,
                                        const Cost<S>& cost) {
  check_shapes(model, data, cost);
  check_targets(model, data.targets, cost);
  ThreadContext serial(1);
  const std::optional<Evaluation> sums = evaluate(model, data, cost, false, serial);
  if (!sums) throw_non_finite(model, data.inputs, "the cost overflows on this data");
  return sums->loss / static_cast<double>(data.size());
}

template <class S>
void ModelCalls<S>::compute_jacobian(const Model<S>& model, const SampleView<S>& input, S* result) {
  check_features(input, model.inputs(), "inputs");
  if (input.rows != 1) throw_error({"jacobian takes one sample but was given ", input.rows});
  const FlushDenormalsGuard<S> denormals_guard;
  const ExecutionPlan<S>& plan = get_vjp_plan(model, 1);
  StackWorkspace<S> workspace(plan);
  Frame<S> frame = workspace.make_frame(model);
  plan.bind_inputs(frame, input);
  plan.run(Phase::Forward, frame);
  run_jacobian<S>(plan, frame, {result, 1, model.outputs()});
}

template <class S>
void ModelCalls<S>::compute_input_gradient(const Model<S>& model, const Batch<S>& data,
                                           const Block<S>& result) {
  check_shapes(model, data.inputs, data.targets, "the output gradients");
  check_finite(model.isa, data.inputs, "inputs");
  const FlushDenormalsGuard<S> denormals_guard;
  const ExecutionPlan<S>& plan =
      get_vjp_plan(model, get_planned_rows(data.size(), get_prediction_rows(*model.graph)));
  StackWorkspace<S> workspace(plan);
  Frame<S> frame = workspace.make_frame(model);
  for (Index first = 0; first < data.size(); first += plan.rows) {
    const Batch<S> block = data.slice(first, min_index(plan.rows, data.size() - first));
    plan.bind_inputs(frame, block.inputs);
    plan.run(Phase::Forward, frame);
    copy_rows(model.isa, block.targets, frame[plan.grad_output[0]]);
    Elementwise<S>::copy(model.isa, run_vjp(plan, frame), result.slice_rows(first, block.size()));
  }
}

template <class S>
double sum_gradients(const Model<S>& model, const ExecutionPlan<S>& plan, const Batch<S>& data,
                     const LossContext<S>& context, const ParameterStore<S>& gradient,
                     const Block<S>& grad_inputs) {
  const FlushDenormalsGuard<S> denormals_guard;
  Workspace<S> workspace;
  workspace.reserve(plan);
  double sum = 0;
  for (Index first = 0; first < data.size(); first += plan.rows) {
    const Batch<S> block = data.slice(first, min_index(plan.rows, data.size() - first));
    Frame<S> frame = workspace.make_frame(model);
    frame.gradients = {gradient.data(), first > 0};
    if (!run_loss(plan, frame, block, context))
      throw_non_finite(model, data.inputs, "the cost is not finite on this data");
    sum += frame.loss * context.scale;
    if (grad_inputs.data != nullptr)
      Elementwise<S>::copy(model.isa, frame[plan.grad_input[0]],
                           grad_inputs.slice_rows(first, block.size()));
  }
  return sum;
}

template <class S>
FFWD_NOINLINE double ModelCalls<S>::compute_gradient(const Model<S>& model, const Batch<S>& data,
                                                     const Cost<S>& cost,
                                                     const ParameterStore<S>& gradient,
                                                     const Block<S>& grad_inputs) {
  check_shapes(model, data, cost);
  check_targets(model, data.targets, cost);
  const Index rows = get_planned_rows(data.size(), get_prediction_rows(*model.graph));
  const ExecutionPlan<S>& plan = get_loss_plan(
      model, cost, get_gradient_options(model, data.inputs, rows, grad_inputs.data != nullptr));
  return sum_gradients<S>(model, plan, data,
                          {.cost = &cost, .scale = 1 / static_cast<double>(data.size())}, gradient,
                          grad_inputs);
}

template <class S>
double ModelCalls<S>::compute_callback_gradient(const Model<S>& model, const SampleView<S>& inputs,
                                                const BatchCost<S>& cost,
                                                const ParameterStore<S>& gradient,
                                                const Block<S>& grad_inputs) {
  check_shapes<S>(model, inputs, {{}, inputs.rows, model.outputs()});
  const PlanOptions<S> options = get_gradient_options(model, inputs, get_planned_rows(inputs.rows),
                                                      grad_inputs.data != nullptr);
  const ExecutionPlan<S>& plan = get_cached_plan(
      model, cost.uses_logits ? PlanKind::LogitCallback : PlanKind::Callback, options,
      [&] { return make_callback_plan(model.graph, model, options, cost.uses_logits); });
  return sum_gradients<S>(model, plan, {inputs, {}}, {.callback = &cost}, gradient, grad_inputs);
}

template <class S>
FFWD_INLINE const ExecutionPlan<S>& get_backprop_plan(const Model<S>& model, const Cost<S>& cost,
                                                      const SampleView<S>& input) {
  const PlanOptions<S> options = get_gradient_options(model, input, 1, false);
  if (!is_quadratic_loss(*model.graph, cost)) return get_loss_plan(model, cost, options);
  return get_cached_plan(model, PlanKind::QuadraticBackprop, options, [&] {
    check_cost(get_loss_site(*model.graph, cost));
    return make_backprop_plan(model, options, cost);
  });
}

template <class S>
FFWD_KERNEL S ModelCalls<S>::backprop(const Model<S>& model, const Batch<S>& sample,
                                      const Cost<S>& cost, const ParameterStore<S>& gradient) {
  check_shapes(model, sample, cost);
  if (sample.size() != 1)
    throw_error({"backprop takes one sample but was given ", sample.size(),
                 "; gradient() and a Trainer take batches"});
  const ExecutionPlan<S>& plan = get_backprop_plan(model, cost, sample.inputs);
  if (plan.row_sparse_count > 0)
    return static_cast<S>(compute_gradient(model, sample, cost, gradient, {}));
  // A non-finite target makes the quadratic loss non-finite.
  if (!cost.is_quadratic() || model.output().range().is_bounded())
    check_targets(model, sample.targets, cost);
  const FlushDenormalsGuard<S> denormals_guard;
  StackWorkspace<S> workspace(plan);
  Frame<S> frame = workspace.make_frame(model);
  frame.gradients = {gradient.data()};
  if (run_loss<S>(plan, frame, sample, {&cost})) return static_cast<S>(frame.loss);
  check_targets(model, sample.targets, cost);
  throw_non_finite(model, sample.inputs, "the cost is not finite on this data");
}

template <class S>
const ExecutionPlan<S>& ModelCalls<S>::get_tape_plan(const Model<S>& model,
                                                     const PlanOptions<S>& options) {
  return get_cached_plan(model,
                         options.has_parameter_gradients ? PlanKind::Tape : PlanKind::InputTape,
                         options, [&] { return make_vjp_plan(model, options, false); });
}

template <class S>
std::string ModelCalls<S>::describe_inference(const Model<S>& model, Index sample_count) {
  return get_inference_plan(model,
                            get_planned_rows(sample_count, get_prediction_rows(*model.graph)),
                            InputLayout::Dense)
      .describe();
}

}  // namespace ffwd::detail

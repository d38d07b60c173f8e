// The gradient of a batch of any size: how it is split into micro-batches, and among threads.
#pragma once

#include "ffwd/core/system/cache_sizes.hpp"
#include "ffwd/core/thread_context.hpp"
#include "ffwd/runtime/loss_term.hpp"
#include "ffwd/runtime/plans.hpp"

namespace ffwd::detail {

// A batch is split into micro-batches of `rows` samples, and runs of those form shards, each with
// its own sum. Both depend on the shapes alone, so the order of every sum is the same at any thread
// count.
struct BatchPartition {
  Index rows;
  Index planned_rows;
  Index shard_count;
};

// A small model's layers are too short to split, so its threads take samples. A large model's
// threads share each layer, and its batch is split only to bound the workspace.
template <class S>
BatchPartition partition_batch(const Model<S>& model, Index size, bool needs_whole_batch = false) {
  constexpr Index max_shard_count = 32;
  const Index parameters = model.parameters.padded_size();
  const bool is_large = parameters > l2_elements<S> / 2;
  const Index max_rows = is_large ? 1024 : parameters > 2048 ? 128 : 256;
  if (size <= max_rows || needs_whole_batch) return {size, get_planned_rows(size), 1};
  const Index rows = get_balanced_block_size(size, max_rows, row_alignment);
  const Index shard_count =
      min_index(divide_up(size, rows), get_task_count(size * parameters, max_shard_count));
  return {rows, max_rows, is_large ? 1 : shard_count};
}

template <class S>
class GradientAccumulator {
 public:
  // `options` has the fields that are the same for every batch.
  GradientAccumulator(ThreadContext& threads, const PlanOptions<S>& options)
      : threads_(threads), options_(options) {}

  // Plans a term for a batch, and reserves its memory and threads. The update is fused only if the
  // batch is one micro-batch.
  const ExecutionPlan<S>& prepare(LossTerm<S>& term, const Model<S>& model, Index size,
                                  InputLayout layout, UpdateFusion fusion) {
    const bool needs_whole_batch =
        term.needs_whole_batch() ||
        (options_.mode == PlanMode::Training && model.graph->needs_whole_batch());
    partition_ = partition_batch(model, size, needs_whole_batch);
    options_.rows = partition_.planned_rows;
    options_.input_layout = layout;
    options_.update_fusion = partition_.rows == size ? fusion : UpdateFusion::None;
    options_.max_task_count = partition_.shard_count == 1 ? threads_.max_task_count() : 1;
    threads_.reserve_threads(partition_.shard_count);
    const ExecutionPlan<S>& plan =
        term.prepare(model, options_, min_index(partition_.shard_count, threads_.thread_count()));
    threads_.reserve_threads(plan.max_task_count);
    if (!is_update_fused()) reserve_shards(model, partition_.shard_count);
    return plan;
  }

  // Whether the batch that was last prepared gives its gradient to a sink, instead of storing it.
  bool is_update_fused() const { return options_.update_fusion != UpdateFusion::None; }

  // Evaluates the term that was last prepared. Returns context.scale times its summed loss, or
  // nothing if that or an input is not finite. Unless the update is fused, the gradient is added to
  // stored(), or overwrites it if `is_first`.
  std::optional<double> evaluate(LossTerm<S>& term, const Model<S>& model,
                                 const LossContext<S>& context, const Batch<S>& batch,
                                 bool is_first, GradientSink<S>* sink = nullptr) {
    const std::optional<double> loss =
        partition_.rows < batch.size()
            ? sum_shards(term, model, context, batch, is_first)
            : term.evaluate({model,
                             context,
                             batch,
                             {is_update_fused() ? nullptr : stored().data(), !is_first, sink},
                             0,
                             threads_});
    return loss ? std::optional(*loss * context.scale) : loss;
  }

  ParameterStore<S>& stored() { return shards_[0].gradient; }

  void reserve_shards(const Model<S>& model, Index count) {
    while (shards_.count() < count) [[unlikely]]
      add_shard(model);
  }

 private:
  struct alignas(64) Shard {
    ParameterStore<S> gradient;
    std::optional<double> loss;
  };

  FFWD_COLD void add_shard(const Model<S>& model) {
    shards_.push_back({ParameterStore<S>(model.parameters.layout()), 0.0});
  }

  FFWD_NOINLINE std::optional<double> sum_shards(LossTerm<S>& term, const Model<S>& model,
                                                 const LossContext<S>& context,
                                                 const Batch<S>& batch, bool is_first) {
    const Index count = partition_.shard_count;
    const Index task_count = min_index(count, threads_.max_task_count());
    threads_.run(task_count, [&](Index task, Index thread_index) {
      const WorkPartition partition{task, task_count};
      for (Index i = partition.begin(count, 1); i < partition.end(count, 1); ++i)
        sum_shard(term,
                  {model,
                   context,
                   batch,
                   {shards_[i].gradient.data(), i == 0 && !is_first},
                   thread_index,
                   threads_},
                  i);
    });
    double loss = 0;
    for (Index i = 0; i < count; ++i) {
      if (!shards_[i].loss) return std::nullopt;
      loss += *shards_[i].loss;
    }
    const Index size = stored().padded_size();
    const Index sum_task_count = get_task_count(8 * size * (count - 1), task_count);
    threads_.run(sum_task_count, [&](Index task, Index /*thread_index*/) {
      const WorkPartition partition{task, sum_task_count};
      const Index first = partition.begin(size, cache_line_elements<S>);
      const Block<S> sum =
          stored().flat().slice(0, first, 1, partition.end(size, cache_line_elements<S>) - first);
      for (Index i = 1; i < count; ++i)
        Elementwise<S>::add(model.isa, sum, {shards_[i].gradient.data() + first, 0}, sum);
    });
    return loss;
  }

  void sum_shard(LossTerm<S>& term, const TermEvaluation<S>& evaluation, Index index) {
    const Batch<S>& batch = evaluation.batch;
    const Index rows = partition_.rows;
    const WorkPartition partition{index, partition_.shard_count};
    const Index begin = partition.begin(batch.size(), rows);
    const Index end = partition.end(batch.size(), rows);
    std::optional<double>& total = shards_[index].loss = 0;
    for (Index row = begin; row < end && total; row += rows) {
      Batch<S> block = batch.slice(row, min_index(rows, end - row));
      // During its last micro-batch, a shard prefetches its first rows of the next batch.
      const SampleView<S>& source = row + rows < end ? batch.inputs : batch.next_inputs;
      const Index next = min_index(row + rows < end ? row + rows : begin, source.rows);
      block.next_inputs = source.slice_rows(next, min_index(rows, source.rows - next));
      const std::optional<double> loss = term.evaluate(
          {evaluation.model,
           evaluation.context,
           block,
           {evaluation.gradients.values, evaluation.gradients.accumulates || row > begin},
           evaluation.workspace_index,
           evaluation.threads});
      total = loss ? std::optional(*total + *loss) : loss;
    }
  }

  ThreadContext& threads_;
  PlanOptions<S> options_;
  BatchPartition partition_{};
  List<Shard> shards_;
};

}  // namespace ffwd::detail

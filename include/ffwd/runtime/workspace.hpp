// The memory in which plans run. One caller uses it at a time.
#pragma once

#include "ffwd/runtime/model.hpp"

namespace ffwd::detail {

template <class S>
class Workspace {
 public:
  // After this, running `plan` allocates nothing, but for row-sparse gradients that outgrow their
  // memory.
  void reserve(const ExecutionPlan<S>& plan) {
    if (plan.workspace_size > values_.size() || plan.scratch_size > scratch_size_ ||
        plan.max_task_count > scratch_.count() ||
        plan.row_sparse_count > row_sparse_gradients_.count())
      grow(plan);
  }

  Frame<S> make_frame(const Model<S>& model) { return make_frame(model.parameters.data(), model); }
  Frame<S> make_frame(S* parameters, const ModelScaling<S>& scaling) {
    return {values_.data(), parameters, scaling, scratch_.data(), row_sparse_gradients_.data()};
  }

 private:
  FFWD_COLD void grow(const ExecutionPlan<S>& plan) {
    values_.reserve(plan.workspace_size);
    if (plan.row_sparse_count > row_sparse_gradients_.count())
      row_sparse_gradients_ =
          List<RowSparseGradient<S>>(static_cast<std::size_t>(plan.row_sparse_count));
    if (plan.scratch_size <= scratch_size_ && plan.max_task_count <= scratch_.count()) return;
    const Index size =
        round_up(max_index(scratch_size_, plan.scratch_size), 2 * cache_line_elements<S>);
    List<ThreadScratch<S>> scratch(
        static_cast<std::size_t>(max_index(scratch_.count(), plan.max_task_count)));
    if (size > 0) scratch_memory_.reserve(scratch.count() * size);
    for (Index i = 0; i < scratch.count(); ++i)
      scratch[i].memory = scratch_memory_.data() + i * size;
    scratch_ = std::move(scratch);
    scratch_size_ = size;
  }

  Buffer<S> values_;
  Buffer<S> scratch_memory_;
  Index scratch_size_ = 0;
  List<ThreadScratch<S>> scratch_;
  List<RowSparseGradient<S>> row_sparse_gradients_;
};

// For one run of a serial plan on dense inputs. It is on the stack, unless the plan is large.
template <class S>
class StackWorkspace {
 public:
  explicit StackWorkspace(const ExecutionPlan<S>& plan) {
    const Index size = plan.workspace_size + plan.scratch_size;
    values_ = size + cache_line_elements<S> <= std::ssize(stack_) ? stack_ : heap_.reserve(size);
    scratch_.memory = values_ + plan.workspace_size;
  }

  Frame<S> make_frame(const Model<S>& model) {
    return {values_, model.parameters.data(), model, &scratch_, nullptr};
  }

 private:
  ThreadScratch<S> scratch_;
  alignas(64) S stack_[256 * cache_line_elements<S>];
  Buffer<S> heap_;
  S* values_;
};

// Makes each thread prefetch the part of `next` that it will load.
template <class S>
void prefetch_samples(const ExecutionPlan<S>& plan, Frame<S>& frame, const SampleView<S>& next) {
  if (plan.scratch_size == 0) return;  // Only a GEMM prefetches.
  const RowGatherView<S> rows = next.is_dense() ? next.dense() : RowGatherView<S>();
  for (Index thread = 0; thread < plan.max_task_count; ++thread) {
    const WorkPartition partition{thread, plan.prefetch_partition_count};
    const Index first = thread < partition.count ? partition.begin(rows.cols, row_alignment) : 0;
    frame.scratch[thread].samples.set_target(
        thread < partition.count
            ? rows.slice_cols(first, partition.end(rows.cols, row_alignment) - first)
            : RowGatherView<S>());
  }
}

}  // namespace ffwd::detail

// The run-time arguments of a plan's calls.
#pragma once

#include <atomic>
#include <concepts>
#include <span>

#include "ffwd/core/task_count.hpp"
#include "ffwd/data/batch.hpp"
#include "ffwd/kernels/jet.hpp"
#include "ffwd/kernels/prefetcher.hpp"

namespace ffwd {

template <std::floating_point S>
class Cost;

namespace detail {

template <class S>
class ActivationDerivatives;
template <class S>
class Collective;

// A matrix in the workspace, with a row for each sample.
struct Slot {
  // The offset of the plan's input where it may be read in the caller's memory.
  static constexpr Index bound_input = -1;

  Index offset = 0;
  int cols = 0;  // 0 for an empty slot
  int stride = 0;
  int id = 0;  // for the planner's liveness analysis

  explicit operator bool() const { return cols > 0; }
};

// The location of one tensor in a ParameterStore.
struct TensorSlot {
  Index offset = 0;
  int rows = 0;  // 0 for an empty slot
  int cols = 0;
  int stride = 0;

  explicit operator bool() const { return rows > 0; }

  template <class S>
  Block<S> in(S* base) const {
    return {base + offset, rows, cols, stride};
  }
};

// The settings of one evaluation of a loss.
template <class S>
struct LossContext {
  const Cost<S>* cost = nullptr;
  const BatchCost<S>* callback = nullptr;
  std::span<const double> class_weights{};
  double scale = 1;        // of each sample's loss in the gradient: 1 / the size of the whole batch
  std::uint64_t seed = 0;  // of this step
  Collective<S>* ranks = nullptr;
};

// Where the gradients of the parameters go: to `values` under UpdateFusion::None, and else to
// `sink`.
template <class S>
struct GradientDestination {
  S* values = nullptr;
  bool accumulates = false;  // whether they are added to `values`, or overwrite them
  GradientSink<S>* sink = nullptr;
};

// The arguments of one run of a plan. A plan reads only the fields that its mode needs.
template <class S>
struct Frame {
  S* workspace;
  S* parameters;
  const ModelScaling<S>* scaling;
  ThreadScratch<S>* scratch;  // one for each thread
  Index rows = 0;             // samples
  Index first_row = 0;        // of the workspace's rows

  const SampleView<S>* samples = nullptr;  // the inputs, in the user's units
  StridedView<S> inputs;                   // the same as the first op reads them
  bool has_nonzero_list = false;           // whether it reads them through a NonzeroList instead
  Block<S> outputs;                        // in the user's memory

  const Batch<S>* batch = nullptr;
  const LossContext<S>* context = nullptr;
  GradientDestination<S> gradients;
  bool has_pending_gradient = false;  // whether a row-sparse gradient is still to be emitted
  double loss = 0;                    // summed over the samples
  bool is_finite = true;              // is cleared by a non-finite input or pre-activation

  const ThreadContext* threads = nullptr;
  RowSparseGradient<S>* row_sparse_gradients;
  const S* prepacked_weights = nullptr;
  JetLayout jet;
  ActivationDerivatives<S>* activation_derivatives = nullptr;

  Frame(S* values, S* parameter_values, const ModelScaling<S>& model_scaling,
        ThreadScratch<S>* thread_scratch, RowSparseGradient<S>* sparse_gradients)
      : workspace(values),
        parameters(parameter_values),
        scaling(&model_scaling),
        scratch(thread_scratch),
        row_sparse_gradients(sparse_gradients) {}

  S* data(const Slot& slot) const { return workspace + slot.offset + first_row * slot.stride; }
  Block<S> operator[](const Slot& slot) const { return {data(slot), rows, slot.cols, slot.stride}; }
  Block<S> operator[](const TensorSlot& slot) const { return slot.in(parameters); }

  // Null for an empty slot.
  S* find_data(const Slot& slot) const { return slot ? data(slot) : nullptr; }
  S* find_data(const TensorSlot& slot) const { return slot ? parameters + slot.offset : nullptr; }

  // For a slot that may be the bound input.
  StridedView<S> view(const Slot& slot) const {
    return slot.offset == Slot::bound_input ? inputs : StridedView<S>(data(slot), slot.stride);
  }

  void record_finiteness(bool are_finite) {
    if (!are_finite) [[unlikely]]
      std::atomic_ref(is_finite).store(false, std::memory_order_relaxed);
  }
};

// One of the tasks into which a call is split, and the thread that runs it.
struct TaskInfo : WorkPartition {
  Index thread_index = 0;
};

// The samples of one task, for a call whose samples are independent.
template <class S>
struct RowRange {
  Frame<S>& frame;
  const TaskInfo& task;
  Index first = task.begin(frame.rows, row_alignment);
  Index count = task.end(frame.rows, row_alignment) - first;

  Block<S> operator[](const Slot& slot) const { return frame[slot].slice_rows(first, count); }
  S* find_data(const Slot& slot) const { return slot ? (*this)[slot].data : nullptr; }
  S* scratch() const { return frame.scratch[task.thread_index].memory; }
};

// What a printed plan says of a call.
struct CallInfo {
  const char* name;
  Index n = 0;              // the columns of its result
  Index k = 0;              // the reduction length, if it is a GEMM
  const char* kernel = "";  // if it has several
  const char* fusion = "";
  bool is_collective = false;       // whether a rank must run it even if it has no samples
  bool updates_statistics = false;  // whether it writes running statistics, and nothing else
};

// A kernel, bound to its arguments.
template <class S>
struct Call {
  using Kernel = void (*)(const Call&, Frame<S>&, const TaskInfo&);

  Kernel entry;  // `kernel` itself, or a loop that runs it for each task or tangent
  const void* arguments;
  Kernel kernel;
  Index task_count;

  template <class Arguments>
  const Arguments& get_arguments() const {
    return *static_cast<const Arguments*>(arguments);
  }
};

}  // namespace detail
}  // namespace ffwd

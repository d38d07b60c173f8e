// How a graph is computed for one mode, batch size, input layout, instruction set and thread count.
#pragma once

#include <array>
#include <string>

#include "ffwd/graph/call_list.hpp"
#include "ffwd/graph/graph.hpp"
#include "ffwd/graph/plan_options.hpp"

namespace ffwd::detail {

// A plan's calls are grouped in phases, which its caller runs in this order, leaving some out.
enum class Phase : unsigned char {
  LoadInputs,
  Forward,
  Tangent,
  TangentAdjoint,
  Outputs,  // evaluates the loss, or writes the outputs
  Backward,
  ParameterGradients,  // Only a jet plan separates this from Backward.
};

inline constexpr const char* phase_names[] = {"load inputs",        "forward", "tangent",
                                              "tangent adjoint",    "outputs", "backward",
                                              "parameter gradients"};

// Which dense inputs the first GEMM may read in the caller's memory.
enum class InputBinding : unsigned char {
  None,
  Rows,                       // any whose samples are contiguous and evenly spaced
  RowsWithoutCacheConflicts,  // those, unless their stride maps them all to a few cache sets
};

template <class S>
struct ExecutionPlan {
  std::shared_ptr<const Graph<S>> graph;  // which its calls point into
  List<std::shared_ptr<const void>> resources;
  CallList<S> calls;
  std::array<std::span<const Call<S>>, std::size(phase_names)> phases{};

  Isa isa = Isa::baseline;
  Index rows = 0;
  Index workspace_size = 0;
  Index scratch_size = 0;  // for each thread
  Index max_task_count = 1;
  Index row_sparse_count = 0;
  Index prefetch_partition_count = 1;  // the ranges of the inputs that different threads load
  InputBinding input_binding = InputBinding::None;
  JetLayout jet;
  List<Index> low_precision_layers;

  // What the caller reads and writes between phases. The gradients are those of the primal and of
  // the tangents.
  Slot input, output;
  std::array<Slot, 2> grad_input, grad_output;

  // Runs the calls in order.
  FFWD_INLINE static void run(std::span<const Call<S>> bound_calls, Frame<S>& frame) {
    static constexpr TaskInfo single_task;
    for (const Call<S>& call : bound_calls) call.entry(call, frame, single_task);
  }

  FFWD_INLINE void run(Phase phase, Frame<S>& frame) const { run(get_calls(phase), frame); }

  // Forward and then Outputs, which are adjacent unless the plan has a jet.
  FFWD_INLINE void run_to_outputs(Frame<S>& frame) const {
    run(get_calls(Phase::Forward, Phase::Outputs), frame);
  }

  // The calls of the phases from `first` to `last`.
  std::span<const Call<S>> get_calls(Phase first, Phase last) const {
    return {get_calls(first).data(), std::to_address(get_calls(last).end())};
  }
  std::span<const Call<S>> get_calls(Phase phase) const {
    return phases[static_cast<std::size_t>(phase)];
  }

  // `samples` must outlive the frame's use.
  FFWD_INLINE void bind_inputs(Frame<S>& frame, const SampleView<S>& samples) const {
    frame.samples = &samples;
    frame.rows = samples.rows;
    const auto* const x = std::get_if<StridedView<S>>(&samples.storage);
    if (input_binding != InputBinding::None && x != nullptr && x->col_stride == 1 &&
        (samples.order == nullptr || samples.rows == 1) &&
        (input_binding == InputBinding::Rows ||
         x->row_stride % (16 * cache_line_elements<S>) != 0)) {
      frame.inputs = {x->at(samples.index(0)), x->row_stride};
      return;
    }
    frame.inputs = {frame.data(input), input.stride};
    run(Phase::LoadInputs, frame);
  }

  // One line for each call, with its shape, kernel, fusion and task count.
  std::string describe() const {
    std::string text =
        str_cat({"plan for ", rows, " samples on ", isa_names[static_cast<int>(isa)], ", with ",
                 (workspace_size + scratch_size) * Index{sizeof(S)}, " bytes of workspace\n"});
    for (std::size_t phase = 0; phase < phases.size(); ++phase) {
      if (!phases[phase].empty()) text += str_cat({phase_names[phase], ":\n"});
      for (const Call<S>& call : phases[phase]) {
        const CallInfo& info = calls.infos()[&call - calls.calls().data()];
        text += str_cat({"  ", info.name});
        if (info.n > 0) text += str_cat({", n = ", info.n});
        if (info.k > 0) text += str_cat({", k = ", info.k});
        if (*info.kernel != 0) text += str_cat({", kernel: ", info.kernel});
        if (*info.fusion != 0) text += str_cat({", fused with: ", info.fusion});
        if (call.task_count > 1) text += str_cat({", tasks: ", call.task_count});
        text += '\n';
      }
    }
    return text;
  }
};

template <class S>
using PlanPointer = std::unique_ptr<const ExecutionPlan<S>>;

}  // namespace ffwd::detail

// The calls of a plan, and the memory of their arguments.
#pragma once

#include <cstring>
#include <type_traits>

#include "ffwd/core/list.hpp"
#include "ffwd/graph/frame.hpp"

namespace ffwd::detail {

template <class S>
class CallList {
 public:
  // `arguments` is copied. If `is_per_tangent`, the call runs for each tangent of a jet.
  FFWD_COLD void add(const CallInfo& info, Call<S>::Kernel kernel, const void* arguments,
                     std::size_t bytes, Index task_count, bool is_per_tangent) {
    offsets_.push_back(arguments_.count());
    arguments_.resize(arguments_.size() + (bytes + sizeof(Index) - 1) / sizeof(Index));
    std::memcpy(&arguments_[offsets_.back()], arguments, bytes);
    calls_.push_back({is_per_tangent   ? &run_tangents
                      : task_count > 1 ? &run_tasks
                                       : kernel,
                      nullptr, kernel, task_count});
    infos_.push_back(info);
  }

  // Binds the calls to their arguments, after which nothing may be added.
  FFWD_COLD void finish() {
    arguments_ = List<Index>(arguments_);  // A copy has no spare capacity.
    for (Index i = 0; i < calls_.count(); ++i) calls_[i].arguments = &arguments_[offsets_[i]];
    offsets_ = List<Index>();
  }

  const List<Call<S>>& calls() const { return calls_; }
  const List<CallInfo>& infos() const { return infos_; }

 private:
  static void run_tasks(const Call<S>& call, Frame<S>& frame, const TaskInfo& single_task) {
    if (call.task_count == 1) return call.kernel(call, frame, single_task);
    frame.threads->run(call.task_count, [&](Index task, Index thread_index) {
      call.kernel(call, frame, {{task, call.task_count}, thread_index});
    });
  }

  static void run_tangents(const Call<S>& call, Frame<S>& frame, const TaskInfo& single_task) {
    S* const primal = frame.workspace;
    for (Index component = 1; component < frame.jet.count; ++component) {
      frame.workspace += frame.jet.stride;
      run_tasks(call, frame, single_task);
    }
    frame.workspace = primal;
  }

  List<Call<S>> calls_;
  List<CallInfo> infos_;
  List<Index> arguments_;  // raw, aligned memory
  List<Index> offsets_;
};

}  // namespace ffwd::detail

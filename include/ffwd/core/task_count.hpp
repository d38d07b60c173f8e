// The cost model for splitting work into tasks.
#pragma once

#include "ffwd/core/function_ref.hpp"
#include "ffwd/core/index.hpp"

namespace ffwd::detail {

// Only *_impl.hpp headers include the definition of this class, since <thread> is slow to parse.
class ThreadContext;

// Called as job(task_index, thread_index). The calling thread has index 0.
using ThreadJob = FunctionRef<void(Index, Index)>;

// Minimum multiply-adds per task. Below 400,000, dispatch costs more than parallel execution saves.
inline constexpr Index min_task_flops = 400'000;

// The number of tasks, from 1 to `max_task_count`, for a job of `flops` multiply-adds.
constexpr Index get_task_count(Index flops, Index max_task_count) {
  return max_index(1, min_index(max_task_count, flops / min_task_flops));
}

}  // namespace ffwd::detail

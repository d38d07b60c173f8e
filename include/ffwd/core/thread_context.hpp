// A thread pool that starts on demand.
#pragma once

#include <memory>

#include "ffwd/core/count.hpp"
#include "ffwd/core/task_count.hpp"

namespace ffwd::detail {

class ThreadPool;

// A template only so that ffwd::compiled can hold these, and its users need not parse <thread>,
// <chrono> and <fstream>.
template <class Pool = ThreadPool>
struct ThreadCalls {
  static Index get_core_count();
  static Pool* start(Index thread_count);
  static void run(Pool& pool, Index task_count, const ThreadJob& job);
  void operator()(Pool* pool) const;  // Stops and deletes it.
};

class ThreadContext {
 public:
  // `threads` is the user's option: the maximum thread count, or 0 for the available cores.
  explicit ThreadContext(Index threads)
      : max_task_count_(check_count(0, threads, "threads") == 0 ? ThreadCalls<>::get_core_count()
                                                                : min_index(threads, 256)) {}

  Index max_task_count() const { return max_task_count_; }
  Index thread_count() const { return thread_count_; }

  // Starts up to one thread for each of `task_count` tasks and each core, the caller included.
  void reserve_threads(Index task_count) {
    if (min_index(task_count, max_task_count_) > reserved_task_count_) grow(task_count);
  }

  // Runs job(task_index, thread_index) for each of `task_count` tasks.
  void run(Index task_count, const ThreadJob& job) const {
    if (task_count > 1 && pool_ != nullptr) return ThreadCalls<>::run(*pool_, task_count, job);
    for (Index task = 0; task < task_count; ++task) job(task, 0);
  }

 private:
  FFWD_COLD void grow(Index task_count) {
    task_count = min_index(task_count, max_task_count_);
    if (const Index count = min_index(task_count, ThreadCalls<>::get_core_count());
        count > thread_count_) {
      pool_.reset(ThreadCalls<>::start(count));
      thread_count_ = count;
    }
    reserved_task_count_ = task_count;
  }

  Index max_task_count_;
  Index reserved_task_count_ = 1;
  Index thread_count_ = 1;
  std::unique_ptr<ThreadPool, ThreadCalls<>> pool_;
};

}  // namespace ffwd::detail

#if !defined(FFWD_COMPILED)
#include "ffwd/core/thread_context_impl.hpp"
#endif

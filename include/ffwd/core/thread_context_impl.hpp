#pragma once

#include "ffwd/core/system/cores.hpp"
#include "ffwd/core/thread_context.hpp"
#include "ffwd/core/thread_pool.hpp"

namespace ffwd::detail {

template <class Pool>
Index ThreadCalls<Pool>::get_core_count() {
  return get_usable_core_count();
}

template <class Pool>
Pool* ThreadCalls<Pool>::start(Index thread_count) {
  return new Pool(thread_count);
}

template <class Pool>
void ThreadCalls<Pool>::run(Pool& pool, Index task_count, const ThreadJob& job) {
  pool.run(task_count, job);
}

template <class Pool>
void ThreadCalls<Pool>::operator()(Pool* pool) const {
  delete pool;
}

}  // namespace ffwd::detail

// A fork-join thread pool for jobs that last microseconds.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <thread>
#include <utility>

#include "ffwd/core/floating_point_mode.hpp"
#include "ffwd/core/system/process.hpp"
#include "ffwd/core/task_count.hpp"

namespace ffwd::detail {

// After its own tasks, the calling thread steals those of any worker that has not started. So a
// descheduled worker does not stall a job, as it would at a barrier. For the same reason a pool
// remains usable in the child of a fork(), where its threads do not exist.
class ThreadPool {
 public:
  // `thread_count` includes the caller. If thread creation fails, as under RLIMIT_NPROC, the pool
  // has fewer threads.
  explicit ThreadPool(Index thread_count)
      : workers_(new Worker[static_cast<std::size_t>(thread_count - 1)]) {
    while (thread_count_ < thread_count && start_worker(thread_count_)) ++thread_count_;
  }

  ~ThreadPool() {
    const bool is_forked = is_forked_child();
    for (Index thread_index = 1; thread_index < thread_count_; ++thread_index) {
      if (is_forked) {
        get_worker(thread_index).abandon_thread();
      } else {
        get_worker(thread_index).set_state(State::stopping);
        get_worker(thread_index).thread.join();
      }
    }
  }

  // Blocks until all tasks have finished. If any task throws, rethrows one of the exceptions.
  void run(Index task_count, const ThreadJob& job) {
    const Index active_thread_count = min_index(task_count, thread_count_);
    const Clock::time_point start = Clock::now();
    if (start < serial_until_) {
      for (Index task_index = 0; task_index < task_count; ++task_index) job(task_index, 0);
      return;
    }
    for (Index thread_index = 1; thread_index < active_thread_count; ++thread_index) {
      get_worker(thread_index).job = &job;
      get_worker(thread_index).task_count = task_count;
      get_worker(thread_index).set_state(State::pending);
    }
    std::exception_ptr exception = run_tasks(job, task_count, 0, 0);
    const Clock::duration caller_duration = Clock::now() - start;
    for (Index thread_index = 1; thread_index < active_thread_count; ++thread_index) {
      std::exception_ptr worker_exception = get_worker(thread_index).try_claim(State::idle)
                                                ? steal_tasks(job, task_count, thread_index)
                                                : wait_for_worker(thread_index, caller_duration);
      if (!exception) exception = std::move(worker_exception);
    }
    if (exception) std::rethrow_exception(exception);
  }

 private:
  using Clock = std::chrono::steady_clock;
  enum class State : int { idle, pending, busy, stopping };

  struct alignas(128) Worker {  // two cache lines, as they are prefetched in pairs
    std::atomic<State> state = State::idle;
    std::atomic<int> waiter_count = 0;  // threads blocked in state.wait()
    const ThreadJob* job = nullptr;
    Index task_count = 0;
    std::exception_ptr exception;
    std::thread thread;

    // In the child of a fork(), the handle is dangling or has been reused. It can be neither joined
    // nor detached, and its destructor would call std::terminate.
    void abandon_thread() { std::construct_at(&thread); }

    // The standard library also counts waiters, but in a table that unrelated atomics share and
    // that fork() copies. Relying on it would cost a system call per job whenever another pool is
    // idle.
    void set_state(State next) {
      state.store(next);
      if (waiter_count.load() > 0) state.notify_all();
    }
    bool try_claim(State next) {
      State expected = State::pending;
      return state.load() == expected && state.compare_exchange_strong(expected, next);
    }

    // Spins for 256 iterations, yields until iteration 1,024, and then blocks.
    void wait_while(State current) {
      for (int iteration = 0; state.load() == current; ++iteration) {
        if (iteration < 256) {
          spin_once();
        } else if (iteration < 1024) {
          std::this_thread::yield();
        } else {
          ++waiter_count;
          state.wait(current);
          --waiter_count;
        }
      }
    }
  };

  Worker& get_worker(Index thread_index) const {
    return workers_[static_cast<std::size_t>(thread_index - 1)];
  }

  bool start_worker(Index thread_index) {
    FFWD_TRY {
      get_worker(thread_index).thread = std::thread(&ThreadPool::run_worker, this, thread_index);
    }
    FFWD_CATCH_ALL { return false; }
    return true;
  }

  bool is_forked_child() const { return get_process_id() != owner_process_id_; }

  // Runs the tasks assigned to `owner_index` on thread `thread_index`. Returns any exception.
  std::exception_ptr run_tasks(const ThreadJob& job, Index task_count, Index owner_index,
                               Index thread_index) const {
    FFWD_TRY {
      for (Index task_index = owner_index; task_index < task_count; task_index += thread_count_)
        job(task_index, thread_index);
    }
    FFWD_CATCH_ALL { return std::current_exception(); }
    return nullptr;
  }

  // Runs the tasks of a worker that has not started. After a fork() the pool becomes permanently
  // serial. Detecting that takes a system call, so it is checked once per 256 steals.
  std::exception_ptr steal_tasks(const ThreadJob& job, Index task_count, Index thread_index) {
    if (++steal_count_ % 256 == 0 && is_forked_child()) serial_until_ = (Clock::time_point::max)();
    return run_tasks(job, task_count, thread_index, 0);
  }

  // A wait longer than 2 * caller_duration + 1 ms means that the worker was preempted, so the CPU
  // is oversubscribed. Jobs then run serially for 8 times the duration of the wait.
  std::exception_ptr wait_for_worker(Index thread_index, Clock::duration caller_duration) {
    Worker& worker = get_worker(thread_index);
    if (worker.state.load() == State::busy) {
      const Clock::time_point start = Clock::now();
      worker.wait_while(State::busy);
      const Clock::time_point end = Clock::now();
      if (end - start > 2 * caller_duration + std::chrono::milliseconds(1)) {
        serial_until_ = end + 8 * (end - start);
      }
    }
    return worker.exception ? std::exchange(worker.exception, nullptr) : nullptr;
  }

  void run_worker(Index thread_index) {
    const FlushDenormalsGuard denormals_guard;
    Worker& worker = get_worker(thread_index);
    while (worker.state.load() != State::stopping) {
      worker.wait_while(State::idle);
      if (!worker.try_claim(State::busy)) continue;
      worker.exception = run_tasks(*worker.job, worker.task_count, thread_index, thread_index);
      worker.set_state(State::idle);
    }
  }

  std::unique_ptr<Worker[]> workers_;
  Index thread_count_ = 1;
  long owner_process_id_ = get_process_id();  // the process that created the threads
  unsigned steal_count_ = 0;
  Clock::time_point serial_until_;
};

}  // namespace ffwd::detail

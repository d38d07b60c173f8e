// Worker threads in a process that forks, or whose thread count is limited.
#include <sys/resource.h>

#include <atomic>
#include <chrono>
#include <ffwd/core/system/cores.hpp>
#include <ffwd/core/thread_pool.hpp>
#include <optional>
#include <thread>

#include "support/child.hpp"
#include "support/support.hpp"

namespace {

using namespace std::chrono_literals;

// An identity activation that records whether a thread other than its creator has called it.
struct ThreadProbe {
  std::atomic<bool>* ran_on_worker;
  std::thread::id creator_id = std::this_thread::get_id();

  double value(double z) const {
    if (std::this_thread::get_id() != creator_id)
      ran_on_worker->store(true, std::memory_order_relaxed);
    return z;
  }
  double derivative(double /*z*/, double /*a*/) const { return 1; }
};

// The caller may steal any one job, so this repeats `work` until `flag` is set, with a 60 s
// timeout.
template <class Work>
bool repeat_until_set(std::atomic<bool>& flag, const Work& work) {
  flag = false;
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!flag && std::chrono::steady_clock::now() < deadline) work();
  return flag;
}

bool runs_each_task_once(detail::ThreadPool& pool) {
  std::vector<int> run_counts(7);
  pool.run(7, [&](Index task_index, Index) { ++run_counts[static_cast<std::size_t>(task_index)]; });
  return run_counts == std::vector<int>(7, 1);
}

// Large enough that a step is split between two threads.
struct TrainingFixture {
  Network<float> net{{200, 400, 1}, {.hidden = Relu{}}};
  Dataset<float> data = test::make_random_data(net, 64);
  std::optional<Trainer<float>> trainer;

  explicit TrainingFixture(int threads) {
    trainer.emplace(net, TrainOptions<float>{.batch_size = 64, .threads = threads});
  }
  Matrix<double> step() {
    trainer->step(data);
    return test::flatten_parameters(net);
  }
};

void require_two_cores() {
  if (detail::get_usable_core_count() < 2) test::skip("with one core, no worker is started");
}

}  // namespace

TEST_CASE("A worker thread runs tasks of training and of prediction", "[workers]") {
  require_two_cores();
  std::atomic<bool> ran_on_worker = false;
  Network<float> net({200, 400, 1}, {.hidden = ThreadProbe{&ran_on_worker}});
  const auto data = test::make_random_data(net, 256);
  Trainer<float> trainer(net, {.batch_size = 256, .optimizer = Sgd{.rate = 1e-6}, .threads = 2});
  CHECK(repeat_until_set(ran_on_worker, [&] { trainer.step(data); }));
  std::this_thread::sleep_for(200ms);  // The worker blocks, and must be notified.
  CHECK(repeat_until_set(ran_on_worker, [&] { trainer.step(data); }));
  CHECK(repeat_until_set(ran_on_worker, [&] { net.feedforward(data.inputs, {.threads = 2}); }));

  ran_on_worker = false;
  net.feedforward(data.inputs, {.threads = 1});
  CHECK(!ran_on_worker);
}

TEST_CASE("A forked child can use or destroy an inherited Trainer", "[workers]") {
  require_two_cores();
  const auto idle_time = GENERATE(0ms, 200ms);  // The worker is still spinning, or is blocked.
  TrainingFixture single_threaded(1);
  single_threaded.step();
  const Matrix<double> expected = single_threaded.step();

  TrainingFixture training(2);
  training.trainer->step(training.data);
  std::this_thread::sleep_for(idle_time);
  CHECK(test::run_in_child_process([&] {
    const bool is_same = training.step() == expected;
    training.trainer.reset();
    return is_same;
  }));
  CHECK(test::run_in_child_process([&] {
    training.trainer.reset();
    return true;
  }));
  CHECK((training.step() == expected));
}

TEST_CASE("An inherited pool runs every task, before and after it detects the fork", "[workers]") {
  std::optional<detail::ThreadPool> pool(std::in_place, 4);
  CHECK(test::run_in_child_process([&] {
    bool passed = true;
    for (int job = 0; job < 1000; ++job) passed &= runs_each_task_once(*pool);
    pool.reset();
    return passed;
  }));
}

TEST_CASE("Destroying an inherited pool does not affect the child's threads", "[after_fork]") {
#if defined(__SANITIZE_THREAD__)
  test::skip("ThreadSanitizer allows no new thread after a fork");
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
  test::skip("ThreadSanitizer allows no new thread after a fork");
#endif
#endif
  std::optional<detail::ThreadPool> inherited_pool(std::in_place, 3);
  std::this_thread::sleep_for(200ms);
  CHECK(test::run_in_child_process([&] {
    detail::ThreadPool child_pool(3);  // glibc reuses the handles of the parent's threads.
    inherited_pool.reset();
    std::atomic<bool> ran_on_worker = false;
    return repeat_until_set(ran_on_worker, [&] {
      child_pool.run(3, [&](Index, Index thread_index) {
        if (thread_index != 0) ran_on_worker = true;
        std::this_thread::sleep_for(1ms);
      });
    });
  }));
}

TEST_CASE("If thread creation fails, results are bitwise identical", "[limited]") {
  require_two_cores();
  const auto forbid_threads = [] {
    const rlimit zero_limit{0, 0};
    if (!test::drop_root_privileges() || setrlimit(RLIMIT_NPROC, &zero_limit) != 0) return false;
    try {
      std::thread([] {}).join();
    } catch (const std::system_error&) {
      return true;
    }
    return false;
  };
  if (!test::run_in_child_process(forbid_threads))
    test::skip("RLIMIT_NPROC does not limit threads here");

  TrainingFixture single_threaded(1);
  const Matrix<double> expected = single_threaded.step();
  const Matrix<float> outputs = single_threaded.net.feedforward(single_threaded.data.inputs);
  CHECK(test::run_in_child_process([&] {
    if (!forbid_threads()) return false;
    detail::ThreadPool pool(4);
    TrainingFixture training(2);
    return runs_each_task_once(pool) && training.step() == expected &&
           training.net.feedforward(training.data.inputs, {.threads = 2}) == outputs;
  }));
}

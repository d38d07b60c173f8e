// ffwd-sweep: searches for performance regressions by shape. Draws random shapes, times ffwd and
// plain Eigen interleaved on one thread, and prints Eigen's time ÷ ffwd's for each task.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ffwd/core/random.hpp>

#include "common/program.hpp"
#include "timing.hpp"
#include "workload.hpp"

namespace {

using bench::ActivationType;
using bench::Task;

constexpr const char* task_names[] = {"epoch", "steps", "batch", "single", "backprop"};
constexpr std::size_t task_count = std::size(task_names);

// Log-uniform from 1 to 4,096, and a power of two one time in three.
std::ptrdiff_t draw_size(ffwd::detail::Random& random) {
  const double power = 12 * random.uniform();
  return std::lround(std::exp2(random.draw_index(3) == 0 ? std::round(power) : power));
}

bench::Workload draw_workload(ffwd::detail::Random& random) {
  bench::Workload workload;
  workload.sizes.resize(2 +
                        (random.draw_index(4) == 0 ? random.draw_index(12) : random.draw_index(3)));
  const std::ptrdiff_t common_width = draw_size(random);
  double weight_count = 0;
  for (std::size_t l = 0; l < workload.sizes.size(); ++l) {
    workload.sizes[l] = l > 0 && l + 1 < workload.sizes.size() && random.draw_index(3) > 0
                            ? common_width
                            : draw_size(random);
    if (l > 0) weight_count += static_cast<double>(workload.sizes[l] * workload.sizes[l - 1]);
    workload.name += (l > 0 ? "-" : "") + std::to_string(workload.sizes[l]);
  }
  workload.batch_size = draw_size(random);
  if (weight_count > 2e7 || weight_count * static_cast<double>(workload.batch_size) > 2e9)
    return draw_workload(random);

  const std::uint32_t hidden = random.draw_index(4);
  const std::uint32_t inputs = random.draw_index(4) % 3;
  workload.hidden = static_cast<ActivationType>(hidden);
  workload.inputs = static_cast<bench::InputType>(inputs);
  workload.output = workload.sizes.back() > 1 && random.draw_index(3) == 0
                        ? ActivationType::softmax
                        : ActivationType::identity;
  workload.uses_adam = random.draw_index(2) == 0;
  workload.rate = 1e-5;
  const double step_work = (weight_count + 2000) * static_cast<double>(workload.batch_size + 16);
  workload.sample_count =
      workload.batch_size * std::clamp<std::ptrdiff_t>(std::lround(3e7 / step_work), 1, 2000);
  workload.name += " b" + std::to_string(workload.batch_size) +
                   std::array{" sigmoid", " relu", " tanh", " custom"}[hidden] +
                   (workload.output == ActivationType::softmax ? " softmax" : "") +
                   std::array{" dense", " half-zero", " one-hot"}[inputs] +
                   (workload.uses_adam ? " adam" : " sgd");
  return workload;
}

template <class S>
double measure_speedup(bench::Workload workload, Task task, int threads) {
  if (task >= Task::predict_each)
    workload.batch_size = workload.sample_count =
        std::clamp<std::ptrdiff_t>(workload.sample_count / 4, 1, 500);
  const char* const isa_limit = std::getenv("FFWD_ISA");
  const auto data = bench::make_data<S>(workload);
  const auto ffwd_runner = bench::make_ffwd_runner(workload, data, threads);
  const auto eigen_runner = task == Task::backprop_each
                                ? bench::plain::make_eigen_runner(workload, data)
                            : isa_limit != nullptr && isa_limit == std::string("avx2")
                                ? bench::avx2::make_eigen_runner(workload, data)
                                : bench::native::make_eigen_runner(workload, data);
  const auto min_times = bench::measure_interleaved(
      {[&] { ffwd_runner->run(task); }, [&] { eigen_runner->run(task); }}, 7);
  return min_times[1] / min_times[0];
}

void run_sweep(std::uint64_t first, std::uint64_t count, int threads,
               const std::string& task_filter) {
  std::vector<double> ratios[task_count];
  std::printf("case   epoch  steps  batch single backprop\n");
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    ffwd::detail::Random random(seed);
    const bench::Workload workload = draw_workload(random);
    const bool is_float = random.draw_index(4) > 0;
    std::printf("%-5s", std::to_string(seed).c_str());
    for (std::size_t i = 0; i < task_count; ++i) {
      if (!task_filter.empty() && task_filter != task_names[i]) continue;
      ratios[i].push_back((is_float
                               ? measure_speedup<float>
                               : measure_speedup<double>)(workload, static_cast<Task>(i), threads));
      std::printf(" %5.2f%c", ratios[i].back(), ratios[i].back() < 1 ? '!' : ' ');
    }
    std::printf(" %s %s\n", workload.name.c_str(), is_float ? "float" : "double");
  }
  for (std::size_t i = 0; i < task_count; ++i) {
    if (ratios[i].empty()) continue;
    std::ranges::sort(ratios[i]);
    std::printf("%-8s worst %.2f, median %.2f, slower in %td of %zu\n", task_names[i],
                ratios[i].front(), ratios[i][ratios[i].size() / 2],
                std::ranges::lower_bound(ratios[i], 1.0) - ratios[i].begin(), ratios[i].size());
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::uint64_t first = 0;
  std::uint64_t count = 200;
  int threads = 1;
  std::string task_filter;
  CLI::App app("Times ffwd against plain Eigen on random shapes.", "ffwd-sweep");
  app.add_option("--first", first, "The first case")->transform(example::decimal_integer);
  app.add_option("--count", count, "The number of cases")->transform(example::decimal_integer);
  app.add_option("--threads", threads, "The thread count for ffwd")
      ->transform(example::decimal_integer);
  app.add_option("--task", task_filter, "Run only this task")
      ->check(CLI::IsMember(std::vector<std::string>(task_names, task_names + task_count)));
  return example::run(app, argc, argv, [&] { run_sweep(first, count, threads, task_filter); });
}

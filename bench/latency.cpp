// ffwd-latency: single-sample latency of a Predictor and of preallocated plain Eigen. Each call
// depends on the previous result.
#include <cstdio>

#include "timing.hpp"
#include "workload.hpp"

namespace {

using bench::Task;

template <class S>
void print_row(const std::vector<std::ptrdiff_t>& sizes) {
  bench::Workload workload{"", sizes, bench::ActivationType::tanh};
  std::ptrdiff_t weight_count = 0;
  for (std::size_t l = 0; l < sizes.size(); ++l) {
    workload.name += (l > 0 ? "-" : "") + std::to_string(sizes[l]);
    if (l > 0) weight_count += sizes[l] * sizes[l - 1];
  }
  // The median is of chains. The 99.9th percentile is of single calls, and includes the timer
  // overhead.
  const auto measure_nanoseconds = [&](std::ptrdiff_t call_count, int round_count, double quantile,
                                       std::size_t function_count) {
    workload.sample_count = call_count;
    const auto data = bench::make_data<S>(workload);
    const auto ffwd_runner = bench::make_ffwd_runner(workload, data, 1);
    const auto eigen_runner = bench::native::make_eigen_runner(workload, data);
    std::vector<std::function<void()>> callbacks{[&] { ffwd_runner->run(Task::predict_chain); },
                                                 [&] { eigen_runner->run(Task::predict_chain); },
                                                 [&] { ffwd_runner->run(Task::gradient_chain); }};
    callbacks.resize(function_count);
    std::vector<double> times = bench::measure_interleaved(callbacks, round_count, quantile);
    for (double& time : times) time *= 1e9 / static_cast<double>(call_count);
    return times;
  };
  const auto median = measure_nanoseconds(20 + 2'000'000 / (weight_count + 1000), 101, 0.5, 3);
  const auto tail = measure_nanoseconds(1, weight_count < 100'000 ? 200'000 : 5000, 0.999, 1);
  std::printf("| %s | %s | %.0f | %.0f | %.0f | %.2f | %.1f |\n", workload.name.c_str(),
              sizeof(S) == 4 ? "float" : "double", median[0], tail[0], median[1],
              median[1] / median[0], median[2] / median[0]);
}

}  // namespace

int main() {
  std::puts(
      "| Network | Scalar | Median, ns | 99.9th | Eigen's median | Eigen ÷ ffwd | Gradient ÷ "
      "prediction |\n|---|---|---|---|---|---|---|");
  for (const std::vector<std::ptrdiff_t>& sizes :
       std::vector<std::vector<std::ptrdiff_t>>{{2, 8, 1},
                                                {8, 20, 20, 1},
                                                {16, 64, 64, 4},
                                                {50, 200, 100, 1},
                                                {256, 256, 256, 10},
                                                {1024, 1024, 1024, 16}}) {
    print_row<float>(sizes);
    print_row<double>(sizes);
  }
}

// ffwd-bench: the workloads, as Google Benchmarks named <task>/<workload>/<runner>.
// If AMX is set in the environment, the reduced-precision runners may use AMX.
#include <benchmark/benchmark.h>

#include <ffwd/core/buffer.hpp>
#include <ffwd/kernels/gemm/kernels.hpp>
#include <ffwd/network/precision.hpp>

#include "workload.hpp"

namespace {

using bench::ActivationType;
using bench::InputType;
using bench::Task;

// python/workloads.py has the same table.
std::vector<bench::Workload> make_workloads() {
  const bench::Workload classic{
      "classic", {784, 30, 10}, ActivationType::sigmoid, ActivationType::sigmoid, false, 3,
      10,        50'000,        InputType::mnist};
  const bench::Workload surrogate{
      "surrogate", {16, 64, 64, 1}, ActivationType::tanh, ActivationType::identity, true, 0.001,
      256,         102'400};
  std::vector<bench::Workload> all{classic, surrogate};
  const auto add = [&](bench::Workload workload, const char* name) -> bench::Workload& {
    workload.name = name;
    return all.emplace_back(std::move(workload));
  };
  add({"",
       {784, 128, 10},
       ActivationType::relu,
       ActivationType::softmax,
       true,
       0.001,
       32,
       60'000,
       InputType::mnist},
      "tutorial");
  add({"",
       {784, 512, 512, 10},
       ActivationType::relu,
       ActivationType::softmax,
       true,
       0.001,
       128,
       59'904,
       InputType::mnist},
      "deep");
  add({"",
       {1024, 1024, 1024, 16},
       ActivationType::relu,
       ActivationType::identity,
       true,
       0.001,
       512,
       10'240},
      "wide");
  add({"",
       {48, 128, 512, 12},
       ActivationType::relu,
       ActivationType::identity,
       true,
       0.001,
       256,
       25'600},
      "residual")
      .residual_block_count = 2;
  add(classic, "classic-sparse").is_sparse = true;
  for (const auto& [name, features] : {std::pair("words", 100'000), {"words-10x", 1'000'000}})
    add({"",
         {features, 64, 20},
         ActivationType::relu,
         ActivationType::softmax,
         true,
         0.001,
         64,
         25'600,
         InputType::words},
        name)
        .is_sparse = true;
  add(surrogate, "forces").loss_target = bench::LossTarget::jacobians;
  add({"",
       {2, 64, 64, 64, 1},
       ActivationType::tanh,
       ActivationType::identity,
       true,
       0.001,
       256,
       25'600},
      "poisson")
      .loss_target = bench::LossTarget::laplacian;
  return all;
}

// Creates a network, runs one warm-up pass, and then runs the timed passes.
void time_task(benchmark::State& state, const bench::Workload& workload, Task task,
               bool uses_ffwd) {
  const auto data = bench::make_data<float>(workload);
  const auto runner = uses_ffwd ? bench::make_ffwd_runner(workload, data, 0)
                                : bench::native::make_eigen_runner(workload, data);
  runner->run(task);
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(runner->run(task));
}

// Measures peak FLOP/s by running the GEMM micro-kernel on data in the L1 cache.
void time_peak(benchmark::State& state) {
  using namespace ffwd::detail;
  constexpr Index rows = 12;
  constexpr Index side = 64;
  const auto memory = Buffer<float>::zeros(2 * rows * side + side * side);
  float* const a = memory.data();
  const GemmParams<float> product{
      {a, side}, {a + 2 * rows * side, side}, {}, {a + rows * side, rows, side, side}, side};
  const Isa isa = choose_isa();
  const auto multiply = FFWD_SELECT_KERNEL(float, isa, multiply_tiles<float>);
  Prefetcher prefetcher;
  for ([[maybe_unused]] auto iteration : state) multiply(product, prefetcher);
  state.counters["flops"] = {2.0 * rows * side * side,
                             benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace

int main(int argc, char** argv) {
  for (const bench::Workload& workload : make_workloads()) {
    for (const Task task : {Task::epoch, Task::predict_batch}) {
      const auto add = [&](const std::string& runner_name,
                           bench::PrecisionType precision = bench::PrecisionType::full) {
        bench::Workload variant = workload;
        variant.precision = precision;
        variant.is_sparse &= runner_name != "eigen";
        const std::string name =
            (task == Task::epoch ? "train/" : "predict/") + workload.name + "/" + runner_name;
        benchmark::RegisterBenchmark(name.c_str(), time_task, variant, task, runner_name != "eigen")
            ->Iterations(3)
            ->Unit(benchmark::kMillisecond);
      };
      const bool uses_derivatives = workload.loss_target != bench::LossTarget::values;
      if ((workload.is_sparse || uses_derivatives) && task != Task::epoch) continue;
      add("ffwd");
      if (uses_derivatives) continue;
      if (workload.residual_block_count == 0 && workload.inputs != InputType::words) add("eigen");
      if (!workload.is_sparse) add("bfloat16", bench::PrecisionType::bfloat16);
      if (!workload.is_sparse) add("int16", bench::PrecisionType::int16);
      if (task != Task::epoch) add("int8", bench::PrecisionType::int8);
    }
  }
  if (std::getenv("AMX") != nullptr) ffwd::allow_amx();
  benchmark::RegisterBenchmark("peak", time_peak);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}

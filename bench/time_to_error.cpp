// ffwd-time-to-error: how much sooner Soap reaches the error of tuned Adam, on one thread.
#include <chrono>
#include <cstdio>

#include "functions.hpp"

namespace {

struct RunResult {
  int epochs = 0;
  double error = 1;  // 1 − R²
  double seconds = 0;
};

RunResult run_training(const bench::Function& function, const ffwd::Optimizer<float>& optimizer,
                       double warmup, int epochs) {
  const ffwd::Dataset<float> data = function.generate_samples(51'200, 1);
  ffwd::Network<float> net({data.inputs.rows(), 64, 64, 64, 1},
                           {.hidden = ffwd::Tanh{}, .output = ffwd::Identity{}});
  ffwd::fit_scaling(net, data);
  const auto start = std::chrono::steady_clock::now();
  ffwd::train(net, data,
              {.epochs = epochs,
               .batch_size = 256,
               .optimizer = optimizer,
               .schedule = ffwd::OneCycle{.warmup = warmup},
               .threads = 1});
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return {epochs, 1 - ffwd::r_squared(net, function.generate_samples(5000, 2)), time.count()};
}

}  // namespace

int main() {
  std::puts("| time to error | Adam's error | Adam, s | Soap's epochs | Soap, s | Adam ÷ Soap |");
  std::puts("|---|---|---|---|---|---|");
  double log_speedup_sum = 0;
  for (const bench::Function& function : bench::functions) {
    RunResult adam;
    for (const double rate : {0.001, 0.003, 0.01}) {
      const RunResult result = run_training(function, ffwd::Adam{.rate = rate}, 0.05, 240);
      if (result.error < adam.error) adam = result;
    }
    // Each run completes its schedule. The time is that of the shortest run that reaches Adam's
    // error.
    RunResult soap;
    while (soap.error > adam.error && soap.epochs < 240)
      soap = run_training(function, ffwd::Soap{}, ffwd::OneCycle{}.warmup,
                          soap.epochs + 1 + soap.epochs / 8);
    std::printf("| %s | %.1e | %.2f | %d%s | %.2f | %.1f |\n", function.name, adam.error,
                adam.seconds, soap.epochs, soap.error > adam.error ? ", not reached" : "",
                soap.seconds, adam.seconds / soap.seconds);
    std::fflush(stdout);
    log_speedup_sum += std::log(adam.seconds / soap.seconds);
  }
  std::printf("\nGeometric mean: %.1f\n", std::exp(log_speedup_sum / std::size(bench::functions)));
}

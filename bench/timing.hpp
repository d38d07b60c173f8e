#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace bench {

template <class Function>
double measure_seconds(const Function& function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Times `callbacks` round-robin, so that machine noise affects all equally. Returns the given
// quantile of each one's times; 0 is the minimum.
inline std::vector<double> measure_interleaved(const std::vector<std::function<void()>>& callbacks,
                                               int round_count, double quantile = 0) {
  std::vector<std::vector<double>> times(callbacks.size());
  for (int round = 0; round < round_count; ++round) {
    for (std::size_t i = 0; i < times.size(); ++i)
      times[i].push_back(measure_seconds(callbacks[i]));
  }
  std::vector<double> quantiles;
  for (std::vector<double>& function_times : times) {
    std::ranges::sort(function_times);
    quantiles.push_back(function_times[static_cast<std::size_t>(quantile * (round_count - 1))]);
  }
  return quantiles;
}

}  // namespace bench

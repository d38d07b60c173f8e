// What ffwd-small shares with its peer. The networks have tanh hidden layers and a linear output.
#pragma once

#include <array>
#include <cstddef>
#include <ffwd/core/function_ref.hpp>
#include <functional>
#include <span>
#include <vector>

namespace bench {

inline constexpr int small_sample_count = 1024;

// Each is one pass over the samples. The input of a single prediction depends on the previous
// output, so that its time is a latency.
inline constexpr std::array small_task_names{"one sample", "a batch", "step on 1", "step on 4"};

using Predict = ffwd::detail::FunctionRef<void(std::span<const float>, std::span<float>)>;

struct SmallCase {
  std::vector<std::ptrdiff_t> sizes;
  // For each task, the variants of which the fastest counts.
  std::array<std::vector<std::function<void()>>, small_task_names.size()> tasks;
  // The first task with another implementation of `predict(input, output)`.
  void (*predict_each)(const Predict&);
};

// Eigen with compile-time sizes, in fixed_size_peer.cpp.
std::vector<SmallCase> make_fixed_size_cases();

}  // namespace bench

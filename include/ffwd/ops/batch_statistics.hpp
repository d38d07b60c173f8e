// The statistics of one training batch, over all ranks.
#pragma once

#include <algorithm>

#include "ffwd/core/collective.hpp"
#include "ffwd/graph/plan_builder.hpp"

namespace ffwd::detail {

// Each function is called on every rank, even one whose frame has no rows.
template <class S>
struct BatchStatistics {
  Slot mean, variance;  // The variance is biased.
  Slot exchange;        // doubles: the sample count, and two for each column

  static Index get_exchange_size(Index cols) { return 2 * (2 * cols + 1); }

  double get_count(const Frame<S>& frame) const { return get_buffer(frame)[0]; }

  // Replaces the local statistics by the whole batch's (Chan, Golub and LeVeque, 1979). A single
  // sample has no variance, so it takes the running statistics.
  void combine(Frame<S>& frame, const TensorSlot& running_mean,
               const TensorSlot& running_variance) const {
    double* const buffer = get_buffer(frame);
    const double local_count = buffer[0] = static_cast<double>(frame.rows);
    S* const means = frame.data(mean);
    S* const variances = frame.data(variance);
    if (Collective<S>* const ranks = find_ranks(frame)) {
      const auto size = static_cast<std::size_t>(mean.cols);
      double* const sums = buffer + 1;
      double* const squares = sums + size;
      for (std::size_t i = 0; i < size; ++i)
        sums[i] = frame.rows == 0 ? 0 : local_count * static_cast<double>(means[i]);
      ranks->sum({buffer, size + 1});
      for (std::size_t i = 0; i < size; ++i) {
        const double total_mean = sums[i] / buffer[0];
        const double offset = frame.rows == 0 ? 0 : static_cast<double>(means[i]) - total_mean;
        squares[i] = frame.rows == 0
                         ? 0
                         : local_count * (static_cast<double>(variances[i]) + offset * offset);
        means[i] = static_cast<S>(total_mean);
      }
      ranks->sum({squares, size});
      for (std::size_t i = 0; i < size; ++i) variances[i] = static_cast<S>(squares[i] / buffer[0]);
    }
    if (buffer[0] > 1) return;
    std::copy_n(frame.find_data(running_mean), mean.cols, means);
    std::copy_n(frame.find_data(running_variance), mean.cols, variances);
  }

  // Sums two vectors over the ranks, in place.
  void sum_over_ranks(Frame<S>& frame, const Slot& a, const Slot& b) const {
    Collective<S>* const ranks = find_ranks(frame);
    if (ranks == nullptr) return;
    const auto size = static_cast<std::size_t>(mean.cols);
    double* const sums = get_buffer(frame) + 1;
    const auto get_value = [&](std::size_t i) -> S& {
      return frame.data(i < size ? a : b)[i % size];
    };
    for (std::size_t i = 0; i < 2 * size; ++i)
      sums[i] = frame.rows == 0 ? 0 : static_cast<double>(get_value(i));
    ranks->sum({sums, 2 * size});
    for (std::size_t i = 0; i < 2 * size; ++i) get_value(i) = static_cast<S>(sums[i]);
  }

  // As in PyTorch, the running variance is an average of unbiased variances.
  void update_running_statistics(Frame<S>& frame, const TensorSlot& running_mean,
                                 const TensorSlot& running_variance, S momentum) const {
    const double count = get_count(frame);
    if (count < 2) return;
    const auto update = [&](S* averages, const S* values, S weight) {
      for (Index i = 0; i < mean.cols; ++i)
        averages[i] = (1 - momentum) * averages[i] + weight * values[i];
    };
    update(frame[running_mean].data, frame.data(mean), momentum);
    update(frame[running_variance].data, frame.data(variance),
           momentum * static_cast<S>(count / (count - 1)));
  }

 private:
  double* get_buffer(const Frame<S>& frame) const {
    return reinterpret_cast<double*>(frame.data(exchange));
  }

  static Collective<S>* find_ranks(const Frame<S>& frame) {
    Collective<S>* const ranks = frame.context == nullptr ? nullptr : frame.context->ranks;
    return ranks != nullptr && ranks->size() > 1 ? ranks : nullptr;
  }
};

}  // namespace ffwd::detail

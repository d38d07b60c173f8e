// The run whose files in this directory the first release wrote: paused after three epochs, and
// finished.
#pragma once

#include <ffwd/ffwd.hpp>

namespace v1 {

inline ffwd::Dataset<float> data(int first, int count) {
  ffwd::Dataset<float> made{ffwd::Matrix<float>(3, count), ffwd::Matrix<float>(2, count)};
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < 3; ++j)
      made.inputs(j, i) = static_cast<float>((first + i) * (7 + 4 * j) % 17);
    made.targets.col(i) << made.inputs(0, i) - made.inputs(1, i),
        made.inputs(2, i) * made.inputs(2, i);
  }
  return made;
}

inline ffwd::Network<float> network() {
  ffwd::Network<float> net({3, 20, 5, 2}, {.hidden = ffwd::Tanh{}, .output = ffwd::Identity{}});
  ffwd::fit_scaling(net, data(0, 40));
  return net;
}

inline ffwd::TrainOptions<float> options(const ffwd::Dataset<float>& held_out) {
  return {.epochs = 8,
          .batch_size = 6,
          .optimizer = ffwd::Adam{.rate = 0.01},
          .schedule = ffwd::OneCycle{},
          .dropout = 0.1,
          .validation = held_out,
          .early_stopping = {.patience = 5}};
}

}  // namespace v1

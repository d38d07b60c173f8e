// The run whose files in this directory were written in format version 2: paused after three
// epochs, and finished. Its network has every layer that a user of that version could write.
#pragma once

#include <ffwd/ffwd.hpp>

#include "v1_run.hpp"

namespace v2 {

inline ffwd::Network<double> make_network() {
  using namespace ffwd;
  return {3,
          {FourierFeatures{3, 0.05}, Dense{6}, Residual{LayerNorm{}, Dense{9, Gelu{}}, Dense{6}},
           RmsNorm{}, Tanh{}, AppendInputs{}, Dense{2}}};
}

inline ffwd::Dataset<double> make_data() {
  const ffwd::Dataset<float> data = v1::data(0, 40);
  return {data.inputs.cast<double>() / 8, data.targets.cast<double>() / 100};
}

inline ffwd::TrainOptions<double> make_options() {
  return {.epochs = 6, .batch_size = 10, .optimizer = ffwd::Soap{}, .average = 0.9};
}

}  // namespace v2

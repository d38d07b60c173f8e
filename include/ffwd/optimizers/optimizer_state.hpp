// What training keeps beside the weights: the optimizer's values, and any moving average.
#pragma once

#include <algorithm>

#include "ffwd/graph/parameter_store.hpp"
#include "ffwd/optimizers/layer_step.hpp"

namespace ffwd::detail {

// The offset and shape of a matrix in a buffer. Its rows and columns are the kernels'.
template <class S>
struct MatrixSlot {
  Index offset, rows, cols;

  // Appends a matrix to a buffer that has `buffer_size` elements so far.
  static MatrixSlot append(Index& buffer_size, LayerMemory::Size size) {
    constexpr Index max_size = Index{1} << 34;
    if (size.rows < 0 || size.cols < 0 || size.rows > max_size / max_index(1, size.cols))
      throw_error({"an optimizer's memory() lists a matrix of ", size.rows, " x ", size.cols,
                   "; expected 0 to ", max_size, " elements"});
    const Index padded_size =
        round_up(size.cols * get_padded_stride<S>(size.rows), cache_line_elements<S>) +
        cache_line_elements<S>;
    return {std::exchange(buffer_size, buffer_size + padded_size), size.cols, size.rows};
  }

  Block<S> in(const Buffer<S>& memory) const {
    return {memory.data() + offset, rows, cols, get_padded_stride<S>(cols)};
  }
};

// Each state variable, such as Adam's first moment, is stored in its own copy of the weights'
// layout.
template <class S>
struct OptimizerState {
  int count = 0;     // values for each weight; if there is an average, its offset is the last
  Index stride = 0;  // from one of them to the next
  bool has_average = false;      // If so, the average as the caller last saw it follows the values.
  List<MatrixSlot<S>> matrices;  // of an optimizer of whole layers
  Buffer<S> memory;

  // The i-th values of the weights in `part`.
  Block<S> get_values(const ParameterStore<S>& weights, const Block<S>& part, int i) const {
    return {memory.data() + i * stride + (part.data - weights.data()), part.rows, part.cols,
            part.stride};
  }

  // Drops the trained weight's offset from the average wherever the caller has written a weight.
  void apply_external_writes(const ParameterStore<S>& weights) {
    if (!has_average) return;
    S* const offsets = memory.data() + (count - 1) * stride;
    for (Index i = 0; i < weights.padded_size(); ++i)
      offsets[i] = weights.data()[i] == offsets[stride + i] ? offsets[i] : 0;
  }

  // Records `weights` as the average that the offsets refer to.
  void publish_average(const ParameterStore<S>& weights) {
    if (has_average)
      std::copy_n(weights.data(), weights.padded_size(), memory.data() + count * stride);
  }
};

}  // namespace ffwd::detail

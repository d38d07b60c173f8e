// Where a plan that fuses the optimizer update sends its gradients.
#pragma once

#include <cstdint>

#include "ffwd/kernels/block.hpp"

namespace ffwd::detail {

// Several threads may call it at once, for different parts of the parameters. It may overwrite the
// gradients that it is given.
template <class S>
class GradientSink {
 public:
  // Updates the part of tensor number `parameter` that starts at `row` and `col`.
  virtual void update(Index parameter, const Block<S>& gradient, Index row, Index col) = 0;

  // Updates only the listed rows. It is called only under UpdateFusion::RowSparse.
  virtual void update_rows(Index /*parameter*/, const Block<S>& /*gradient*/,
                           const std::uint32_t* /*row_indices*/) {}

  virtual double get_learning_rate(Index parameter) const = 0;

 protected:
  ~GradientSink() = default;
};

// What a plan does with the gradients of the parameters.
enum class UpdateFusion : unsigned char {
  None,       // stores them
  Tiles,      // gives each finished tile to the sink
  PlainSgd,   // the same, but it may subtract learning_rate * gradient from the weights itself
  RowSparse,  // the same, but it gives only the nonzero rows of a row-sparse gradient
};

// The largest magnitude of d for which weights -= learning_rate * aᵀ d cannot overflow, if no
// element of a exceeds max_safe_magnitude.
template <class S>
S get_max_safe_gradient(double learning_rate) {
  constexpr S limit = max_safe_magnitude<S> * max_safe_magnitude<S>;
  return learning_rate > 1 ? limit / static_cast<S>(learning_rate) : limit;
}

}  // namespace ffwd::detail

// Second derivatives of a weighted sum of one sample's outputs, in the user's units.
#pragma once

#include "ffwd/runtime/checks.hpp"

namespace ffwd::detail {

template <class S>
struct HessianCalls {
  // Writes inputs x inputs values.
  static void compute(const Model<S>& model, const SampleView<S>& input,
                      const SampleView<S>& weights, const StridedView<S>& result);
};

}  // namespace ffwd::detail

#if !defined(FFWD_COMPILED)
#include "ffwd/runtime/hessian_impl.hpp"
#endif

// The arguments with which a least-squares solver evaluates the residuals of a term.
#pragma once

#include "ffwd/runtime/jet_plan.hpp"
#include "ffwd/training/terms/residual_term.hpp"

namespace ffwd::detail {

// One thread's memory for a term that runs jet plans.
template <class S>
struct TermWorkspace {
  JetWorkspace<S> jet;
  Buffer<S> values;
  List<S*> arrays;
};

// The term's loss is `weight` times the mean, over the samples, of half the sum of the squares of
// `count` residuals.
template <class S>
struct ResidualLayout {
  Index count;
  double weight = 1;
  JetOptions<S> jet{};
};

// One block of samples, frame.batch, after the Forward phase of its plan.
template <class S>
struct ResidualBlock {
  const ExecutionPlan<S>& plan;
  Frame<S>& frame;
  TermWorkspace<S>& workspace;

  // The term writes these: a row for each sample, and a column for each of its residuals.
  Block<double> residuals;

  // If `needs_jacobian`, the term seeds plan.grad_output for each residual i in turn, and calls
  // differentiate(i). Before that it may add direct derivatives with respect to the parameters to
  // frame.gradients.
  bool needs_jacobian;
  FunctionRef<void(Index)> differentiate;
};

// Sets every row of a block to a multiple of one unit vector.
template <class S>
void fill_unit_vectors(const Block<S>& block, Index col, std::type_identity_t<S> length = 1) {
  clear(block);
  for (Index row = 0; row < block.rows; ++row) block.row(row)[col] = length;
}

}  // namespace ffwd::detail

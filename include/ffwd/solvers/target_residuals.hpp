// The residuals of the quadratic cost: outputs minus targets, in standardized units.
#pragma once

#include "ffwd/training/terms/residual_block.hpp"

namespace ffwd::detail {

// A missing (NaN) target has a residual of 0, with a gradient of 0.
template <class S>
class TargetResiduals final : public ResidualSource<S> {
 public:
  ResidualLayout<S> get_residual_layout(const Model<S>& model) const override {
    return {model.outputs()};
  }

  void compute_residuals(const ResidualBlock<S>& block) const override {
    const ExecutionPlan<S>& plan = block.plan;
    const Block<S> outputs = block.frame[plan.output];
    const Block<S> targets{
        block.workspace.values.reserve(get_padded_size<S>(plan.rows, outputs.cols)), outputs.rows,
        outputs.cols, outputs.stride};
    copy_rows(plan.isa, block.frame.batch->targets, targets);
    block.frame.scaling->target_map.apply(plan.isa, targets);
    for (Index row = 0; row < outputs.rows; ++row) {
      for (Index i = 0; i < outputs.cols; ++i) {
        const S target = targets.row(row)[i];
        block.residuals.row(row)[i] =
            is_nan(target) ? 0 : static_cast<double>(outputs.row(row)[i] - target);
      }
    }
    for (Index i = 0; block.needs_jacobian && i < outputs.cols; ++i) {
      const Block<S> seeds = block.frame[plan.grad_output[0]];
      clear(seeds);
      for (Index row = 0; row < seeds.rows; ++row)
        seeds.row(row)[i] = is_nan(targets.row(row)[i]) ? 0 : 1;
      block.differentiate(i);
    }
  }
};

}  // namespace ffwd::detail

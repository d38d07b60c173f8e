// Decides which steps take their gradient from a FusedChain, and runs its kernels. They are called
// directly, without the frame and the phases of a plan.
#pragma once

#include "ffwd/runtime/fused_chain.hpp"

namespace ffwd::detail {

template <class S>
class FusedGradient {
 public:
  // `cost` must outlive this object.
  explicit FusedGradient(const Cost<S>& cost) : cost_(cost) {}

  // Whether it can evaluate `count` samples of `data`. If so, their shapes match the model's.
  bool accepts(const Model<S>& model, const Batch<S>& data, Index count) {
    if (model.graph != graph_) [[unlikely]]
      bind(model);
    return chain_ && count > 0 && count <= max_fused_rows && model.get_scaling_key() == 0 &&
           data.inputs.is_dense() && data.weights == nullptr &&
           data.inputs.cols == chain_->layers[0].input_size &&
           data.targets.cols == chain_->output_size && data.targets.rows == data.inputs.rows;
  }

  // As FusedChain::Kernel, for samples that it accepts.
  S evaluate(const Model<S>& model, const Batch<S>& data, Index first, Index count,
             S* gradient) const {
    return kernels_[count == 1 ? 0 : 1](*chain_, data, first, count, model.parameters.data(),
                                        gradient);
  }

 private:
  FFWD_COLD void bind(const Model<S>& model) {
    graph_ = model.graph;
    chain_ = try_fuse_chain(*graph_, cost_, model.isa);
    if (!chain_) return;
    kernels_[0] = select_fused_kernel<1>(*chain_);
    kernels_[1] = select_fused_kernel<max_fused_rows>(*chain_);
  }

  const Cost<S>& cost_;
  std::shared_ptr<const Graph<S>> graph_;  // which chain_ points into
  std::optional<FusedChain<S>> chain_;
  FusedChain<S>::Kernel kernels_[2] = {};  // for one sample, and for several
};

}  // namespace ffwd::detail

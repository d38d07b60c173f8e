// An inference plan that is bound to a frame of one contiguous sample, so that a run sets only two
// pointers.
#pragma once

#include "ffwd/runtime/execution_plan.hpp"

namespace ffwd::detail {

template <class S>
class BoundSample {
 public:
  // `plan` must outlive this object.
  BoundSample(const ExecutionPlan<S>& plan, const Frame<S>& frame)
      : sample_({}, 1, plan.graph->input_size()), frame_(frame) {
    const bool reads_in_place = plan.input_binding != InputBinding::None;
    frame_.samples = &sample_;
    frame_.rows = 1;
    frame_.inputs = {};
    if (!reads_in_place) frame_.inputs = {frame_.data(plan.input), plan.input.stride};
    frame_.outputs = {nullptr, 1, plan.graph->output_size(), 0};
    input_ = reads_in_place ? &frame_.inputs.data : &std::get<StridedView<S>>(sample_.storage).data;
    calls_ = plan.get_calls(reads_in_place ? Phase::Forward : Phase::LoadInputs, Phase::Outputs);
  }
  BoundSample(const BoundSample&) = delete;
  BoundSample& operator=(const BoundSample&) = delete;
  ~BoundSample() = default;

  FFWD_INLINE void run(const S* input, S* output) {
    *input_ = input;
    frame_.outputs.data = output;
    ExecutionPlan<S>::run(calls_, frame_);
  }

 private:
  SampleView<S> sample_;
  Frame<S> frame_;
  const S** input_;  // the pointer through which the first call reads the input
  std::span<const Call<S>> calls_;
};

}  // namespace ffwd::detail

// The implementation of Predictor. After construction, it neither allocates nor frees memory.
#pragma once

#include "ffwd/runtime/bound_sample.hpp"
#include "ffwd/runtime/checks.hpp"
#include "ffwd/runtime/shared_weights.hpp"
#include "ffwd/runtime/workspace.hpp"

namespace ffwd::detail {

template <class S>
struct JetWorkspace;

// It builds all its plans at once. They read its own copies of the activations, so update() need
// not plan again.
template <class S>
class PredictorEngine {
 public:
  // `max_batch` is the maximum micro-batch size, or 0 to select it from the graph.
  PredictorEngine(const Model<S>& model, const LowPrecisionGemm<S>* low_precision, Index max_batch);
  PredictorEngine(const PredictorEngine& other);
  PredictorEngine& operator=(const PredictorEngine&) = delete;
  ~PredictorEngine();

  Index input_size() const { return input_size_; }
  Index output_size() const { return output_size_; }

  // Whether dense layer l, or else any layer, runs in lower precision.
  bool is_low_precision(Index l) const {
    return prepacked_offsets_[layout().get_dense_layer(l).weights] >= 0;
  }
  bool is_low_precision() const { return prepacked_size_ > 0; }

  void update(const Model<S>& model);
  void predict(const SampleView<S>& inputs, const Block<S>& outputs);
  void predict_one(const S* input, S* output);  // Both are contiguous.

  // `columns` are those of the Jacobian, which is written.
  void compute_jacobian(const SampleView<S>& input, const Block<S>& output,
                        const RowGatherView<S>& columns);
  void compute_input_gradient(const SampleView<S>& input, const SampleView<S>& output_gradient,
                              const Block<S>& result);
  void compute_hessian(const SampleView<S>& input, const SampleView<S>& weights,
                       const StridedView<S>& result);
  void compute_hessian_product(const SampleView<S>& input, const SampleView<S>& weights,
                               const SampleView<S>& vector, const Block<S>& result);

  std::string describe_plan(Index sample_count) const;

 private:
  const ParameterLayout& layout() const { return *model_.graph->parameter_layout(); }
  Index select_prepacked_layers();
  void make_plans();
  void make_frames();
  void copy_weights(const Model<S>& model);
  const ExecutionPlan<S>& get_plan(Index sample_count, bool is_sparse) const;
  const ExecutionPlan<S>& get_hessian_plan(bool is_product) const;

  Model<S> model_;  // without its parameters
  List<Activation<S>> activations_;
  Index input_size_;
  Index output_size_;
  Index max_rows_;
  const LowPrecisionGemm<S>* low_precision_;
  List<Index> prepacked_offsets_;
  Index prepacked_size_;
  SharedWeights<S> weights_;  // the parameters, and then the prepacked weights

  List<PlanPointer<S>> dense_plans_;  // by increasing rows
  PlanPointer<S> sparse_plan_;
  PlanPointer<S> vjp_plan_;
  PlanPointer<S> hessian_plan_;
  PlanPointer<S> hessian_product_plan_;
  Workspace<S> workspace_;
  std::optional<Frame<S>> frame_;
  std::optional<BoundSample<S>> single_sample_;
  std::unique_ptr<JetWorkspace<S>> jet_workspace_;
};

}  // namespace ffwd::detail

#if !defined(FFWD_COMPILED)
#include "ffwd/runtime/predictor_engine_impl.hpp"
#endif

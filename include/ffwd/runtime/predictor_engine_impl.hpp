#pragma once

#include "ffwd/data/overlap.hpp"
#include "ffwd/runtime/hessian_impl.hpp"
#include "ffwd/runtime/plans.hpp"
#include "ffwd/runtime/predictor_engine.hpp"
#include "ffwd/runtime/run_plan.hpp"

namespace ffwd::detail {

template <class S>
FFWD_COLD PredictorEngine<S>::PredictorEngine(const Model<S>& model,
                                              const LowPrecisionGemm<S>* low_precision,
                                              Index max_batch)
    : model_(Model<S>::copy_structure(model)),
      activations_(model.get_activations()),
      input_size_(model.inputs()),
      output_size_(model.outputs()),
      max_rows_(min_index(get_prediction_rows(*model.graph),
                          max_batch == 0 ? max_parameter_count : max_batch)),
      low_precision_(low_precision),
      prepacked_size_(select_prepacked_layers()),
      weights_(layout().padded_size + prepacked_size_) {
  copy_weights(model);
  make_plans();
}

template <class S>
FFWD_COLD PredictorEngine<S>::PredictorEngine(const PredictorEngine& other)
    : model_(other.model_),
      activations_(other.activations_),
      input_size_(other.input_size_),
      output_size_(other.output_size_),
      max_rows_(other.max_rows_),
      low_precision_(other.low_precision_),
      prepacked_offsets_(other.prepacked_offsets_),
      prepacked_size_(other.prepacked_size_),
      weights_(other.weights_) {
  make_plans();
}

template <class S>
FFWD_COLD PredictorEngine<S>::~PredictorEngine() = default;

// Returns the size of the prepacked weights.
template <class S>
FFWD_COLD Index PredictorEngine<S>::select_prepacked_layers() {
  prepacked_offsets_.assign(layout().tensors.size(), -1);
  Index size = 0;
  for (const ParameterLayout::DenseLayer& layer : layout().dense_layers) {
    const ParameterInfo& weights = layout().tensors[layer.weights];
    if (low_precision_ == nullptr ||
        !low_precision_->is_profitable(max_rows_, weights.cols, weights.rows, true))
      continue;
    prepacked_offsets_[layer.weights] = size;
    size += round_up(low_precision_->get_prepacked_size(weights.cols, weights.rows),
                     cache_line_elements<S>);
  }
  return size;
}

template <class S>
FFWD_COLD void PredictorEngine<S>::make_plans() {
  const auto reserve_workspace = [&](PlanPointer<S> plan) {
    workspace_.reserve(*plan);
    return plan;
  };
  PlanOptions<S> options{.low_precision = low_precision_,
                         .prepacked_offsets = prepacked_offsets_,
                         .mutable_activations = activations_.data()};
  for (options.rows = 1;; options.rows = get_planned_rows(options.rows + 1, max_rows_)) {
    dense_plans_.push_back(reserve_workspace(make_inference_plan(model_, options)));
    if (options.rows == max_rows_) break;
  }
  options.input_layout = InputLayout::Sparse;
  // With max_rows_ == 1, a sparse sample is converted to dense.
  if (model_.graph->has_input_gemm() && max_rows_ > 1)
    sparse_plan_ = reserve_workspace(make_inference_plan(model_, options));
  vjp_plan_ =
      reserve_workspace(make_vjp_plan<S>(model_, {.mode = PlanMode::Derivatives,
                                                  .has_input_gradient = true,
                                                  .mutable_activations = activations_.data()}));
  make_frames();

  if (max_rows_ == 1 || !model_.graph->has_jet_rules()) return;
  hessian_plan_ =
      make_hessian_plan(model_, get_hessian_rows(*model_.graph, max_rows_), activations_.data());
  hessian_product_plan_ = make_hessian_plan(model_, 1, activations_.data());
  jet_workspace_ = std::make_unique<JetWorkspace<S>>();
  jet_workspace_->values.reserve(*hessian_plan_);
  jet_workspace_->values.reserve(*hessian_product_plan_);
  jet_workspace_->derivatives.reserve(activations_);
}

template <class S>
FFWD_NOINLINE void PredictorEngine<S>::make_frames() {
  frame_.emplace(workspace_.make_frame(weights_.data(), model_));
  frame_->prepacked_weights = weights_.data() + layout().padded_size;
  single_sample_.emplace(*dense_plans_[0], *frame_);
}

template <class S>
void PredictorEngine<S>::copy_weights(const Model<S>& model) {
  const FpTrapGuard<S> fp_trap_guard;
  S* const values = weights_.detach();
  std::copy_n(model.parameters.data(), layout().padded_size, values);
  for (Index i = 0; i < prepacked_offsets_.count(); ++i) {
    if (prepacked_offsets_[i] >= 0)
      low_precision_->prepack(model.parameters[i],
                              values + layout().padded_size + prepacked_offsets_[i]);
  }
}

template <class S>
void PredictorEngine<S>::update(const Model<S>& model) {
  if (!model.parameters.has_layout(model_.graph->parameter_layout()))
    throw_error({"the network has a different architecture from the predictor (",
                 model.layout().trained_count, " parameters; expected ", layout().trained_count,
                 "); make a new Predictor"});
  if (model.get_scaling_key() != model_.get_scaling_key())
    throw_error({"only one of the network and the predictor has scaling; make a new Predictor"});
  for (const LayerInfo<S>& layer : model.layers()) {
    const Activation<S>* const activation = find_activation(layer);
    const Activation<S>& current = activations_[layer.index];
    if (activation != nullptr && current.would_free_on_assignment(*activation))
      throw_error({"replacing the activation ", current.name(),
                   " would free its memory; update from a copy of the same network, or make a new "
                   "Predictor"});
    if (activation != nullptr && layer.index + 1 < activations_.count() &&
        current.is_elementwise() && !activation->is_elementwise())
      throw_error({"layer ", layer.index, " has ", activation->name(), " in place of ",
                   current.name(), "; make a new Predictor"});
  }
  copy_weights(model);
  for (const LayerInfo<S>& layer : model.layers()) {
    if (const Activation<S>* const activation = find_activation(layer))
      activations_[layer.index] = *activation;
  }
  static_cast<ModelScaling<S>&>(model_) = model;
  make_frames();
  if (jet_workspace_) jet_workspace_->derivatives.clear();
}

template <class S>
const ExecutionPlan<S>& PredictorEngine<S>::get_plan(Index sample_count, bool is_sparse) const {
  if (is_sparse && sparse_plan_) return *sparse_plan_;
  Index index = 0;
  while (dense_plans_[index]->rows < min_index(sample_count, max_rows_)) ++index;
  return *dense_plans_[index];
}

template <class S>
void PredictorEngine<S>::predict_one(const S* input, S* output) {
  const FlushDenormalsGuard<S> denormals_guard;
  single_sample_->run(input, output);
}

// A block's inputs are all read before any of its outputs is written.
template <class S>
void PredictorEngine<S>::predict(const SampleView<S>& inputs, const Block<S>& outputs) {
  if (inputs.is_dense() && inputs.rows > max_rows_ &&
      AddressRange(inputs.dense().matrix, inputs.rows, inputs.cols)
          .overlaps({StridedView<S>(outputs), outputs.rows, outputs.cols})) {
    for (Index processed_count = max_rows_; processed_count < inputs.rows;
         processed_count += max_rows_) {
      if (overwrites_unread_input(outputs, inputs.dense(), processed_count))
        throw_error(
            {"the outputs overlap the inputs of later samples; pass a separate output buffer"});
    }
  }
  const FlushDenormalsGuard<S> denormals_guard;
  const ExecutionPlan<S>& plan = get_plan(inputs.rows, inputs.is_sparse());
  for (Index first = 0; first < inputs.rows; first += max_rows_) {
    const Index count = min_index(max_rows_, inputs.rows - first);
    prefetch_samples(
        plan, *frame_,
        inputs.slice_rows(first + count, min_index(max_rows_, inputs.rows - first - count)));
    run_inference(plan, *frame_, inputs.slice_rows(first, count), outputs.slice_rows(first, count));
  }
}

template <class S>
void PredictorEngine<S>::compute_jacobian(const SampleView<S>& input, const Block<S>& output,
                                          const RowGatherView<S>& columns) {
  if (has_common_element(columns, output))
    throw_error({"the outputs and the Jacobian share memory"});
  const FlushDenormalsGuard<S> denormals_guard;
  run_inference(*vjp_plan_, *frame_, input, output);
  run_jacobian(*vjp_plan_, *frame_, columns.matrix.transposed());
}

template <class S>
void PredictorEngine<S>::compute_input_gradient(const SampleView<S>& input,
                                                const SampleView<S>& output_gradient,
                                                const Block<S>& result) {
  const FlushDenormalsGuard<S> denormals_guard;
  vjp_plan_->bind_inputs(*frame_, input);
  vjp_plan_->run(Phase::Forward, *frame_);
  output_gradient.for_each(
      0, [seed = frame_->data(vjp_plan_->grad_output[0])](Index i, S value) { seed[i] = value; });
  Elementwise<S>::copy(model_.isa, run_vjp(*vjp_plan_, *frame_), result);
}

template <class S>
const ExecutionPlan<S>& PredictorEngine<S>::get_hessian_plan(bool is_product) const {
  if (!model_.graph->has_jet_rules())
    make_hessian_plan(model_, 1);  // It throws, and names the layer.
  if (!hessian_plan_)
    throw_error(
        {"max_batch is 1, which reserves no memory for Hessians; expected 0, or at least 2"});
  return is_product ? *hessian_product_plan_ : *hessian_plan_;
}

template <class S>
void PredictorEngine<S>::compute_hessian(const SampleView<S>& input, const SampleView<S>& weights,
                                         const StridedView<S>& result) {
  const ExecutionPlan<S>& plan = get_hessian_plan(false);
  HessianEvaluator<S>(plan, *jet_workspace_, weights_.data(), model_, input, weights).write(result);
}

template <class S>
void PredictorEngine<S>::compute_hessian_product(const SampleView<S>& input,
                                                 const SampleView<S>& weights,
                                                 const SampleView<S>& vector,
                                                 const Block<S>& result) {
  const ExecutionPlan<S>& plan = get_hessian_plan(true);
  HessianEvaluator<S>(plan, *jet_workspace_, weights_.data(), model_, input, weights)
      .multiply(vector, result);
}

template <class S>
std::string PredictorEngine<S>::describe_plan(Index sample_count) const {
  return get_plan(sample_count, false).describe();
}

}  // namespace ffwd::detail

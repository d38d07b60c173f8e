// What a const Network computes. Many threads may call these at once.
//
// They take no Eigen object, since Eigen's allocator depends on each source file's flags, and they
// may have been compiled in another file than their caller.
#pragma once

#include <optional>

#include "ffwd/runtime/checks.hpp"

namespace ffwd::detail {

// Sums over the samples.
struct Evaluation {
  double loss = 0;
  double correct_count = 0;
};

template <class S>
struct ModelCalls {
  static void predict(const Model<S>& model, const SampleView<S>& inputs, const Block<S>& outputs,
                      Index threads);

  // Calls visit(outputs, targets) for each sample, in memory that does not grow with the data.
  static void for_each_prediction(
      const Model<S>& model, const Batch<S>& data, Index threads,
      const FunctionRef<void(const StridedView<S>&, const StridedView<S>&)>& visit);

  // Takes data of the right shape, with targets in range. Returns nothing if an input or the loss
  // is not finite.
  static std::optional<Evaluation> evaluate(const Model<S>& model, const Batch<S>& data,
                                            const Cost<S>& cost, bool counts_classes,
                                            ThreadContext& threads);

  static double compute_mean_loss(const Model<S>& model, const Batch<S>& data, const Cost<S>& cost);

  // Writes one sample's outputs x inputs, column after column.
  static void compute_jacobian(const Model<S>& model, const SampleView<S>& input, S* result);

  // The targets stand for the gradients of the outputs.
  static void compute_input_gradient(const Model<S>& model, const Batch<S>& data,
                                     const Block<S>& result);

  // These return the batch's loss. They write its gradient with respect to the parameters, and with
  // respect to the inputs, in the user's units, unless `grad_inputs` has no data.
  static double compute_gradient(const Model<S>& model, const Batch<S>& data, const Cost<S>& cost,
                                 const ParameterStore<S>& gradient, const Block<S>& grad_inputs);
  static double compute_callback_gradient(const Model<S>& model, const SampleView<S>& inputs,
                                          const BatchCost<S>& cost,
                                          const ParameterStore<S>& gradient,
                                          const Block<S>& grad_inputs);

  // The same for one sample, without the gradient of the inputs.
  static S backprop(const Model<S>& model, const Batch<S>& sample, const Cost<S>& cost,
                    const ParameterStore<S>& gradient);

  // A VJP plan that copies dense inputs, from the model's cache.
  static const ExecutionPlan<S>& get_tape_plan(const Model<S>& model,
                                               const PlanOptions<S>& options);

  static std::string describe_inference(const Model<S>& model, Index sample_count);
};

}  // namespace ffwd::detail

#if !defined(FFWD_COMPILED)
#include "ffwd/runtime/model_calls_impl.hpp"
#endif

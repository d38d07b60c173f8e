// Checks of training options, alone and against the network and the data.
#pragma once

#include <span>
#include <string_view>

#include "ffwd/data/classes.hpp"
#include "ffwd/runtime/checks.hpp"
#include "ffwd/training/train_options.hpp"

namespace ffwd::detail {

FFWD_NOINLINE inline void check_factors(std::span<const double> factors, Index expected_count,
                                        std::string_view name, std::string_view counted_noun) {
  if (factors.empty()) return;
  if (std::ssize(factors) != expected_count)
    throw_error({name, " has ", factors.size(), " values but there are ", expected_count, " ",
                 counted_noun});
  for (const double& factor : factors) {
    if (!is_finite(factor) || factor < 0)
      throw_error({name, "[", &factor - factors.data(), "] is ", factor, " but must be 0 or more"});
  }
}

// Jets differentiate the function that inference computes, in which these layers act differently.
template <class S>
FFWD_COLD void check_no_training_layers(const Graph<S>& graph, std::string_view feature) {
  for (const LayerInfo<S>& layer : graph.layers()) {
    if (const auto traits = layer.op().get_traits();
        traits.is_random || traits.uses_batch_statistics)
      throw_error({"layer ", layer.index, " is a ", traits.is_random ? "Dropout" : "BatchNorm",
                   " layer, which cannot be trained with ", feature, "; remove it"});
  }
}

template <class S>
FFWD_COLD void check_options(const Model<S>& model, const TrainOptions<S>& options) {
  check_count(0, options.epochs, "epochs");
  check_count(1, options.batch_size, "batch_size");
  check_cost(get_loss_site(*model.graph, options.cost));
  if (options.precision.name() == "int8")
    throw_error({"Precision::Int8 is for a Predictor; training takes Full, Bfloat16 or Int16"});
  check_not_negative(options.l1, "l1");
  check_not_negative(options.l2, "l2");
  check_fraction(options.dropout, "dropout");
  check_not_negative(options.clip_norm, "clip_norm");
  check_fraction(options.average, "average");
  check_factors(options.layer_rates, model.depth(), "layer_rates", "layers");
  check_factors(options.class_weights, max_index(2, model.outputs()), "class_weights", "classes");
  if (!options.cost.has_plain_targets() &&
      (!options.class_weights.empty() || options.early_stopping.monitor == Monitor::Accuracy))
    throw_error({"class_weights and Monitor::Accuracy need classes, which the ",
                 options.cost.name(), " cost's targets are not"});
  check_not_negative(options.early_stopping.min_gain, "early_stopping's min_gain");
  if (check_count(0, options.early_stopping.patience, "early_stopping's patience") > 0 &&
      !options.validation) {
    throw_error({"early_stopping.patience is ", Index{options.early_stopping.patience},
                 ", which needs held-out data in .validation; see split()"});
  }
  check_jacobian_weight(options.jacobian_weight,
                        options.target_jacobians || options.validation_jacobians);
  if (options.validation_jacobians && !options.validation)
    throw_error({"validation_jacobians are set, but there is no validation data"});
  if (options.target_jacobians && options.transform)
    throw_error({"a transform cannot change target_jacobians; leave one of them unset"});
  if (options.target_jacobians) check_no_training_layers(*model.graph, "target_jacobians");
  if (options.target_jacobians && options.dropout > 0)
    throw_error({"TrainOptions::dropout is ", double{options.dropout},
                 "; it must be 0 when training with target_jacobians"});
}

template <class S>
void check_no_epoch_options(const TrainOptions<S>& options) {
  if (const char* const name = options.early_stopping.patience > 0 ? "early_stopping"
                               : options.validation                ? "validation"
                               : options.on_epoch                  ? "on_epoch"
                                                                   : nullptr)
    throw_error({name, " is set, but step() has no epochs; call train(), or leave it unset"});
}

// The name of an option that is set, and is about the samples' targets.
template <class S>
const char* find_target_option(const TrainOptions<S>& options) {
  return !options.sample_weights.empty()  ? "sample_weights"
         : !options.class_weights.empty() ? "class_weights"
         : options.transform              ? "transform"
         : options.target_jacobians       ? "target_jacobians"
         : !options.cost.is_default()     ? "cost"
                                          : nullptr;
}

template <class S>
void check_no_target_options(const TrainOptions<S>& options) {
  if (const char* const name = find_target_option(options))
    throw_error(
        {name,
         " is set, but a step on your own cost or gradient cannot use it; apply it there, and "
         "leave it unset"});
}

template <class S>
void check_condition_options(const TrainOptions<S>& options, bool has_data) {
  if (options.dropout > 0)
    throw_error({"TrainOptions::dropout is ", double{options.dropout},
                 "; it must be 0 when training with conditions"});
  const char* const name = has_data ? nullptr : find_target_option(options);
  if (name != nullptr && !(options.validation && name == std::string_view("cost")))
    throw_error({name, " is set, but there are only conditions, and no data for it to apply to"});
}

template <class S>
void check_no_forward_options(const TrainOptions<S>& options) {
  check_no_target_options(options);
  if (options.precision != Precision::Full)
    throw_error({"precision is ", options.precision.name(),
                 ", but apply() runs no forward pass; expected Full"});
  if (options.dropout > 0)
    throw_error(
        {"dropout is ", double{options.dropout}, ", but apply() runs no forward pass; expected 0"});
  if (options.average > 0)
    throw_error(
        {"average is set, but apply() would be given the gradient at the average; keep a copy of "
         "the network, and blend() it"});
}

template <class S>
FFWD_NOINLINE void check_not_one_hot(const SampleView<S>& targets) {
  const FpTrapGuard<S> fp_trap_guard;  // The targets may not have been checked yet.
  if (find_invalid_label(targets, true)) return;
  throw_error(
      {"the targets are one-hot but the output is linear; for classes use .output = Softmax{}, "
       "or set .cost = Quadratic{} to regress on them"});
}

// Checks all but the inputs' values. A few targets may be one-hot by chance, so
// `check_one_hot` is set only for larger batches.
template <class S>
void check_data(const Model<S>& model, const Batch<S>& data, const Cost<S>& cost,
                bool needs_classes, bool check_one_hot, bool checks_targets = true) {
  check_shapes(model, data, cost);
  if (!std::in_range<std::uint32_t>(data.size()))
    throw_error({"the data has ", data.size(), " samples but the limit is ", UINT32_MAX});
  if (!model.graph->index_inputs().empty()) check_index_inputs(*model.graph, data.inputs);
  if (checks_targets) check_targets(model, data.targets, cost);
  if (needs_classes) check_classes(data.targets);
  if (check_one_hot && cost.is_default() && model.outputs() > 1 &&
      model.output().template is<Identity>())
    check_not_one_hot(data.targets);
}

}  // namespace ffwd::detail

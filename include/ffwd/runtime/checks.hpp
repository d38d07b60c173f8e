// Checks of data and weights. Each is a fast scan, followed by a slow search only to report the
// error.
#pragma once

#include <cmath>
#include <string_view>

#include "ffwd/core/floating_point_mode.hpp"
#include "ffwd/losses/cost.hpp"
#include "ffwd/losses/output_source.hpp"
#include "ffwd/runtime/model.hpp"

namespace ffwd::detail {

// `what` names the data: "inputs", "targets", and so on.
[[noreturn]] FFWD_COLD inline void throw_shape_mismatch(Index actual, Index expected,
                                                        std::string_view what,
                                                        std::string_view advice) {
  throw_error({what, " have ", actual, " rows; expected ", expected, advice});
}

inline constexpr std::string_view transpose_advice = "; samples are columns, so pass the transpose";

template <class S>
FFWD_INLINE void check_features(const SampleView<S>& data, Index expected, std::string_view what) {
  if (data.cols != expected)
    throw_shape_mismatch(data.cols, expected, what, data.rows == expected ? transpose_advice : "");
}

// Whether each sample is one integer in [0, class_count).
template <class S>
bool may_be_labels(const SampleView<S>& targets, Index class_count) {
  if (targets.cols != 1 || !targets.is_dense()) return false;
  for (Index row = 0; row < targets.rows; ++row) {
    const S y = *targets.dense().row(row);
    if (!is_finite(y) || y < 0 || y >= static_cast<S>(class_count) || y != std::floor(y))
      return false;
  }
  return true;
}

template <class S>
FFWD_NOINLINE void check_labels(const SampleView<S>& targets) {
  const Index class_count = max_index(2, targets.cols);
  for (Index row = 0; targets.is_labels() && row < targets.rows; ++row) {
    if (const Index label = targets.label(row); label < 0 || label >= class_count)
      throw_error({"sample ", row, " has label ", label, " but labels of ", class_count,
                   " classes run from 0 to ", class_count - 1,
                   targets.cols == 1 ? "; to predict a number, give floating-point targets" : ""});
  }
}

template <class S>
[[noreturn]] FFWD_COLD void throw_shape_error(const Model<S>& model, const SampleView<S>& inputs,
                                              const SampleView<S>& targets, std::string_view what) {
  check_features(inputs, model.inputs(), "inputs");
  if (targets.cols != model.outputs()) {
    throw_shape_mismatch(targets.cols, model.outputs(), what,
                         targets.rows == model.outputs() && targets.cols == inputs.rows
                             ? transpose_advice
                         : what == "targets" && may_be_labels(targets, model.outputs())
                             ? "; pass labels as a range of integers, or use one_hot()"
                             : "; each output needs a row of its own");
  }
  if (inputs.rows != targets.rows)
    throw_error({"inputs have ", inputs.rows, " samples but ", what, " have ", targets.rows});
  throw_error({"the data has no samples"});
}

// `targets` may be anything else that has a value for each output.
template <class S>
FFWD_INLINE void check_shapes(const Model<S>& model, const SampleView<S>& inputs,
                              const SampleView<S>& targets, std::string_view what = "targets") {
  if (inputs.cols != model.inputs() || targets.cols != model.outputs() ||
      inputs.rows != targets.rows || inputs.rows == 0)
    throw_shape_error(model, inputs, targets, what);
  if (targets.is_labels()) check_labels(targets);
}

template <class S>
FFWD_NOINLINE void check_vector_cost_shapes(const Model<S>& model, const Batch<S>& data,
                                            const Cost<S>& cost) {
  check_shapes<S>(model, data.inputs, {{}, data.targets.rows, model.outputs()});
  check_labels(data.targets);
  if (const Index expected = cost.get_target_size(model.outputs(), data.targets.cols);
      expected != data.targets.cols)
    throw_error({"targets have ", data.targets.cols, " rows but the ", cost.name(), " cost takes ",
                 expected, " for ", model.outputs(), " outputs"});
}

// A concatenation counts as a linear output, so the default cost would be Quadratic on any
// probabilities in it.
template <class S>
FFWD_NOINLINE void check_no_softmax_part(const Graph<S>& graph) {
  const Index value = find_output_source(graph, 0, graph.output_size()).value;
  if (value == 0 || !graph.nodes()[value - 1].op->get_traits().is_concatenation) return;
  for (Index i = 0; i < graph.output_size(); ++i) {
    if (const Activation<S>& activation = *find_output_source(graph, i, 1).activation;
        !activation.is_elementwise())
      throw_error({"output ", i, " comes from a ", activation.name(),
                   " among other outputs, so there is no default cost; set the cost to a PerHead"});
  }
}

template <class S>
void check_shapes(const Model<S>& model, const Batch<S>& data, const Cost<S>& cost) {
  if (cost.is_vector_cost()) return check_vector_cost_shapes(model, data, cost);
  check_shapes(model, data.inputs, data.targets);
  if (!model.graph->is_chain() && cost.is_default()) check_no_softmax_part(*model.graph);
}

template <class S>
struct InvalidElement {
  Index row, col;
  S value;
};

// The first value that is not finite or is outside `range`, with a `col` of -1 if there is none.
template <class S>
FFWD_COLD InvalidElement<S> find_invalid_element(const SampleView<S>& data, Range range = {},
                                                 bool allows_nan = false) {
  const auto is_invalid = [&](S x) {
    return is_finite(x) ? x < clamp_to_finite<S>(range.low) || x > clamp_to_finite<S>(range.high)
                        : !allows_nan || !is_nan(x);
  };
  InvalidElement<S> found{0, -1, 0};
  for (Index row = 0; row < data.rows && found.col < 0; ++row) {
    data.for_each(row, [&](Index col, S x) {
      if (found.col < 0 && is_invalid(x)) found = {row, col, x};
    });
    if (found.col < 0 && !data.is_dense() && is_invalid(0) &&
        data.get_sparse_row(row).count < data.cols)
      found = {row, 0, 0};
  }
  return found;
}

template <class S>
FFWD_NOINLINE void check_finite(Isa isa, const SampleView<S>& data, std::string_view what) {
  if (is_within(isa, data)) return;
  const InvalidElement<S> invalid = find_invalid_element(data);
  throw_error({what, " hold ", invalid.value, " at sample ", invalid.row,
               what == "inputs"    ? ", feature "
               : what == "targets" ? ", output "
                                   : ", row ",
               invalid.col, " but must be finite"});
}

template <class S>
[[noreturn]] FFWD_COLD void throw_non_finite_tensor(const Model<S>& model,
                                                    const ParameterInfo& tensor) {
  const Op<S>& op = model.layers()[tensor.layer].op();
  const InvalidElement<S> invalid = find_invalid_element<S>(model.parameters[tensor]);
  if (!op.get_traits().is_dense)
    throw_error({"the tensor '", tensor.name, "' of a ", op.name(), " layer holds ", invalid.value,
                 " but must be finite"});
  if (!tensor.is_matrix)
    throw_error({"biases(", tensor.dense_index, ") hold ", invalid.value, " at ", invalid.col,
                 " but must be finite"});
  throw_error({"weights(", tensor.dense_index, ") hold ", invalid.value, " at (", invalid.col, ", ",
               invalid.row, ") but must be finite"});
}

template <class S>
FFWD_NOINLINE void check_finite_weights(const Model<S>& model) {
  for (const ParameterInfo& tensor : model.parameters.tensors()) {
    if (!is_within(model.isa, model.parameters[tensor])) throw_non_finite_tensor(model, tensor);
  }
}

// The same, but for embedding tables, of which a step reads only a few rows.
template <class S>
FFWD_NOINLINE void check_finite_dense_weights(const Model<S>& model) {
  for (const ParameterInfo& tensor : model.parameters.tensors()) {
    if (!tensor.is_table && !is_within(model.isa, model.parameters[tensor]))
      throw_non_finite_tensor(model, tensor);
  }
}

// An embedding checks its indices when it runs. This finds an invalid one before the first step.
template <class S>
FFWD_NOINLINE void check_index_inputs(const Graph<S>& graph, const SampleView<S>& inputs) {
  for (Index row = 0; row < inputs.rows; ++row) {
    for (const auto [column, row_count] : graph.index_inputs()) {
      S value = inputs.is_dense() ? *inputs.dense().matrix.at(inputs.index(row), column) : 0;
      if (!inputs.is_dense())
        inputs.for_each(row, [&](Index col, S x) { value += col == column ? x : 0; });
      if (!is_valid_index(value, row_count))
        throw_invalid_index(inputs.get_sample_number(row), value, row_count);
    }
  }
}

// `size` is that of a whole training batch, over all ranks.
template <class S>
void check_batch_size(const Graph<S>& graph, Index size) {
  if (size == 1 && graph.uses_batch_statistics())
    throw_error({"the batch has 1 sample, but BatchNorm needs at least 2 for a variance"});
}

// Names the input or the weight that has made a result non-finite, or else throws `message`.
template <class S>
[[noreturn]] FFWD_COLD void throw_non_finite(const Model<S>& model, const SampleView<S>& inputs,
                                             std::string_view message) {
  check_finite(model.isa, inputs, "inputs");
  check_finite_weights(model);
  throw_error({message});
}

template <class S>
FFWD_COLD void check_distributions(const SampleView<S>& targets, double tolerance) {
  for (Index row = 0; row < targets.rows; ++row) {
    double sum = 0;
    targets.for_each(row, [&](Index /*col*/, S y) { sum += static_cast<double>(y); });
    if (std::abs(sum - 1) > tolerance)
      throw_error(
          {"the targets of sample ", row, " sum to ", static_cast<float>(sum),
           " but softmax outputs sum to 1; use one_hot(), or Sigmoid for independent labels"});
  }
}

// Throws for a target that `activation` could never produce.
template <class S>
FFWD_NOINLINE void check_targets(Isa isa, const Activation<S>& activation,
                                 const SampleView<S>& targets) {
  const Range range = activation.range();
  if (targets.is_labels() && range.low <= 0 && range.high >= 1) return;
  if (!is_within(isa, targets, range)) {
    check_finite(isa, targets, "targets");
    const InvalidElement<S> invalid = find_invalid_element(targets, range);
    const bool is_below = invalid.value < range.low;
    throw_error({"targets hold ", invalid.value, " at sample ", invalid.row, ", output ",
                 invalid.col, " but a ", activation.name(), " output is never ",
                 is_below ? "below " : "above ", is_below ? range.low : range.high,
                 "; for unbounded targets use .output = Identity{}"});
  }
  if (activation.is_elementwise()) return;
  const FpTrapGuard<S> fp_trap_guard;
  constexpr double tolerance = 1e-3;
  if (!targets.is_dense() || targets.dense().matrix.col_stride != 1 ||
      !activation.vector_rules().accepts_targets(isa, targets.dense(), static_cast<S>(tolerance)))
    check_distributions(targets, tolerance);
}

template <class S>
void check_cost_targets(Isa isa, const Activation<S>& activation, const SampleView<S>& targets,
                        const Cost<S>& cost) {
  if (cost.has_plain_targets()) return check_targets(isa, activation, targets);
  if (!cost.is_masked()) return check_finite(isa, targets, "targets");
  const InvalidElement<S> invalid =
      find_invalid_element(targets, cost.is_vector_cost() ? Range() : activation.range(), true);
  if (invalid.col >= 0)
    throw_error({"targets hold ", invalid.value, " at sample ", invalid.row, ", output ",
                 invalid.col,
                 ", which is outside the output activation's range; a missing target is a NaN"});
}

// A model from a file may end in a Clip, an Identity layer and the target scaling. A
// target outside the clipped range would have no gradient.
template <class S>
FFWD_NOINLINE void check_clipped_targets(const Model<S>& model, const SampleView<S>& targets) {
  const LayerInfo<S>& last = model.layers().back();
  if (last.op().get_activation() == nullptr || !model.output().template is<Identity>() ||
      last.inputs[0] == 0)
    return;
  const Activation<S>* const clip = model.layers()[last.inputs[0] - 1].ops.back()->get_activation();
  if (clip == nullptr || clip->name() != "clip" || targets.cols != model.outputs()) return;
  for (Index row = 0; row < targets.rows; ++row) {
    targets.for_each(row, [&](Index i, S y) {
      const auto mean = static_cast<double>(model.target_map.mean()[i]);
      const auto deviation = static_cast<double>(model.target_map.deviation()[i]);
      const double scaled = (static_cast<double>(y) - mean) / deviation;
      const double tolerance = 1e-4 + 1e-6 * std::abs(mean / deviation);
      if (scaled < clip->range().low - tolerance || scaled > clip->range().high + tolerance)
        throw_error({"targets hold ", y, " at sample ", row, ", output ", i,
                     " but the network clips that output to [",
                     mean + deviation * clip->range().low, ", ",
                     mean + deviation * clip->range().high, "], so it has no gradient there"});
    });
  }
}

template <class S>
FFWD_NOINLINE void check_targets(const Model<S>& model, const SampleView<S>& targets,
                                 const Cost<S>& cost) {
  if (cost.multi_head() == nullptr)
    return check_cost_targets(model.isa, model.output(), targets, cost);
  cost.multi_head()->check_targets(model.isa, *model.graph, model, targets, &check_cost_targets<S>);
}

// A single output is compared with 0.5, which would be wrong for a logit.
template <class S>
bool can_classify(const Model<S>& model) {
  return model.outputs() > 1 || model.output().range().is_finite();
}

template <class S>
void check_can_classify(const Model<S>& model) {
  if (can_classify(model)) return;
  throw_error(
      {"a single ", model.output().name(),
       " output has no known threshold between its classes; if it is a logit, call set_activation(",
       model.depth() - 1,
       ", Sigmoid{}), or else compare feedforward() with a threshold of your own"});
}

}  // namespace ffwd::detail

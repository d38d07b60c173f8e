// Standardization that is stored in a network. Once it is set, every entry point accepts and
// returns inputs, targets and outputs in the user's units.
#pragma once

#include <cmath>
#include <limits>
#include <optional>

#include "ffwd/data/column_statistics.hpp"
#include "ffwd/losses/output_source.hpp"
#include "ffwd/network/network.hpp"

namespace ffwd {

namespace detail {

template <class S>
std::optional<Scaling<S>> get_scaling(const ColumnMap<S>& map) {
  if (!map) return std::nullopt;
  return Scaling<S>{ConstVectorView<S>(map.mean(), map.size()),
                    ConstVectorView<S>(map.deviation(), map.size())};
}

template <class S>
ColumnMap<S> make_checked_map(const Scaling<S>& scaling, Index size) {
  if (scaling.mean.size() != size || scaling.deviation.size() != size) {
    throw_error({"the scaling has ", scaling.mean.size(), " means and ", scaling.deviation.size(),
                 " deviations but needs ", size, " of each"});
  }
  for (Index i = 0; i < size; ++i) {
    const S deviation = scaling.deviation[i];
    if (!is_finite(scaling.mean[i]) || !is_finite(deviation) ||
        std::abs(deviation) < (std::numeric_limits<S>::min)()) {
      throw_error({"scaling ", i, " has mean ", scaling.mean[i], " and deviation ", deviation,
                   " but both must be finite, and the deviation not 0"});
    }
  }
  return ColumnMap<S>::make_standardizing(scaling.mean.data(), scaling.deviation.data(), size);
}

template <class S>
void check_scalable_output(const Model<S>& model) {
  if (!model.output().range().is_bounded()) return;
  throw_error({"cannot scale the targets of a ", model.output().name(),
               " output, which is bounded; fit the inputs alone, or use .output = Identity{}"});
}

// A network with several heads may have bounded outputs, such as probabilities, beside others.
template <class S>
Scaling<S> exclude_bounded_outputs(const Model<S>& model, Scaling<S> scaling) {
  for (Index i = 0;
       i < min_index(model.outputs(), min_index(scaling.mean.size(), scaling.deviation.size()));
       ++i) {
    if (!find_output_source(*model.graph, i, 1).activation->range().is_bounded()) continue;
    scaling.mean[i] = 0;
    scaling.deviation[i] = 1;
  }
  return scaling;
}

// Returns the scalings of the inputs and, if there are any, of the targets.
template <class S>
std::pair<Scaling<S>, std::optional<Scaling<S>>> compute_scalings(const Model<S>& model,
                                                                  const SampleView<S>& inputs,
                                                                  const SampleView<S>* targets,
                                                                  Collective<S>& ranks) {
  if (model.input_map || model.output_map)
    throw_error(
        {"the network has its scaling already; to fit another, call clear_scaling() first"});
  if (inputs.rows > 0) check_features(inputs, model.inputs(), "inputs");
  check_finite(model.isa, inputs, "inputs");
  const auto measure_non_index_inputs = [&] {
    Scaling<S> scaling = compute_input_scaling(inputs, model.inputs(), ranks);
    for (const IndexInput& input : model.graph->index_inputs()) {
      scaling.mean[input.column] = 0;
      scaling.deviation[input.column] = 1;
    }
    return scaling;
  };
  if (targets == nullptr) return {measure_non_index_inputs(), std::nullopt};
  check_scalable_output(model);
  if (inputs.rows + targets->rows > 0) check_shapes(model, inputs, *targets);
  check_finite(model.isa, *targets, "targets");
  return {measure_non_index_inputs(),
          exclude_bounded_outputs(model, compute_column_scaling(*targets, model.outputs(), ranks))};
}

}  // namespace detail

/// The mean and standard deviation with which `net` standardizes its inputs, if it does.
template <std::floating_point S>
std::optional<Scaling<S>> input_scaling(const Network<S>& net) {
  return detail::get_scaling(detail::Access::model(net).input_map);
}

/// The mean and standard deviation with which `net` standardizes its targets, if it does.
template <std::floating_point S>
std::optional<Scaling<S>> target_scaling(const Network<S>& net) {
  return detail::get_scaling(detail::Access::model(net).target_map);
}

/// Replaces both scalings. `std::nullopt` removes one.
template <std::floating_point S>
void set_scaling(Network<S>& net, const detail::NonDeduced<std::optional<Scaling<S>>>& inputs,
                 const detail::NonDeduced<std::optional<Scaling<S>>>& targets = std::nullopt) {
  const detail::FpTrapGuard<S> fp_trap_guard;
  using Map = detail::ColumnMap<S>;
  detail::Model<S>& model = detail::Access::model(net);
  if (targets) detail::check_scalable_output(model);
  Map input_map = inputs ? detail::make_checked_map(*inputs, model.inputs()) : Map();
  for (const detail::IndexInput& input : model.graph->index_inputs()) {
    if (inputs && (inputs->mean[input.column] != 0 || inputs->deviation[input.column] != 1))
      detail::throw_error({"input ", input.column,
                           " is an Embedding index, but its scaling has mean ",
                           inputs->mean[input.column], " and deviation ",
                           inputs->deviation[input.column], "; expected 0 and 1"});
  }
  Map target_map = targets ? detail::make_checked_map(*targets, model.outputs()) : Map();
  model.output_map =
      targets ? Map::make_restoring(target_map.mean(), target_map.deviation(), model.outputs())
              : Map();
  model.input_map = std::move(input_map);
  model.target_map = std::move(target_map);
}

/// Removes both scalings.
template <std::floating_point S>
void clear_scaling(Network<S>& net) {
  set_scaling(net, std::nullopt);
}

/// Standardizes only the inputs, as for a classifier. Call it before training, on the training set.
/// Throws Error if `net` already has a scaling.
template <std::floating_point S>
void fit_scaling(Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs) {
  detail::Collective<S> single_process;
  set_scaling(net, detail::compute_scalings<S>(detail::Access::model(net), inputs.view(), nullptr,
                                               single_process)
                       .first);
}

/// Standardizes the inputs and the targets. Throws Error if the output activation is bounded.
template <std::floating_point S>
void fit_scaling(Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                 const detail::NonDeduced<Targets<S>>& targets) {
  detail::Collective<S> single_process;
  const detail::Batch<S> data = detail::make_batch(inputs, targets, net.output_size());
  const auto [fitted_inputs, fitted_targets] = detail::compute_scalings(
      detail::Access::model(net), data.inputs, &data.targets, single_process);
  set_scaling(net, fitted_inputs, fitted_targets);
}

/// Standardizes the inputs and the targets of a Dataset.
template <std::floating_point S, std::floating_point T = S, class... DataKinds>
void fit_scaling(Network<S>& net, const Dataset<T, DataKinds...>& data) {
  fit_scaling(net, data.inputs, data.targets);
}

/// Standardizes the inputs and the targets for a `cost` whose targets are masked, or are not one
/// per output. If the cost has `output_scaling()`, that maps the targets' Scaling to the outputs'.
template <std::floating_point S, class C, class... DataKinds>
  requires std::convertible_to<C, Cost<S>>
void fit_scaling(Network<S>& net, const Dataset<S, DataKinds...>& data, const C& cost) {
  const detail::Model<S>& model = detail::Access::model(net);
  const Samples<S> inputs(data.inputs);
  const Targets<S> targets(data.targets);
  const detail::Batch<S> batch = detail::make_batch(inputs, targets, model.outputs());
  detail::Collective<S> single_process;
  const Scaling<S> fitted_inputs =
      detail::compute_scalings<S>(model, batch.inputs, nullptr, single_process).first;
  detail::check_shapes<S>(model, batch, cost);
  detail::check_targets<S>(model, batch.targets, cost);
  const Scaling<S> fitted_targets =
      detail::compute_column_scaling(batch.targets, batch.targets.cols, single_process);
  const detail::FpTrapGuard<S> fp_trap_guard;
  set_scaling(
      net, fitted_inputs,
      detail::exclude_bounded_outputs(model, detail::get_output_scaling(cost, fitted_targets)));
}

}  // namespace ffwd

// Hashes of data and weights, and a description of the options, by which two runs or two ranks are
// compared.
#pragma once

#include <string>
#include <vector>

#include "ffwd/io/safetensors/native.hpp"
#include "ffwd/training/training_loop.hpp"

namespace ffwd::detail {

template <class T>
std::uint64_t compute_fingerprint(const T* values, Index count, std::uint64_t hash) {
  return compute_checksum(
      {reinterpret_cast<const char*>(values), sizeof(T) * static_cast<std::size_t>(count)}, hash);
}

// Equal dense values give an equal result, whatever their strides.
template <class S>
std::uint64_t compute_fingerprint(const SampleView<S>& data, std::uint64_t hash = 0) {
  Buffer<S> copy;
  for (Index i = 0; i < data.rows; ++i) {
    if (data.is_labels()) {
      hash = mix(hash, static_cast<std::uint64_t>(data.label(i)));
    } else if (data.is_sparse()) {
      const SparseRow<S> x = data.csr().row(i);
      hash = compute_fingerprint(x.values, x.count,
                                 compute_fingerprint(x.columns, x.count, mix(hash, 0)));
    } else if (data.dense().matrix.col_stride == 1) {
      hash = compute_fingerprint(data.dense().row(i), data.cols, hash);
    } else {
      data.for_each(i, [values = copy.reserve(data.cols)](Index col, S x) { values[col] = x; });
      hash = compute_fingerprint(copy.data(), data.cols, hash);
    }
  }
  return hash;
}

template <class S>
std::uint64_t compute_fingerprint(const Batch<S>& data, const TargetJacobians<S>& jacobians) {
  return compute_fingerprint(jacobians.view(),
                             compute_fingerprint(data.targets, compute_fingerprint(data.inputs)));
}

template <class S>
std::uint64_t compute_fingerprint(const ParameterStore<S>& parameters) {
  std::uint64_t hash = 0;
  for (const ParameterInfo& tensor : parameters.tensors())
    hash = compute_fingerprint<S>(parameters[tensor], hash);
  return hash;
}

template <class S>
std::uint64_t compute_fingerprint(const ColumnMap<S>& map, std::uint64_t hash = 0) {
  if (!map) return mix(hash, 0);
  return compute_fingerprint<S>({{map.mean(), map.deviation() - map.mean()}, 2, map.size()}, hash);
}

// The settings that must be equal for a run to resume, except its data. The thread count affects no
// result.
template <class S>
Json get_settings_json(const TrainingLoop<S>& loop) {
  const TrainOptions<S>& options = loop.options;
  const Model<S>& model = loop.model();
  const auto describe_policy = [](const auto& value) {
    return Json{value.name(), value.parameters()};
  };
  Json activations;
  for (const Activation<S>& activation : model.get_activations())
    activations.push_back(describe_policy(activation));
  std::vector<Index> sizes{model.inputs()};
  for (const LayerInfo<S>& layer : model.layers()) sizes.push_back(layer.size);
  Json heads;
  if (const MultiHeadCost<S>* const cost = options.cost.multi_head()) {
    for (const CostHead<S>& head : cost->heads)
      heads.push_back(
          {head.output_count, describe_policy(head.cost), head.cost.is_masked(), head.weight});
  }
  std::string validation = "none";
  options.validation.visit(model.outputs(), [&](const Batch<S>& data) {
    validation = to_hex(compute_fingerprint(data, options.validation_jacobians));
  });
  return {
      {"scalar", sizeof(S) == 4 ? "float" : "double"},
      {"layer sizes", sizes},
      {"layers", model.graph->is_chain()
                     ? Json()
                     : Json(to_hex(compute_checksum(describe_layers(model).dump(), 0)))},
      {"activations", activations},
      {"scaling", {static_cast<bool>(model.input_map), static_cast<bool>(model.target_map)}},
      {"data", "any"},
      {"epochs", Index{options.epochs}},
      {"batch_size", Index{options.batch_size}},
      {"cost", describe_policy(options.cost)},
      {"heads", heads},
      {"mask", options.cost.is_masked() ? Json(true) : Json()},
      {"optimizer", describe_policy(options.optimizer)},
      {"decay_vectors", options.optimizer.impl().has_vector_rule ? Json(false) : Json()},
      {"rate", options.optimizer.initial_rate()},
      {"schedule", describe_policy(options.schedule)},
      {"l1", options.l1},
      {"l2", options.l2},
      {"dropout", double{options.dropout}},
      {"clip_norm", options.clip_norm},
      {"average", options.average > 0 ? Json(options.average) : Json()},
      {"precision", options.precision == Precision::Full ? Json() : Json(options.precision.name())},
      {"jacobian_weight", options.target_jacobians || options.validation_jacobians
                              ? Json(options.jacobian_weight)
                              : Json()},
      {"layer_rates", options.layer_rates},
      {"sample_weights",
       to_hex(compute_fingerprint<double>(
           {{options.sample_weights.data(), 0}, 1, std::ssize(options.sample_weights)}))},
      {"class_weights", options.class_weights},
      {"transform", static_cast<bool>(options.transform)},
      {"validation", validation},
      {"early_stopping",
       {Index{options.early_stopping.patience},
        options.early_stopping.monitor == Monitor::Cost ? "cost" : "accuracy",
        options.early_stopping.min_gain}},
      {"seed", std::uint64_t{options.seed}}};
}

// The settings in which ranks may differ.
inline constexpr const char* per_rank_settings[] = {"data", "sample_weights", "validation"};

}  // namespace ffwd::detail

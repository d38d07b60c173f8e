// Adds a table's preprocessing to a trained network as ordinary layers, so that the result, and
// every export of it, takes and returns the numbers of the file.
#pragma once

#include "ffwd/network/scaling.hpp"
#include "ffwd/ops/op_factory.hpp"

namespace ffwd::detail::table {

// The trained network sees (x − origin) / scale. Both are exact in float.
struct Normalization {
  double origin = 0;
  double scale = 1;

  bool is_identity() const { return origin == 0 && scale == 1; }
};

struct Preprocessing {
  List<Normalization> inputs;
  List<Index> flag_indices;  // per input: the input that is 1 if it is missing, or −1
  List<Normalization> targets;
  List<Index> logarithmic_targets{};  // The network predicts log(y / scale) for these.
};

// Collects layers and their tensors, and then builds a network.
class LayerList {
 public:
  using Factory = OpFactory<float>;

  // The index of the last layer's output. The network's input has the index 0.
  Index get_output() const { return specs_.count(); }

  Index add_layer(OpPointer<float> op, List<Index> inputs) {
    specs_.push_back({{std::move(op)}, std::move(inputs)});
    return get_output();
  }

  // Appends (x − mean) ⊙ weight + bias. An empty vector is all zeros.
  Index add_affine(const Vector<float>& mean, const Vector<float>& weight,
                   const Vector<float>& bias) {
    affine_layers_.push_back({specs_.count(), {mean, weight, bias}});
    return add_layer(Factory::make_affine(), {get_output()});
  }

  // Appends the layers of `model`, without its scaling. It must outlive this list.
  void add_model(const Model<float>& model) {
    model_ = &model;
    model_offset_ = specs_.count();
    for (LayerSpec<float>& spec : model.get_specs(0, model.layers().count())) {
      for (Index& input : spec.inputs) input += model_offset_;
      specs_.push_back(std::move(spec));
    }
  }

  Network<float> build_network(Index input_count) && {
    end_in_activation(specs_);
    Model<float> result(input_count, specs_);
    for (const auto& [layer, tensors] : affine_layers_) {
      for (Index i = 0; const Vector<float>& tensor : tensors)
        std::ranges::copy(tensor, result.get_tensor(result.layers()[layer], i++).data);
    }
    for (const LayerInfo<float>& layer : model_->layers()) {
      for (Index i = 0; i < model_->graph->get_first_node(layer).parameters.count(); ++i)
        Elementwise<float>::copy(
            result.isa, model_->get_tensor(layer, i),
            result.get_tensor(result.layers()[model_offset_ + layer.index], i));
    }
    return Access::network(std::move(result));
  }

 private:
  List<LayerSpec<float>> specs_;
  List<std::pair<Index, std::array<Vector<float>, 3>>> affine_layers_;
  const Model<float>* model_ = nullptr;
  Index model_offset_ = 0;
};

inline std::optional<Scaling<float>> to_scaling(const List<Normalization>& normalizations) {
  if (std::ranges::all_of(normalizations, &Normalization::is_identity)) return std::nullopt;
  Scaling<float> scaling{Vector<float>(normalizations.count()),
                         Vector<float>(normalizations.count())};
  for (Index i = 0; i < normalizations.count(); ++i) {
    scaling.mean[i] = static_cast<float>(normalizations[i].origin);
    scaling.deviation[i] = static_cast<float>(normalizations[i].scale);
  }
  return scaling;
}

// Multiplies each input by 1 − its missing flag. The origin of such an input is its imputed value,
// so that is what 0 means.
inline void add_missing_mask(LayerList& layers, List<Index> flag_indices) {
  Vector<float> weights(flag_indices.count());
  for (Index i = 0; i < flag_indices.count(); ++i) {
    weights[i] = flag_indices[i] < 0 ? 0 : -1;
    flag_indices[i] = max_index(flag_indices[i], 0);
  }
  layers.add_layer(LayerList::Factory::make_select(std::move(flag_indices)), {0});
  const Index mask = layers.add_affine({}, weights, Vector<float>::Ones(weights.size()));
  layers.add_layer(LayerList::Factory::make_product(), {0, mask});
}

inline void add_exponentials(LayerList& layers, const List<Index>& indices, Index output_count) {
  using Factory = LayerList::Factory;
  const Index all_outputs = layers.get_output();
  if (indices.count() < output_count)
    layers.add_layer(Factory::make_select(indices), {all_outputs});
  const Index exponentials =
      layers.add_layer(Factory::make_activation(Exponential{}), {layers.get_output()});
  if (indices.count() == output_count) return;
  List<Index> selection;
  for (Index i = 0; i < output_count; ++i) selection.push_back(i);
  for (Index k = 0; k < indices.count(); ++k) selection[indices[k]] = output_count + k;
  layers.add_layer(Factory::make_select(selection),
                   {layers.add_layer(Factory::make_concatenate(), {all_outputs, exponentials})});
}

// The scaling of `net` stays the result's scaling on a side that needs no preprocessing, and
// otherwise becomes a layer.
inline Network<float> add_preprocessing(const Network<float>& net,
                                        const Preprocessing& preprocessing) {
  std::optional<Scaling<float>> inputs = to_scaling(preprocessing.inputs);
  std::optional<Scaling<float>> targets = to_scaling(preprocessing.targets);
  const bool has_flags =
      std::ranges::any_of(preprocessing.flag_indices, [](Index i) { return i >= 0; });
  const bool has_logarithms = !preprocessing.logarithmic_targets.empty();
  LayerList layers;
  if (has_flags) add_missing_mask(layers, preprocessing.flag_indices);
  if (const auto scaling = input_scaling(net); scaling && (inputs || has_flags))
    layers.add_affine(scaling->mean, scaling->deviation.cwiseInverse(), {});
  else if (scaling)
    inputs = scaling;
  layers.add_model(Access::model(net));
  if (const auto scaling = target_scaling(net); scaling && (targets || has_logarithms))
    layers.add_affine({}, scaling->deviation, scaling->mean);
  else if (scaling)
    targets = scaling;
  if (has_logarithms)
    add_exponentials(layers, preprocessing.logarithmic_targets, net.output_size());
  // A scaled output must be unbounded, which Exponential is not.
  if (has_logarithms && targets)
    layers.add_layer(LayerList::Factory::make_activation(Identity{}), {layers.get_output()});
  Network<float> result = std::move(layers).build_network(net.input_size());
  set_scaling(result, inputs, targets);
  return result;
}

}  // namespace ffwd::detail::table

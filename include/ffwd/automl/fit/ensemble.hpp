// Merges networks that share an encoder into one network that averages them. This is the only part
// of fit() that builds a Model from its layers.
#pragma once

#include <optional>
#include <span>

#include "ffwd/automl/fit/piecewise_linear_encoder.hpp"
#include "ffwd/network/scaling.hpp"

namespace ffwd::detail::fitting {

// Describes regression targets.
template <class S>
struct TargetBounds {
  List<ColumnScale<S>> member_scales;  // the normalisation in which the members were trained
  Vector<S> minimum;
  Vector<S> maximum;
};

// The layers, in order: select, affine and clip, which compute each bin's fraction; each member's
// hidden layers; their concatenation; and one output layer for all members.
//
// A regression's output layer is clipped to [0, 1], which the target scaling maps to the range of
// the targets. A linear layer with zero weights is added in parallel. It changes no prediction, and
// lets later training reach targets outside that range, where the clip has no gradient.
template <class S>
Network<S> create_ensemble_layers(const List<Bin<S>>& bins, Index input_count,
                                  std::span<const Network<S>> members, bool is_regression) {
  using Factory = OpFactory<S>;
  List<Index> input_indices;
  for (const Bin<S>& bin : bins) input_indices.push_back(bin.input_index);
  List<LayerSpec<S>> specs{{{Factory::make_select(input_indices)}, {0}},
                           {{Factory::make_affine()}, {1}},
                           {{Factory::make_activation(Clip{0, 1})}, {2}}};
  const Index encoder_output = specs.count();
  const Index hidden_count = members[0].depth() - 1;
  List<Index> member_outputs;
  for (const Network<S>& member : members) {
    for (Index layer = 0; layer < hidden_count; ++layer)
      specs.push_back(make_dense_layer<S>(layer == 0 ? encoder_output : specs.count(),
                                          member.biases(layer).size(), member.activation(layer)));
    member_outputs.push_back(specs.count());
  }
  if (members.size() > 1) specs.push_back({{Factory::make_concatenate()}, member_outputs});
  const Index hidden_output = specs.count();
  const Index output_count = members[0].output_size();
  specs.push_back(
      make_dense_layer<S>(hidden_output, output_count,
                          is_regression ? Clip{0, 1} : members[0].activation(hidden_count)));
  if (is_regression) {
    specs.push_back(make_dense_layer<S>(hidden_output, output_count, Identity{}));
    specs.push_back({{Factory::make_sum()}, {hidden_output + 1, hidden_output + 2}});
    end_in_activation(specs);
  }

  Model<S> model(input_count, specs);
  S* const offsets = model.get_tensor(model.layers()[1], 0).data;
  S* const factors = model.get_tensor(model.layers()[1], 1).data;
  for (Index i = 0; i < bins.count(); ++i) {
    offsets[i] = bins[i].lower_edge;
    factors[i] = bins[i].inverse_width;
  }
  return Access::network(std::move(model));
}

// Converts a dense layer that was trained on the features to one that reads the bins' fractions.
template <class S>
void fold_bin_gains(const List<Bin<S>>& bins, MatrixView<S> weights, VectorView<S> biases) {
  const Index unit_count = biases.size();
  S* const bias_values = biases.data();
  S* column = weights.data();
  for (const Bin<S>& bin : bins) {
    for (Index unit = 0; unit < unit_count; ++unit) {
      column[unit] *= bin.gain;
      bias_values[unit] -= column[unit] * bin.center;
    }
    column += weights.outerStride();
  }
}

// `members` are chains of one shape. Their output layers are averaged before the activation, so a
// classifier averages logits. `bounds` is set for a regression.
template <class S>
Network<S> create_ensemble(const List<Bin<S>>& bins, Index input_count,
                           std::span<const Network<S>> members,
                           const std::optional<TargetBounds<S>>& bounds) {
  Network<S> net = create_ensemble_layers(bins, input_count, members, bounds.has_value());
  const Index hidden_count = members[0].depth() - 1;
  const auto member_count = static_cast<S>(members.size());
  MatrixView<S> output_weights = net.weights(std::ssize(members) * hidden_count);
  VectorView<S> output_biases = net.biases(std::ssize(members) * hidden_count);
  for (Index member_index = 0; const Network<S>& member : members) {
    const Index first_layer = member_index * hidden_count;
    for (Index layer = 0; layer < hidden_count; ++layer) {
      net.weights(first_layer + layer) = member.weights(layer);
      net.biases(first_layer + layer) = member.biases(layer);
    }
    fold_bin_gains(bins, net.weights(first_layer), net.biases(first_layer));
    const Index width = member.weights(hidden_count).cols();
    output_weights.middleCols(width * member_index++, width) =
        member.weights(hidden_count) / member_count;
    output_biases += member.biases(hidden_count) / member_count;
  }
  if (!bounds) return net;

  Scaling<S> scaling{bounds->minimum, bounds->maximum - bounds->minimum};
  for (Index i = 0; i < net.output_size(); ++i) {
    const auto [offset, scale, is_constant] = bounds->member_scales[i];
    if (is_constant) scaling.deviation[i] = scale;
    const S factor = is_constant ? 0 : scale / scaling.deviation[i];
    output_weights.row(i) *= factor;
    output_biases[i] =
        output_biases[i] * factor + (offset - scaling.mean[i]) / scaling.deviation[i];
  }
  set_scaling(net, std::nullopt, scaling);
  return net;
}

}  // namespace ffwd::detail::fitting

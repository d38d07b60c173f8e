// A layer in a weight file, and the table of tensor names by which layers are recognized.
#pragma once

#include <array>
#include <compare>
#include <string>
#include <string_view>

#include "ffwd/io/weights/named_tensors.hpp"
#include "ffwd/io/weights/options.hpp"

namespace ffwd::detail {

enum class ForeignKind { dense, norm, batch_norm, affine, unsupported, not_a_layer };

using TensorRoles = std::array<std::string_view, 4>;

// ffwd's names for the tensors of a layer. The first is always in the file.
constexpr TensorRoles get_parameter_names(ForeignKind kind) {
  if (kind == ForeignKind::batch_norm) return {"running_mean", "running_var", "weight", "bias"};
  return {"weight", "bias", "mean"};
}

// Matches a module that has tensors for the first `required_count` of `roles`, where a role is the
// last component of a tensor's name. The tensor of roles[i] gets name i of get_parameter_names().
struct LayerPattern {
  static constexpr Index any_rank = -1;

  ForeignKind kind;
  Index rank;  // of the tensor of roles[0]
  TensorRoles roles;
  std::string_view description{};  // for error messages
  std::size_t required_count = 1;
};

constexpr LayerPattern make_unsupported_pattern(std::string_view role,
                                                std::string_view description) {
  return {ForeignKind::unsupported, LayerPattern::any_rank, {role}, description};
}

inline constexpr std::string_view batch_norm_description =
    "is a batch normalization without a vector of running variances; export the model to ONNX";
inline constexpr std::string_view pruning_description =
    "is pruned; call torch.nn.utils.prune.remove before saving, or export the model to ONNX";
inline constexpr std::string_view other_rank_description =
    "has a weight that is neither a matrix nor a vector, as a convolution has";

// The first pattern that matches a module classifies it.
inline constexpr LayerPattern layer_patterns[] = {
    {ForeignKind::batch_norm, 1, get_parameter_names(ForeignKind::batch_norm), {}, 2},
    {ForeignKind::batch_norm, 1, {"moving_mean", "moving_variance", "gamma", "beta"}, {}, 2},
    make_unsupported_pattern("running_mean", batch_norm_description),
    make_unsupported_pattern("moving_mean", batch_norm_description),
    make_unsupported_pattern("parametrizations",
                             "has a parametrization, such as weight_norm or spectral_norm; call "
                             "torch.nn.utils.parametrize.remove_parametrizations before saving, or "
                             "export the model to ONNX"),
    make_unsupported_pattern("weight_g",
                             "uses weight_norm; call torch.nn.utils.remove_weight_norm before "
                             "saving, or export the model to ONNX"),
    make_unsupported_pattern("weight_u",
                             "uses spectral_norm; call torch.nn.utils.remove_spectral_norm before "
                             "saving, or export the model to ONNX"),
    make_unsupported_pattern("weight_mask", pruning_description),
    make_unsupported_pattern("bias_mask", pruning_description),
    {ForeignKind::dense, 2, {"weight", "bias"}},
    {ForeignKind::dense, 2, {"kernel", "bias"}},
    {ForeignKind::affine, 1, {"weight", "bias", "mean"}, {}, 3},
    {ForeignKind::not_a_layer, 1, {"scale", "mean"}, {}, 2},  // a feature scaler
    {ForeignKind::norm, 1, {"weight", "bias"}},
    {ForeignKind::norm, 1, {"scale", "bias"}},
    {ForeignKind::norm, 1, {"gamma", "beta"}},
    make_unsupported_pattern("weight", other_rank_description),
    make_unsupported_pattern("kernel", other_rank_description),
};

// Layers with equal signatures are interchangeable as far as shapes tell.
struct LayerSignature {
  ForeignKind kind;
  Index input_size;
  Index output_size;

  auto operator<=>(const LayerSignature&) const = default;
};

struct ForeignLayer {
  std::string name;
  ForeignKind kind = ForeignKind::dense;
  List<const NamedTensor*> tensors{};                                 // all that belong to it
  std::array<const NamedTensor*, TensorRoles{}.size()> parameters{};  // null where absent
  std::string_view weight_role{};
  std::string_view description{};
  MatrixLayout layout = MatrixLayout::Auto;  // implied by its name, until resolve_layouts()
  Index selector_index = 0;                  // of the name in WeightOptions::layers that matched it

  const NamedTensor& weight() const { return *parameters[0]; }
  const NamedTensor* bias() const { return parameters[1]; }

  LayerSignature get_signature() const {
    const List<Index>& shape = weight().shape;
    if (layout == MatrixLayout::InputsByOutputs) return {kind, shape.front(), shape.back()};
    return {kind, shape.back(), shape.front()};
  }
};

// Formats each layer as its name and the shape of its weight.
inline std::string format_layers(const List<ForeignLayer>& layers) {
  return format_list(layers, [](const ForeignLayer& layer) {
    return str_cat({"'", to_printable(layer.name), "' ", format_shape(layer.weight().shape)});
  });
}

}  // namespace ffwd::detail

// The options of load_weights(), which load() shares.
#pragma once

#include <string>
#include <vector>

namespace ffwd {

/// The axis order of the weight matrices in a file.
enum class MatrixLayout {
  Auto,             ///< Derived from the shapes, or else from the tensor names.
  OutputsByInputs,  ///< y = W x, as in PyTorch.
  InputsByOutputs,  ///< y = x W, as in Keras, Flax and scikit-learn.
};

/// The names of two tensors that define the scaling (x − mean) / deviation. Each has one value per
/// feature, or a single value for all features.
struct ScalingNames {
  std::string mean{};       ///< If empty, the mean is 0.
  std::string deviation{};  ///< If empty, the deviation is 1.

  /// Whether neither tensor is named.
  bool empty() const { return mean.empty() && deviation.empty(); }
};

/// Options of `load_weights`. A name in `layers` or `ignore` also matches the names nested under
/// it: "actor" matches "actor.0".
struct WeightOptions {
  std::vector<std::string> layers{};  ///< The layers to load, in execution order. Empty: all.
  ScalingNames input_scaling{};       ///< Tensors that standardize the inputs.
  ScalingNames target_scaling{};      ///< Tensors that standardized the targets.
  std::vector<std::string> ignore{};  ///< Tensors that do not affect the outputs.
  MatrixLayout layout = MatrixLayout::Auto;  ///< The axis order of every weight matrix.
  /// Confirms that norms with `epsilon == 1e-5` were trained with that value, although it is not
  /// the default of the framework that wrote the file.
  bool accept_default_epsilon = false;
};

}  // namespace ffwd

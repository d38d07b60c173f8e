// The layers that a network is written in.
#pragma once

#include <tuple>
#include <vector>

#include "ffwd/core/count.hpp"
#include "ffwd/network/custom_layer.hpp"
#include "ffwd/ops/op_factory.hpp"

namespace ffwd {

/// A fully connected layer, f(W a + b). Without an activation it is linear.
template <class F = Identity>
struct Dense {
  Count size;        ///< The number of units.
  F activation{};    ///< The activation f.
  bool bias = true;  ///< Whether it has the biases b.
};

/// Layer normalization: gain ⊙ (a − mean) / √(variance + ε) + shift, over each sample's values.
struct LayerNorm {
  double epsilon = 1e-5;  ///< ε, which prevents a division by zero.
};

/// RMS normalization: gain ⊙ a / √(mean square + ε), over each sample's values.
struct RmsNorm {
  double epsilon = 1e-5;  ///< ε, which prevents a division by zero.
};

/// Batch normalization: gain ⊙ (a − mean) / √(variance + ε) + shift, for each feature over the
/// samples. A Trainer's steps use the statistics of the batch, and everything else uses their
/// running averages.
struct BatchNorm {
  double epsilon = 1e-5;  ///< ε, which prevents a division by zero.
  double momentum = 0.1;  ///< The weight of each batch in the running averages.
};

/// In a Trainer's steps, zeroes each value with this probability, and divides the others by
/// 1 − probability. Everywhere else it is the identity.
struct Dropout {
  double probability = 0.5;  ///< In [0, 1).
};

/// A table of trained vectors. Each input is an index, and is replaced by its vector.
struct Embedding {
  Count count;  ///< The number of vectors.
  Count size;   ///< The size of each vector.
};

/// A skip connection, a + branch(a). The branch must keep the size.
template <class... Layers>
struct Residual {
  std::tuple<Layers...> branch;  ///< Layers, or vectors of layers.

  /// Takes the layers of the branch, in order.
  explicit Residual(Layers... layers) : branch(std::move(layers)...) {}
};

/// Concatenates the previous layer's outputs and the network's inputs.
struct AppendInputs {};

/// The sines and then the cosines of 2π B a, for a constant matrix B of normal values.
struct FourierFeatures {
  Count count = 64;  ///< The number of rows of B.
  double scale = 1;  ///< The standard deviation of the elements of B.
};

template <std::floating_point S>
class Shared;

/// Holds any layer. An activation alone is a layer too.
template <std::floating_point S>
class Layer {
 public:
  /// A dense layer.
  Layer(Count size, const Activation<S>& activation) {
    specs_.push_back(detail::make_dense_layer<S>(-1, size, activation));
  }

  /// @name Conversions
  /// @{

  /// Converts a layer or an activation. Throws Error if one of its fields is out of range.
  template <class F>
    requires std::convertible_to<F, Activation<S>> || std::is_arithmetic_v<F>
  Layer(const Dense<F>& dense) {
    if constexpr (std::is_arithmetic_v<F>)
      static_assert(
          false,
          "Dense takes only its output size, as in Dense{30}, Dense{30, Relu{}} or "
          "Dense{.size = 30, .bias = false}; the input size comes from the layer before it");
    else
      specs_.push_back(detail::make_dense_layer<S>(-1, dense.size, dense.activation, dense.bias));
  }
  template <std::convertible_to<Activation<S>> F>
  Layer(const F& activation) {
    add(Factory::make_activation(activation));
  }
  Layer(LayerNorm norm) { add(Factory::make_norm(true, check_epsilon(norm.epsilon))); }
  Layer(RmsNorm norm) { add(Factory::make_norm(false, check_epsilon(norm.epsilon))); }
  Layer(BatchNorm norm) {
    add(Factory::make_batch_norm(check_epsilon(norm.epsilon), norm.momentum));
  }
  Layer(Dropout dropout) { add(Factory::make_dropout(dropout.probability)); }
  Layer(Embedding embedding) { add(Factory::make_embedding(embedding.count, embedding.size)); }
  template <CustomLayer L>
  Layer(const L& layer) {
    add(std::make_shared<detail::CustomLayerOp<S, L>>(layer));
  }
  Layer(AppendInputs /*layer*/) { add(Factory::make_concatenate(), {-1, 0}); }
  Layer(FourierFeatures features) {
    detail::check_count(1, features.count, "the count of FourierFeatures");
    detail::check_positive(features.scale, "the scale of FourierFeatures");
    add(Factory::make_fourier(2 * detail::min_index(features.count, Index{1} << 40),
                              features.scale));
    specs_.back().ops.push_back(Factory::make_activation(Sine{}));
  }
  template <class... Layers>
  Layer(const Residual<Layers...>& residual) {
    std::apply([&](const auto&... layers) { (extend(layers), ...); }, residual.branch);
    if (specs_.empty()) detail::throw_error({"a Residual needs at least one layer"});
    add(Factory::make_sum(), {-1 - specs_.count(), -1});
  }
  /// @}

  /// @cond INTERNAL
  FFWD_COLD static detail::List<detail::LayerSpec<S>> to_specs(const std::vector<Layer>& layers) {
    Layer all;
    all.extend(layers);
    for (Index i = 0; i < all.specs_.count(); ++i) {
      for (Index& input : all.specs_[i].inputs) input = input == 0 ? 0 : i + 1 + input;
    }
    return detail::merge_activations(detail::link_shared_layers(std::move(all.specs_)));
  }
  const detail::List<detail::LayerSpec<S>>& specs() const { return specs_; }
  /// @endcond

 private:
  friend class Shared<S>;
  using Factory = detail::OpFactory<S>;

  Layer() = default;

  static double check_epsilon(double epsilon) {
    constexpr S min_epsilon = (std::numeric_limits<S>::min)();
    detail::check_positive(epsilon, "a norm's epsilon");
    if (epsilon < min_epsilon)
      detail::throw_error({"a norm's epsilon is ", epsilon, "; expected at least ", min_epsilon,
                           ", the smallest normal value of the network's scalar"});
    return epsilon;
  }

  // An input of −k is the k-th value back from this layer's own, and one of 0 is the network's
  // input.
  void add(detail::OpPointer<S> op, detail::List<Index> inputs = {-1}) {
    specs_.push_back({{std::move(op)}, std::move(inputs)});
  }

  void extend(const Layer& layer) { specs_.append_range(layer.specs_); }
  void extend(const std::vector<Layer>& layers) {
    for (const Layer& layer : layers) extend(layer);
  }

  detail::List<detail::LayerSpec<S>> specs_;
};

/// Layers that have one set of parameters, wherever in a network they or their copies are applied.
template <std::floating_point S>
class Shared : public Layer<S> {
 public:
  /// Takes the layers, in order.
  explicit Shared(const std::vector<Layer<S>>& layers) {
    if (layers.empty()) detail::throw_error({"Shared has no layers; expected at least 1"});
    this->extend(layers);
    for (detail::LayerSpec<S>& spec : this->specs_) {
      if (spec.sharing_key == nullptr && spec.op().get_activation() == nullptr)
        spec.sharing_key = std::make_shared<char>();
    }
  }

  /// The same for a braced list.
  Shared(std::initializer_list<Layer<S>> layers) : Shared(std::vector<Layer<S>>(layers)) {}
};

}  // namespace ffwd

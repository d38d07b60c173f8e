// The gradient of a cost with respect to every trained parameter.
#pragma once

#include <optional>

#include "ffwd/core/floating_point_mode.hpp"
#include "ffwd/data/view.hpp"
#include "ffwd/graph/parameter_store.hpp"
#include "ffwd/optimizers/gradient_kernels.hpp"

namespace ffwd {
namespace detail {

struct Access;

template <class S>
Vector<S> flatten(const ParameterStore<S>& parameters) {
  require_uniform_eigen_alignment();
  Vector<S> values(parameters.layout()->trained_count);
  parameters.for_each([next = values.data()](S value) mutable { *next++ = value; });
  return values;
}

template <class S>
void scale_parameters(const ParameterStore<S>& parameters, double factor) {
  for (const ParameterInfo& tensor : parameters.tensors()) {
    if (tensor.is_trained()) make_matrix_view(parameters[tensor]) *= static_cast<S>(factor);
  }
}

}  // namespace detail

/// What `backprop()`, `gradient()` and `Tape::backward()` return, and `Trainer::apply()` takes.
template <std::floating_point S>
class Gradient {
 public:
  /// @cond INTERNAL
  Gradient(std::optional<detail::ParameterStore<S>> values, std::optional<S> cost,
           Matrix<S> inputs = {})
      : values_(std::move(values)), inputs_(std::move(inputs)), cost_(cost) {}
  Gradient(const Gradient&) = default;
  Gradient(Gradient&&) noexcept = default;
  Gradient& operator=(Gradient&&) noexcept = default;
  ~Gradient() = default;
  /// @endcond

  /// Leaves this gradient unchanged if it throws.
  Gradient& operator=(const Gradient& other) {
    if (this != &other) *this = Gradient(other);
    return *this;
  }

  /// The number of dense layers.
  Index depth() const { return values().layout()->dense_layers.count(); }
  /// The cost of which this is the gradient. Throws Error for a gradient from a Tape.
  S cost() const {
    if (!cost_)
      detail::throw_error({"Gradient::cost() is unavailable: a Tape is not given the cost"});
    return *cost_;
  }

  /// ∂C/∂W of dense layer `l`.
  ConstMatrixView<S> weights(Count l) const& {
    return detail::make_const_view(values().weights(l));
  }
  /// ∂C/∂b of dense layer `l`.
  ConstVectorView<S> biases(Count l) const& {
    return {values().biases(l).data, values().biases(l).cols};
  }
  /// A temporary gives a copy, since a view of it would dangle.
  Matrix<S> weights(Count l) const&& { return weights(l); }
  /// A temporary gives a copy.
  Vector<S> biases(Count l) const&& { return biases(l); }

  /// With respect to the trained tensor `name`, in the shape of Network::tensor().
  ConstMatrixView<S> tensor(std::string_view name) const& {
    const detail::ParameterInfo& info = values().layout()->get_tensor(name);
    if (!info.is_trained())
      detail::throw_error({"the tensor '", name, "' is not trained, so it has no gradient"});
    return detail::make_const_view(values()[info]);
  }
  /// A temporary gives a copy.
  Matrix<S> tensor(std::string_view name) const&& { return tensor(name); }

  /// With respect to every trained value, in the order of Network::parameters().
  Vector<S> parameters() const { return detail::flatten(values()); }

  /// With respect to each sample's inputs, in the user's units.
  const Matrix<S>& inputs() const& {
    if (inputs_.size() == 0)
      detail::throw_error(
          {"Gradient::inputs() is unavailable: the gradient came from backprop(), from sparse "
           "inputs or from +=; call gradient() with dense inputs, or input_gradient()"});
    return inputs_;
  }
  /// A temporary gives a copy.
  Matrix<S> inputs() const&& { return inputs(); }

  /// The Euclidean norm of parameters().
  double norm() const {
    const detail::FpTrapGuard<S> fp_trap_guard;
    return detail::compute_norm(detail::choose_isa(), values());
  }

  /// Adds the gradient of a network with the same architecture, and its cost. The sum has no
  /// inputs(), since the two may belong to different samples.
  Gradient& operator+=(const Gradient& other) {
    if (!values().has_layout(other.values().layout()))
      detail::throw_error({"Gradient +=: the left operand has ", values().layout()->trained_count,
                           " parameters, and the right has ",
                           other.values().layout()->trained_count,
                           "; the architectures must match"});
    const detail::FpTrapGuard<S> fp_trap_guard;
    for (const detail::ParameterInfo& tensor : values().tensors()) {
      if (tensor.is_trained())
        detail::make_matrix_view(values()[tensor]) +=
            detail::make_const_view(other.values()[tensor]);
    }
    cost_ = cost_ && other.cost_ ? std::optional(*cost_ + *other.cost_) : std::nullopt;
    inputs_.resize(0, 0);
    return *this;
  }

  /// Multiplies parameters(), inputs() and cost() by `factor`, which must be finite.
  Gradient& operator*=(double factor) {
    const detail::FpTrapGuard<S> fp_trap_guard;
    if (!detail::is_finite(static_cast<S>(factor)))
      detail::throw_error({"Gradient *=: factor is ", factor, "; expected a finite value"});
    if (values_) detail::scale_parameters(values(), factor);
    inputs_ *= static_cast<S>(factor);
    if (cost_) *cost_ *= static_cast<S>(factor);
    return *this;
  }

 private:
  friend struct detail::Access;

  const detail::ParameterStore<S>& values() const {
    if (!values_)
      detail::throw_error(
          {"the Gradient has only inputs(), since TapeOptions::parameter_gradients was false"});
    if (!values_->layout()) detail::throw_error({"the Gradient was moved from"});
    return *values_;
  }

  std::optional<detail::ParameterStore<S>> values_;
  Matrix<S> inputs_;
  std::optional<S> cost_;
};

}  // namespace ffwd

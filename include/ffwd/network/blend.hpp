// Interpolation between the parameters of two networks.
#pragma once

#include "ffwd/network/network.hpp"

namespace ffwd {
namespace detail {

// Throws unless two models of one layout compute the same function of their trained parameters.
template <class S>
void check_same_function(const Model<S>& target, const Model<S>& source) {
  const auto check = [](bool is_equal, std::string_view what) {
    if (!is_equal)
      throw_error({"blend: target and source differ in ", what, "; make target a copy of source"});
  };
  check(target.input_map == source.input_map && target.target_map == source.target_map,
        "their scaling");
  for (const LayerInfo<S>& layer : target.layers()) {
    const Activation<S>* const a = find_activation(layer);
    const Activation<S>* const b = find_activation(source.layers()[layer.index]);
    check(
        a == b || a->is_same(*b) || (a->name() == b->name() && a->parameters() == b->parameters()),
        "an activation");
  }
  for (const ParameterInfo& tensor : target.parameters.tensors()) {
    check(tensor.role != ParameterRole::Constant || make_const_view(target.parameters[tensor]) ==
                                                        make_const_view(source.parameters[tensor]),
          "an untrained tensor, such as that of FourierFeatures");
  }
}

}  // namespace detail

/// Moves each of the target's parameters by `fraction`, from 0 to 1, of the way to the source's.
/// The two networks must differ in nothing else.
template <std::floating_point S>
void blend(Network<S>& target, const Network<S>& source, double fraction) {
  const detail::ParameterStore<S>& to = detail::Access::model(target).parameters;
  const detail::Model<S>& from = detail::Access::model(source);
  if (!to.has_layout(from.parameters.layout()))
    detail::throw_error({"blend: target has ", target.parameter_count(), " parameters in ",
                         target.depth(), " dense layers, and source has ", source.parameter_count(),
                         " in ", source.depth(), "; the architectures must match"});
  if (!detail::is_finite(fraction) || fraction < 0 || fraction > 1)
    detail::throw_error({"blend: fraction is ", fraction, "; expected a value from 0 to 1"});
  detail::check_same_function(detail::Access::model(target), from);
  detail::check_finite_weights(from);
  const detail::FpTrapGuard<S> fp_trap_guard;
  for (const detail::ParameterInfo& tensor : to.tensors()) {
    if (tensor.role == detail::ParameterRole::Constant) continue;
    if (fraction == 1)  // Interpolation would not be exact.
      detail::Elementwise<S>::copy(from.isa, from.parameters[tensor], to[tensor]);
    else
      detail::Elementwise<S>::blend(from.isa, from.parameters[tensor], to[tensor],
                                    static_cast<S>(fraction));
  }
}

}  // namespace ffwd

// SOAP (Vyas et al., 2024): Adam, in the eigenbases of running sums of G Gᵀ and Gᵀ G, where G is a
// layer's gradient. It uses nothing that a user's own optimizer could not.
#pragma once

#include <string_view>
#include <tuple>

#include "ffwd/optimizers/layer_step.hpp"

namespace ffwd {

/// SOAP (Vyas et al., 2024): Adam in the eigenbases of each layer's gradient statistics.
struct Soap {
  double rate = 0.01;         ///< The learning rate.
  double beta1 = 0.95;        ///< The decay of the gradient's moving average.
  double beta2 = 0.95;        ///< The decay of the squared gradient's moving average.
  double epsilon = 1e-12;     ///< Is added to the denominator.
  double weight_decay = 0;    ///< As in AdamW.
  Index refresh = 80;         ///< The steps between basis updates, after the first few.
  Index largest_side = 1024;  ///< A larger dimension of a layer is not rotated.

  /// @privatesection
  static constexpr std::string_view name = "soap";
  auto parameters() { return std::tie(beta1, beta2, epsilon, weight_decay, refresh, largest_side); }
  void validate() const {
    detail::check_fraction(beta1, "Soap's beta1");
    detail::check_fraction(beta2, "Soap's beta2");
    detail::check_positive(epsilon, "Soap's epsilon");
    detail::check_not_negative(weight_decay, "Soap's weight_decay");
    detail::check_count(1, refresh, "Soap's refresh");
    detail::check_count(0, largest_side, "Soap's largest_side");
  }

  // Adam's two averages, and then the sum and the basis of each side.
  LayerMemory memory(LayerShape layer) const {
    const auto get_basis_size = [&](Index side) {
      const Index size = layer.is_dense && side > 1 && side <= largest_side ? side : 0;
      return LayerMemory::Size{size, size};
    };
    const LayerMemory::Size full_size{layer.rows, layer.cols};
    const LayerMemory::Size left = get_basis_size(layer.rows);
    const LayerMemory::Size right = get_basis_size(layer.cols);
    return {{full_size, full_size, left, left, right, right},
            {full_size, left, left, right, right}};
  }

  template <std::floating_point S>
  void direct(const LayerStep<S>& layer) const;
};

}  // namespace ffwd

#if !defined(FFWD_COMPILED)
#include "ffwd/optimizers/soap_impl.hpp"
#endif

// The built-in optimizers, with PyTorch's update rules and defaults.
//
// A step moves each weight by −rate × direction(weight, gradient, state). An optimizer whose
// coefficients change from step to step returns that step's rule from prepare().
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <string_view>
#include <tuple>

#include "ffwd/core/count.hpp"
#include "ffwd/core/range.hpp"
#include "ffwd/simd/math.hpp"

namespace ffwd {

/// An optimizer's state for one weight. It starts at zero.
template <Value T, int N>
using State = std::array<T, static_cast<std::size_t>(N)>;

namespace detail {

// βᵗ for a β in [0, 1), as a running product while t counts up, since std::pow would be a tenth of
// a tiny network's step. It restarts at each multiple of 64, so a resumed run gets the same bits.
class DecayPower {
 public:
  double get(double base, Index exponent) {
    if (exponent != exponent_ + 1 || exponent % 64 == 0) [[unlikely]]
      restart(base, exponent);
    exponent_ = exponent;
    return power_ *= base;
  }

 private:
  // Sets power_ to base^(exponent − 1), by repeated squaring up to the multiple. A power that
  // cannot change 1 − βᵗ becomes 0.
  FFWD_NOINLINE void restart(double base, Index exponent) {
    const Index first = max_index(exponent / 64 * 64 - 1, 0);
    power_ = static_cast<double>(first) * (1 - base) > 40 ? 0 : 1;
    double square = base;
    for (Index bits = first; bits > 0 && power_ > 0; bits /= 2, square *= square)
      power_ *= bits % 2 == 0 ? 1 : square;
    for (Index i = first; i < exponent - 1; ++i) power_ *= base;
  }

  Index exponent_ = 0;
  double power_ = 1;
};

using DecayPowers = std::array<DecayPower, 2>;  // of β₁ and β₂

}  // namespace detail

/// Stochastic gradient descent.
struct Sgd {
  double rate = 0.01;     ///< The learning rate.
  double momentum = 0;    ///< The decay of the velocity, in [0, 1).
  bool nesterov = false;  ///< Whether to use Nesterov momentum.

  /// @privatesection
  static constexpr std::string_view name = "sgd";
  static constexpr int states = 1;
  auto parameters() { return std::tie(momentum, nesterov); }
  void validate() const {
    detail::check_fraction(momentum, "Sgd's momentum");
    if (nesterov && momentum == 0) detail::throw_error({"Sgd's nesterov needs a momentum above 0"});
  }

  template <Value T>
  T direction(T /*weight*/, T gradient, State<T, 1>& state) const {
    auto& [velocity] = state;
    velocity = momentum * velocity + gradient;
    return nesterov ? gradient + momentum * velocity : velocity;
  }
};

/// Adam (Kingma and Ba, 2015).
struct Adam {
  double rate = 0.001;    ///< The learning rate.
  double beta1 = 0.9;     ///< The decay of the gradient's moving average.
  double beta2 = 0.999;   ///< The decay of the squared gradient's moving average.
  double epsilon = 1e-8;  ///< Is added to the denominator.

  /// @privatesection
  static constexpr std::string_view name = "adam";
  static constexpr int states = 2;
  auto parameters() { return std::tie(beta1, beta2, epsilon); }
  void validate() const {
    detail::check_fraction(beta1, "Adam's beta1");
    detail::check_fraction(beta2, "Adam's beta2");
    detail::check_positive(epsilon, "Adam's epsilon");
  }

  struct Rule {
    double beta1, beta2, epsilon, correction;

    template <Value T>
    T direction(T /*weight*/, T gradient, State<T, 2>& state) const {
      auto& [mean, square] = state;
      mean = beta1 * mean + (1 - beta1) * gradient;
      square = beta2 * square + (1 - beta2) * gradient * gradient;
      return correction * mean / (ffwd::sqrt(square) + epsilon);
    }
  };

  // The two bias corrections fold into `epsilon` and `correction`.
  Rule prepare(Index step) const {
    detail::DecayPowers powers;
    return prepare(step, powers);
  }
  Rule prepare(Index step, detail::DecayPowers& powers) const {
    const double root = std::sqrt(1 - powers[1].get(beta2, step));
    return {beta1, beta2, epsilon * root, root / (1 - powers[0].get(beta1, step))};
  }
};

/// Adam with decoupled weight decay (Loshchilov and Hutter, 2019).
struct AdamW {
  double rate = 0.001;         ///< The learning rate.
  double beta1 = 0.9;          ///< The decay of the gradient's moving average.
  double beta2 = 0.999;        ///< The decay of the squared gradient's moving average.
  double epsilon = 1e-8;       ///< Is added to the denominator.
  double weight_decay = 0.01;  ///< Each step multiplies a weight by 1 − rate × weight_decay.
  bool decay_vectors = true;   ///< If false, biases, norms' gains and free parameters do not decay.

  /// @privatesection
  static constexpr std::string_view name = "adamw";
  static constexpr int states = 2;
  auto parameters() { return std::tie(beta1, beta2, epsilon, weight_decay); }
  void validate() const {
    Adam{rate, beta1, beta2, epsilon}.validate();
    detail::check_not_negative(weight_decay, "AdamW's weight_decay");
  }

  struct Rule {
    Adam::Rule adam;
    double weight_decay;

    template <Value T>
    T direction(T weight, T gradient, State<T, 2>& state) const {
      return adam.direction(weight, gradient, state) + weight_decay * weight;
    }
  };

  template <std::same_as<detail::DecayPowers>... Powers>
  Rule prepare(Index step, Powers&... powers) const {
    return {Adam{rate, beta1, beta2, epsilon}.prepare(step, powers...), weight_decay};
  }

  // The rule for vectors, if `decay_vectors` is false.
  static Rule remove_decay(const Rule& rule) { return {rule.adam, 0}; }
};

/// Adam that updates only the rows that a batch uses: those of each Embedding or, if there is none,
/// the first layer's weights of the nonzero inputs. A step's cost is then independent of their
/// number.
struct SparseAdam {
  double rate = 0.001;    ///< The learning rate.
  double beta1 = 0.9;     ///< The decay of the gradient's moving average.
  double beta2 = 0.999;   ///< The decay of the squared gradient's moving average.
  double epsilon = 1e-8;  ///< Is added to the denominator.

  /// @privatesection
  static constexpr std::string_view name = "sparse-adam";
  static constexpr int states = 2;
  auto parameters() { return std::tie(beta1, beta2, epsilon); }
  void validate() const { Adam{rate, beta1, beta2, epsilon}.validate(); }

  Adam::Rule prepare(Index step) const { return Adam{rate, beta1, beta2, epsilon}.prepare(step); }

  // The rule for the row-sparse tensors. PyTorch's SparseAdam does not correct its epsilon.
  Adam::Rule prepare_row_sparse(Index step) const {
    return {beta1, beta2, epsilon, prepare(step).correction};
  }
};

/// RMSProp.
struct RmsProp {
  double rate = 0.01;     ///< The learning rate.
  double alpha = 0.99;    ///< The decay of the squared gradient's moving average.
  double epsilon = 1e-8;  ///< Is added to the denominator.

  /// @privatesection
  static constexpr std::string_view name = "rmsprop";
  static constexpr int states = 1;
  auto parameters() { return std::tie(alpha, epsilon); }
  void validate() const {
    detail::check_fraction(alpha, "RmsProp's alpha");
    detail::check_positive(epsilon, "RmsProp's epsilon");
  }

  template <Value T>
  T direction(T /*weight*/, T gradient, State<T, 1>& state) const {
    auto& [square] = state;
    square = alpha * square + (1 - alpha) * gradient * gradient;
    return gradient / (ffwd::sqrt(square) + epsilon);
  }
};

/// AdaGrad (Duchi et al., 2011).
struct AdaGrad {
  double rate = 0.01;      ///< The learning rate.
  double epsilon = 1e-10;  ///< Is added to the denominator.

  /// @privatesection
  static constexpr std::string_view name = "adagrad";
  static constexpr int states = 1;
  auto parameters() { return std::tie(epsilon); }
  void validate() const { detail::check_positive(epsilon, "AdaGrad's epsilon"); }

  template <Value T>
  T direction(T /*weight*/, T gradient, State<T, 1>& state) const {
    auto& [squares] = state;
    squares += gradient * gradient;
    return gradient / (ffwd::sqrt(squares) + epsilon);
  }
};

/// Resilient backpropagation, for full-batch training. Each weight has its own step size, which
/// depends only on the signs of its gradients.
struct Rprop {
  double rate = 0.01;         ///< The initial step size.
  double shrink = 0.5;        ///< Its factor when the gradient changes sign.
  double grow = 1.2;          ///< Its factor when the gradient keeps its sign.
  double least_step = 1e-6;   ///< Its minimum.
  double greatest_step = 50;  ///< Its maximum.

  /// @privatesection
  static constexpr std::string_view name = "rprop";
  static constexpr int states = 2;
  auto parameters() { return std::tie(shrink, grow, least_step, greatest_step); }
  void validate() const {
    detail::check_positive(shrink, "Rprop's shrink");
    detail::check_fraction(shrink, "Rprop's shrink");
    detail::check_positive(grow - 1, "Rprop's grow - 1");
    detail::check_positive(least_step, "Rprop's least_step");
    detail::check_not_negative(greatest_step - least_step, "Rprop's greatest_step - least_step");
  }

  template <Value T>
  T direction(T /*weight*/, T gradient, State<T, 2>& state) const {
    auto& [last_sign, size] = state;  // `size` is in units of the rate
    const T sign = select(gradient > 0, T(1), select(gradient < 0, T(-1), T(0)));
    const T agreement = sign * last_sign;
    size = select(size == 0, T(1), size) *
           select(agreement > 0, T(grow), select(agreement < 0, T(shrink), T(1)));
    size = maximum(minimum(size, greatest_step / rate), least_step / rate);
    last_sign = select(agreement < 0, T(0), sign);
    return last_sign * size;
  }
};

namespace detail {

// Sgd without momentum, which needs no state.
struct PlainSgd {
  double rate;

  static constexpr std::string_view name = Sgd::name;
  static constexpr int states = 0;

  template <Value T>
  T direction(T /*weight*/, T gradient, State<T, 0>& /*state*/) const {
    return gradient;
  }
};

using BuiltInOptimizers =
    std::tuple<PlainSgd, Sgd, Adam, AdamW, RmsProp, AdaGrad, Rprop, SparseAdam>;

}  // namespace detail
}  // namespace ffwd

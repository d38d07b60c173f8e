// What an activation is, and the type-erased value that holds any one.
#pragma once

#include <concepts>

#include "ffwd/autodiff/formula.hpp"
#include "ffwd/kernels/any_policy.hpp"
#include "ffwd/ops/activations/activations.hpp"
#include "ffwd/ops/activations/vector_activation.hpp"
#include "ffwd/simd/pack_calls.hpp"

namespace ffwd::detail {

// An activation as the kernels of one instruction set apply it to a few packs.
struct PackActivation {
  const void* policy = nullptr;
  ErasedKernel kernel = nullptr;  // null for Identity, and unless the policy accepts packs
};

}  // namespace ffwd::detail

#define FFWD_EACH_ISA "ffwd/ops/activations/activation_kernel.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd {

/// F has `T value(T z) const`.
template <class F, class T = double>
concept HasActivationValue = requires(const F f, T z) {
  { f.value(z) } -> std::convertible_to<T>;
};

/// F has `T derivative(T, T) const`: of (z, a) for an activation, and of (a, y) for a cost.
template <class F, class T = double>
concept HasDerivative = requires(const F f, T x) {
  { f.derivative(x, x) } -> std::convertible_to<T>;
};

namespace detail {

template <class F>
concept VectorActivation = std::same_as<F, Softmax> || std::same_as<F, LogSoftmax>;

template <class F>
concept PackedActivation = HasActivationValue<F, AnyPack> && HasDerivative<F, AnyPack>;

template <class F>
concept VoidActivation = requires(const F f, double z) {
  { f.value(z) } -> std::same_as<void>;
};

template <class F>
concept VoidDerivative = requires(const F f, double x) {
  { f.derivative(x, x) } -> std::same_as<void>;
};

// Similar enough to an activation that a static_assert should say what it lacks.
template <class F>
concept ActivationLike = VectorActivation<F> || HasActivationValue<F, AnyPack> ||
                         HasActivationValue<F> || HasDerivative<F> || VoidActivation<F>;

template <class S>
struct ActivationTable {
  using BuiltIns = BuiltInActivations;
  struct Kernel {
    bool (*for_block)(const void*, const S*, const Block<S>&, S*) = nullptr;
    ErasedKernel for_pack = nullptr;

    bool operator==(const Kernel&) const = default;
  };
  using Pointer = Kernel (*)(Isa);

  template <class F>
  static Kernel run(Isa isa) {
    if constexpr (VectorActivation<F>) {
      return {SoftmaxFunction<S, std::same_as<F, LogSoftmax>>::select_kernel(isa)};
    } else {
      Kernel kernel{FFWD_SELECT_POLICY_KERNEL(S, isa, PackedActivation<F>, activate, F)};
      if constexpr (PackedActivation<F> && !std::same_as<F, Identity>) {
        if (kernel.for_block != nullptr)
          kernel.for_pack = FFWD_SELECT_KERNEL(S, isa, get_pack_kernel<S, F>)();
      }
      return kernel;
    }
  }
};

}  // namespace detail

/// A built-in activation, or a type with `value` and `derivative`.
template <class F>
concept ActivationPolicy = detail::VectorActivation<F> || detail::PackedActivation<F> ||
                           (HasActivationValue<F> && HasDerivative<F>);

/// Holds any activation.
template <std::floating_point S>
class Activation {
 public:
  /// Copies `policy`, and throws Error if its fields are out of range.
  template <detail::ActivationLike F>
  Activation(F policy) {
    if constexpr (ActivationPolicy<F>) {
      detail::validate(policy);
      if constexpr (requires { policy.range(); }) range_ = policy.range();
      if constexpr (requires { policy.init; }) init_ = policy.init;
      if constexpr (detail::VectorActivation<F>)
        vector_rules_ = detail::SoftmaxFunction<S, std::same_as<F, LogSoftmax>>::get_rules();
      if constexpr (detail::PackedActivation<F> &&
                    detail::type_index<F, detail::BuiltInActivations> < 0)
        trace_ = &trace<F>;
      impl_ = {std::move(policy)};
      if (!(range_.low <= range_.high))
        detail::throw_error(
            {"the range of ", name(), " is empty: [", range_.low, ", ", range_.high, "]"});
    } else if constexpr (detail::VoidActivation<F> || detail::VoidDerivative<F>) {
      static_assert(
          false, "an activation's `value` and `derivative` must each end in a `return` statement");
    } else {
      static_assert(HasActivationValue<F>, "an activation needs `T value(T z) const`");
      static_assert(HasDerivative<F>, "an activation needs `T derivative(T z, T a) const`");
    }
  }

  /// The policy's `name`, or else that of its type.
  std::string_view name() const { return impl_.name(); }

  /// The interval of its outputs.
  Range range() const { return range_; }

  /// The initialization that `Init::Auto` selects for it.
  Init init() const { return init_; }

  /// The values of the policy's `parameters()`, such as LeakyRelu's slope.
  std::vector<double> parameters() const { return impl_.parameters(); }

  /// Whether it holds an F.
  template <ActivationPolicy F>
  bool is() const {
    return impl_.template holds<F>();
  }

  /// @cond INTERNAL
  bool is_built_in() const { return impl_.is_built_in(); }
  bool is_elementwise() const { return vector_rules_ == nullptr; }
  const detail::VectorActivationRules<S>& vector_rules() const { return *vector_rules_; }
  std::uint64_t hash(std::uint64_t seed) const { return impl_.hash(seed); }
  bool would_free_on_assignment(const Activation& other) const {
    return impl_.would_free_on_assignment(other.impl_);
  }

  // Whether this is a copy of `other`, or has its type and its bytes.
  bool is_same(const Activation& other) const { return impl_.is_same(other.impl_); }

  // a = f(z). Unless `saved` is null, it receives f'(z), or what vector_rules() need. All three
  // have one layout, and z may be `a`. If `saved` is not null, returns false if z is not finite and
  // `a` may not show it.
  FFWD_INLINE bool apply(detail::Isa isa, const S* z, const detail::Block<S>& a, S* saved) const {
    return impl_.get_kernel(isa).for_block(impl_.address(), z, a, saved);
  }

  FFWD_INLINE detail::PackActivation get_pack_activation(detail::Isa isa) const {
    return {impl_.address(), impl_.get_kernel(isa).for_pack};
  }

  // The formula of f'(z), from which the higher derivatives follow.
  detail::Symbol trace_derivative(const detail::Symbol& z, const detail::Symbol& a) const {
    const Trace function =
        is_built_in() ? find_trace(static_cast<detail::BuiltInActivations*>(nullptr)) : trace_;
    if (function == nullptr)
      detail::throw_error({"the activation ", name(),
                           " has no second derivative, since it is written for plain "
                           "double; make its value() and derivative() templates"});
    return function(impl_.address(), z, a);
  }
  /// @endcond

 private:
  using Trace = detail::Symbol (*)(const void*, const detail::Symbol&, const detail::Symbol&);

  template <class F>
  static detail::Symbol trace(const void* policy, const detail::Symbol& z,
                              const detail::Symbol& a) {
    if constexpr (detail::VectorActivation<F>)
      return {};
    else
      return static_cast<const F*>(policy)->derivative(z, a);
  }

  // A built-in activation is traced only by a program that needs higher derivatives.
  template <class... Types>
  Trace find_trace(std::tuple<Types...>* /*built_ins*/) const {
    static constexpr Trace traces[] = {&trace<Types>...};
    return traces[impl_.built_in_index()];
  }

  detail::AnyPolicy<detail::ActivationTable<S>> impl_;
  const detail::VectorActivationRules<S>* vector_rules_ = nullptr;
  Trace trace_ = nullptr;
  Init init_ = Init::Glorot;
  Range range_;
};

}  // namespace ffwd

#if !defined(FFWD_COMPILED)
#include "ffwd/ops/activations/softmax_impl.hpp"
#endif

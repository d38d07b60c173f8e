// The concepts of a cost, and the type-erased value that holds any cost.
#pragma once

#include "ffwd/data/column_statistics.hpp"
#include "ffwd/data/view.hpp"
#include "ffwd/graph/frame.hpp"
#include "ffwd/graph/op.hpp"
#include "ffwd/kernels/loss_params.hpp"
#include "ffwd/losses/costs.hpp"
#include "ffwd/ops/activations/activation.hpp"

#define FFWD_EACH_ISA "ffwd/losses/cost_kernel.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd {

/// C has `T value(T a, T y) const`.
template <class C, class T = double>
concept HasCostValue = requires(const C cost, T x) {
  { cost.value(x, x) } -> std::convertible_to<T>;
};

/// A cost of one sample's whole output vector, in the user's units. It writes its gradient with
/// respect to the outputs, which starts as zeros. The targets may have any size, unless it has
/// `Index target_size(Index outputs)`.
template <class C, class S = double>
concept VectorCost = requires(const C cost, ConstVectorView<S> values, VectorView<S> gradient) {
  { cost.value(values, values, gradient) } -> std::convertible_to<S>;
};

/// A cost that leaves out the missing targets, which are marked by NaN.
template <class C>
struct Masked {
  C cost{};  ///< the cost of the other targets
};

/// Deduces the cost's type.
template <class C>
Masked(C) -> Masked<C>;

template <class... Costs>
class PerHead;

namespace detail {

template <class C>
concept PackedCost = HasCostValue<C, AnyPack> && HasDerivative<C, AnyPack>;

template <class C, class S>
concept VoidCost = requires(const C cost, double x) {
  { cost.value(x, x) } -> std::same_as<void>;
} || requires(const C cost, ConstVectorView<S> values, VectorView<S> gradient) {
  { cost.value(values, values, gradient) } -> std::same_as<void>;
};

// Similar enough to a cost that a static_assert should say what it lacks.
template <class C, class S>
concept CostLike = std::same_as<C, CrossEntropy> || VectorCost<C, S> || HasCostValue<C, AnyPack> ||
                   HasCostValue<C> || HasDerivative<C> || VoidCost<C, S>;

template <class S>
struct CostTable {
  using BuiltIns = BuiltInCosts;
  using Kernel = S (*)(const void*, const LossParams<S>&);
  using Pointer = Kernel (*)(Isa);

  // The kernel of CrossEntropy is the one for logits of a Sigmoid. Softmax has its own.
  template <class C>
  static Kernel run([[maybe_unused]] Isa isa) {
    if constexpr (VectorCost<C, S>)
      return &evaluate_vector<C>;
    else if constexpr (std::same_as<C, CrossEntropy>)
      return FFWD_SELECT_KERNEL(S, isa, evaluate_loss<S, BinaryCrossEntropy>);
    else
      return FFWD_SELECT_POLICY_KERNEL(S, isa, PackedCost<C>, evaluate_loss, C);
  }

  template <class C>
  static S evaluate_vector(const void* policy, const LossParams<S>& p) {
    VectorView<S> gradient{{p.gradient, p.outputs.cols}, "the gradient has a row for each output"};
    return static_cast<S>(static_cast<const C*>(policy)->value(
        ConstVectorView<S>(p.outputs.data, p.outputs.cols),
        ConstVectorView<S>(p.targets.row(0), p.targets.cols), gradient));
  }
};

template <class S>
struct LossSite;
template <class S>
class MultiHeadCost;

// The scaling of the outputs, given that of the targets.
template <class S, class C>
Scaling<S> get_output_scaling(const C& cost, const Scaling<S>& targets) {
  if constexpr (requires { cost.output_scaling(targets); })
    return cost.output_scaling(targets);
  else if constexpr (requires { cost.cost.output_scaling(targets); })
    return cost.cost.output_scaling(targets);
  else
    return targets;
}

// The rules that plan each kind of cost on `outputs`, and return the slot of their gradient. They
// are defined in loss_rules_impl.hpp.
template <class S>
struct LossRules {
  using Rule = Slot (*)(PlanBuilder<S>&, const LossSite<S>&, const Slot&);

  static Slot plan_elementwise(PlanBuilder<S>& builder, const LossSite<S>& site,
                               const Slot& outputs);
  static Slot plan_vector(PlanBuilder<S>& builder, const LossSite<S>& site, const Slot& outputs);
};

}  // namespace detail

/// A built-in cost, a VectorCost, or a type with `value` and `derivative`.
template <class C, class S = double>
concept CostPolicy = std::same_as<C, CrossEntropy> || VectorCost<C, S> || detail::PackedCost<C> ||
                     (HasCostValue<C> && HasDerivative<C>);

/// Holds any cost (loss function).
template <std::floating_point S>
class Cost {
 public:
  /// The default: CrossEntropy after Softmax, LogSoftmax and Sigmoid, and otherwise Quadratic.
  Cost() : Cost(Quadratic{}) {
    is_default_ = true;
    select_binary_cross_entropy_ = detail::find_kernel_selector<Table, CrossEntropy>();
  }

  /// @name Copying
  /// @{

  /// There are no moves, so a cost is never left empty.
  Cost(const Cost&) = default;
  Cost& operator=(const Cost&) = default;
  /// @}
  ~Cost() = default;

  /// `masked.cost`, without the targets that are NaN.
  template <class C>
  Cost(Masked<C> masked) : Cost(std::move(masked.cost)) {
    if (multi_head_)
      detail::throw_error(
          {"Masked cannot hold a PerHead; mask each head, as in Head{1, Masked{cost}}"});
    is_masked_ = true;
  }

  /// A cost for each range of outputs. Throws Error if a count or a weight is out of range.
  template <class... Costs>
  Cost(const PerHead<Costs...>& per_head)
      : multi_head_(per_head.template make_rules<S>()), is_vector_cost_(true) {}

  /// Copies `policy`, and throws Error if its fields are out of range.
  template <detail::CostLike<S> C>
  Cost(C policy) {
    if constexpr (CostPolicy<C, S>) {
      is_vector_cost_ = VectorCost<C, S>;
      if constexpr (VectorCost<C, S>)
        rule_ = &detail::LossRules<S>::plan_vector;
      else
        rule_ = &detail::LossRules<S>::plan_elementwise;
      if constexpr (requires { policy.target_size(Index{}); }) {
        get_target_size_ = [](const void* address, Index output_size) -> Index {
          return static_cast<const C*>(address)->target_size(output_size);
        };
      }
      // Only a vector can be made from {}; a view cannot, and `auto` cannot be deduced from it.
      static_assert(
          !requires(ConstVectorView<S> a) { policy.value(a, a, {}); },
          "a cost that takes its gradient as a vector writes only to a copy; take `auto& "
          "gradient`");
      detail::validate(policy);
      if constexpr (std::same_as<C, CrossEntropy>) {
        label_smoothing_ = policy.label_smoothing;
        select_binary_cross_entropy_ = detail::find_kernel_selector<Table, CrossEntropy>();
      }
      needs_positive_outputs_ = requires { requires C::needs_positive_outputs; };
      impl_ = {std::move(policy)};
    } else if constexpr (detail::VoidCost<C, S> || detail::VoidDerivative<C>) {
      static_assert(false,
                    "a cost's `value` and `derivative` must each end in a `return` statement");
    } else {
      static_assert(HasCostValue<C>, "a cost needs `T value(T a, T y) const`");
      static_assert(HasDerivative<C>, "a cost needs `T derivative(T a, T y) const`");
    }
  }

  /// The policy's `name`, "default" or "per-head".
  std::string_view name() const {
    return is_default_ ? "default" : multi_head_ ? "per-head" : impl_.name();
  }

  /// The values of the policy's `parameters()`, such as Huber's delta.
  std::vector<double> parameters() const { return impl_.parameters(); }

  /// @cond INTERNAL
  bool is_default() const { return is_default_; }
  const detail::MultiHeadCost<S>* multi_head() const { return multi_head_.get(); }  // or null
  bool is_masked() const { return is_masked_; }
  bool is_vector_cost() const { return is_vector_cost_; }
  bool is_cross_entropy() const { return impl_.template holds<CrossEntropy>(); }
  double label_smoothing() const { return label_smoothing_; }
  bool needs_positive_outputs() const { return needs_positive_outputs_; }

  // Whether there is one target for each output, and none is missing.
  bool has_plain_targets() const { return !is_masked_ && !is_vector_cost_; }

  // Whether it is Quadratic without a mask, unless the output is one that classifies.
  bool is_quadratic() const { return !is_masked_ && impl_.template holds<Quadratic>(); }

  // The size that the targets must have, if they have `actual_size` now.
  Index get_target_size(Index output_size, Index actual_size) const {
    if (multi_head_) return multi_head_->get_target_size(output_size);
    if (get_target_size_ != nullptr) return get_target_size_(impl_.address(), output_size);
    return is_vector_cost_ ? actual_size : output_size;
  }

  // Adds the calls that evaluate the cost, and seeds the backward pass.
  void plan(detail::PlanBuilder<S>& builder, const detail::LossSite<S>& site) const {
    if (multi_head_) return multi_head_->plan(builder);
    builder.add_gradient(site.value, plan_loss(builder, site, builder.get_value(site.value)));
  }

  detail::Slot plan_loss(detail::PlanBuilder<S>& builder, const detail::LossSite<S>& site,
                         const detail::Slot& outputs) const {
    return rule_(builder, site, outputs);
  }

  S evaluate(detail::Isa isa, const detail::LossParams<S>& params) const {
    return impl_.get_kernel(isa)(impl_.address(), params);
  }

  // For CrossEntropy and the default.
  auto select_binary_cross_entropy(detail::Isa isa) const {
    return select_binary_cross_entropy_(isa);
  }
  /// @endcond

 private:
  using Table = detail::CostTable<S>;

  detail::AnyPolicy<Table> impl_;
  std::shared_ptr<const detail::MultiHeadCost<S>> multi_head_;  // replaces impl_ for a PerHead
  detail::LossRules<S>::Rule rule_ = nullptr;
  Table::Pointer select_binary_cross_entropy_ = nullptr;
  Index (*get_target_size_)(const void*, Index) = nullptr;
  double label_smoothing_ = 0;
  bool is_default_ = false;
  bool is_masked_ = false;
  bool is_vector_cost_ = false;
  bool needs_positive_outputs_ = false;
};

}  // namespace ffwd

#include "ffwd/losses/loss_site.hpp"

#if !defined(FFWD_COMPILED)
#include "ffwd/losses/loss_rules_impl.hpp"
#endif

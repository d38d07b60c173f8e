// The type-erased value that holds any optimizer.
#pragma once

#include <memory>
#include <optional>

#include "ffwd/optimizers/layer_step.hpp"

namespace ffwd {

/// An elementwise optimizer, or an optimizer of whole layers.
template <class O, class S = double>
concept OptimizerPolicy = ElementwiseOptimizer<O> || LayerOptimizer<O, S>;

namespace detail {

template <class S>
class ParameterUpdater;
template <class S>
struct UpdaterParams;

// Each kind of optimizer has its own updater. They are defined in updater_factory_impl.hpp.
template <class S>
struct UpdaterFactory {
  static ParameterUpdater<S>* make_elementwise(const UpdaterParams<S>& params);
  static ParameterUpdater<S>* make_row_sparse(const UpdaterParams<S>& params);
  static ParameterUpdater<S>* make_layerwise(const UpdaterParams<S>& params);
};

template <class S>
class AnyOptimizer {
 public:
  // The addresses of a step's rules: for matrices, for the rows of a row-sparse one, and for
  // vectors.
  struct Rules {
    const void* dense;
    const void* row_sparse;
    const void* vector;
  };

  std::string_view name;
  double learning_rate = 0;
  int state_count = 0;
  bool is_plain_sgd =
      false;  // A zero gradient leaves a weight alone, and any other moves it in proportion.
  bool is_row_sparse = false;
  bool has_vector_rule = false;  // whether Rules::vector differs from Rules::dense
  bool is_vectorized = true;     // Otherwise its kernel has one lane.
  OptimizerTable<S>::Pointer select_kernel = nullptr;
  ParameterUpdater<S>* (*make_updater)(const UpdaterParams<S>&) = nullptr;

  virtual ~AnyOptimizer() = default;
  virtual AnyOptimizer* clone() const = 0;
  virtual std::vector<double> get_parameters() = 0;
  // A returned Rules would be copied with loads that are wider than its stores, which stalls.
  virtual void prepare(Index step, Rules& rules) = 0;

  // For an optimizer of whole layers, whose kernel then applies plain SGD to the direction.
  virtual LayerMemory get_memory(LayerShape shape) const = 0;
  virtual void direct(const LayerBlocks<S>& layer) const = 0;
};

template <class S, class O>
class OptimizerModel final : public AnyOptimizer<S> {
 public:
  explicit OptimizerModel(O policy) : policy_(std::move(policy)) {
    this->name = get_policy_name<O>();
    this->learning_rate = static_cast<double>(policy_.rate);
    this->state_count = Elementwise::states;
    this->is_plain_sgd = std::same_as<O, detail::PlainSgd>;
    this->is_row_sparse = has_row_rule;
    if constexpr (std::same_as<O, AdamW>) this->has_vector_rule = !policy_.decay_vectors;
    this->is_vectorized = HasDirection<Elementwise, AnyPack>;
    this->select_kernel = find_kernel_selector<OptimizerTable<S>, Elementwise>();
    if constexpr (is_layerwise)
      this->make_updater = &UpdaterFactory<S>::make_layerwise;
    else if constexpr (has_row_rule)
      this->make_updater = &UpdaterFactory<S>::make_row_sparse;
    else
      this->make_updater = &UpdaterFactory<S>::make_elementwise;
  }

  AnyOptimizer<S>* clone() const override { return new OptimizerModel(policy_); }
  std::vector<double> get_parameters() override { return get_policy_parameters(policy_); }

  void prepare([[maybe_unused]] Index step, AnyOptimizer<S>::Rules& rules) override {
    if constexpr (is_layerwise)
      rules.dense = &rule_.emplace();
    else if constexpr (std::same_as<O, Adam> || std::same_as<O, AdamW>)
      rules.dense = &rule_.emplace(policy_.prepare(step, decay_powers_));
    else
      rules.dense = &rule_.emplace(get_update_rule(policy_, step));
    rules.vector = &*rule_;
    if constexpr (has_row_rule)
      rules.row_sparse = &second_rule_.emplace(policy_.prepare_row_sparse(step));
    if constexpr (std::same_as<O, AdamW>) {
      if (this->has_vector_rule) rules.vector = &second_rule_.emplace(AdamW::remove_decay(*rule_));
    }
  }

  LayerMemory get_memory([[maybe_unused]] LayerShape shape) const override {
    if constexpr (is_layerwise) return policy_.memory(shape);
    return {};
  }

  void direct([[maybe_unused]] const LayerBlocks<S>& layer) const override {
    if constexpr (is_layerwise) policy_.direct(LayerStep<S>(layer));
  }

 private:
  static constexpr bool is_layerwise = LayerOptimizer<O, S>;
  static constexpr bool has_row_rule =
      requires(const O& optimizer) { optimizer.prepare_row_sparse(Index{}); };
  using Elementwise = std::conditional_t<is_layerwise, PlainSgd, O>;

  O policy_;
  DecayPowers decay_powers_;
  std::optional<UpdateRule<Elementwise>> rule_;
  std::optional<UpdateRule<Elementwise>> second_rule_;  // for sparse rows, or for vectors
};

// A cost, which is easily written in an optimizer's place.
template <class C>
concept MistakenCost = requires(const C cost, double x) { cost.value(x, x); } ||
                       requires(const C cost) { cost.label_smoothing; };

template <class O>
concept VoidDirection = requires(const O optimizer, double x, State<double, O::states> state) {
  { get_update_rule(optimizer, 1).direction(x, x, state) } -> std::same_as<void>;
};

}  // namespace detail

/// Holds any optimizer. The state of a run belongs to its Trainer, not to this value.
template <std::floating_point S>
class Optimizer {
 public:
  /// Copies `policy`, and throws Error if its fields are out of range.
  template <class O>
    requires HasRate<O> || HasStates<O> || detail::MistakenCost<O>
  Optimizer(O policy) {
    if constexpr (OptimizerPolicy<O, S>) {
      detail::validate(policy);
      detail::check_positive(policy.rate, "the optimizer's rate");
      if constexpr (std::same_as<O, Sgd>) {
        if (policy.momentum == 0)
          impl_.reset(new detail::OptimizerModel<S, detail::PlainSgd>({policy.rate}));
      }
      if (!impl_) impl_.reset(new detail::OptimizerModel<S, O>(std::move(policy)));
    } else if constexpr (detail::MistakenCost<O>) {
      static_assert(false,
                    "this is a cost, not an optimizer; write `.cost = ...`, and `.optimizer = "
                    "Adam{}` or another optimizer");
    } else if constexpr (detail::VoidDirection<O>) {
      static_assert(false, "an optimizer's `direction` must end in a `return` statement");
    } else {
      static_assert(HasRate<O>, "an optimizer needs a field `double rate`");
      static_assert(HasStates<O>,
                    "an optimizer needs `static constexpr int states`, or else `LayerMemory "
                    "memory(LayerShape) const` and `void direct(const LayerStep<S>&) const`");
      static_assert(
          HasDirection<O>,
          "an optimizer needs `T direction(T weight, T gradient, State<T, states>&) const`");
    }
  }

  /// Each copy has its own prepared rule, so that two trainers can share options.
  Optimizer(const Optimizer& other) : impl_(other.impl_->clone()) {}

  /// Leaves this optimizer unchanged if it throws.
  Optimizer& operator=(const Optimizer& other) {
    if (this != &other) impl_.reset(other.impl_->clone());
    return *this;
  }

  ~Optimizer() = default;

  /// The policy's `name`, or else that of its type.
  std::string_view name() const { return impl_->name; }

  /// The values of the policy's `parameters()`, such as Adam's beta1.
  std::vector<double> parameters() const { return impl_->get_parameters(); }

  /// The policy's `rate`.
  double initial_rate() const { return impl_->learning_rate; }

  /// @cond INTERNAL
  detail::AnyOptimizer<S>& impl() const { return *impl_; }
  /// @endcond

 private:
  std::unique_ptr<detail::AnyOptimizer<S>> impl_;
};

}  // namespace ffwd

#include "ffwd/optimizers/parameter_updater.hpp"

#if !defined(FFWD_COMPILED)
#include "ffwd/optimizers/updater_factory_impl.hpp"
#endif

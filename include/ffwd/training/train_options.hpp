// The options of a training run.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ffwd/data/batch.hpp"
#include "ffwd/data/dataset.hpp"
#include "ffwd/data/view.hpp"
#include "ffwd/losses/cost.hpp"
#include "ffwd/network/precision.hpp"
#include "ffwd/optimizers/optimizer.hpp"
#include "ffwd/training/dropout_rate.hpp"
#include "ffwd/training/report.hpp"
#include "ffwd/training/schedule.hpp"
#include "ffwd/training/terms/target_jacobians.hpp"

namespace ffwd {

/// A reference to validation data, which must outlive the run.
template <std::floating_point S>
class Validation {
  using Visitor = detail::FunctionRef<void(const detail::Batch<S>&)>;

 public:
  /// No validation data.
  Validation() = default;

  /// Refers to `dataset`.
  template <std::floating_point T, class... DataKinds>
  Validation(const Dataset<T, DataKinds...>& dataset)
      : data_(&dataset), visit_([](const void* address, Index output_size, const Visitor& visitor) {
          const auto& data = *static_cast<const Dataset<T, DataKinds...>*>(address);
          visitor(detail::make_batch<S>(data.inputs, data.targets, output_size));
        }) {
    static_assert(std::same_as<T, S>,
                  "validation data is not copied, so it needs the network's scalar; cast it first");
  }
  /// A reference to a temporary would dangle.
  template <std::floating_point T, class... DataKinds>
  Validation(const Dataset<T, DataKinds...>&&) = delete;

  /// Whether there is validation data.
  explicit operator bool() const { return data_ != nullptr; }

  /// @cond INTERNAL
  // Calls visitor(batch) with the current contents of the data, if there is any.
  void visit(Index output_size, const Visitor& visitor) const {
    if (data_ != nullptr) visit_(data_, output_size, visitor);
  }
  /// @endcond

 private:
  const void* data_ = nullptr;
  void (*visit_)(const void*, Index, const Visitor&) = nullptr;
};

/// The validation score that early stopping monitors.
enum class Monitor {
  Cost,      ///< EpochReport::validation_cost.
  Accuracy,  ///< EpochReport::validation_accuracy.
};

/// Ends a run when the validation score stops improving, and restores the best weights.
struct EarlyStopping {
  Count patience = 0;  ///< The number of epochs without improvement that ends it. 0 disables it.
  Monitor monitor = Monitor::Cost;  ///< The validation score.
  double min_gain = 0;              ///< The minimum change that counts as an improvement.
};

/// Holds a callable `(inputs, targets, seed)` that modifies a copy of each batch in place. `seed`
/// differs between steps, and is the same in a rerun.
template <std::floating_point S>
class Transform {
 public:
  /// No transform.
  Transform() = default;
  /// The same.
  Transform(std::nullptr_t) {}

  /// Stores `function`.
  template <std::invocable<MatrixView<S>, MatrixView<S>, std::uint64_t> F>
  Transform(F function) {
    // Only a matrix can be made from {}; a view cannot, and `auto` cannot be deduced from it.
    static_assert(
        !requires(MatrixView<S> view) { function({}, view, std::uint64_t{}); } &&
            !requires(MatrixView<S> view) { function(view, {}, std::uint64_t{}); },
        "a transform that takes matrices changes only its own copies; take `auto inputs, auto "
        "targets`");
    if constexpr (std::same_as<F,
                               std::function<void(MatrixView<S>, MatrixView<S>, std::uint64_t)>>) {
      if (!function) return;
    }
    call_ = [function = std::move(function)](const detail::Block<S>& inputs,
                                             const detail::Block<S>& targets,
                                             std::uint64_t seed) mutable {
      function(detail::make_matrix_view(inputs, "a batch is features x samples"),
               detail::make_matrix_view(targets, "a batch is outputs x samples"), seed);
    };
  }

  /// Whether it holds a callable.
  explicit operator bool() const { return static_cast<bool>(call_); }

  /// @cond INTERNAL
  void operator()(const detail::Block<S>& inputs, const detail::Block<S>& targets,
                  std::uint64_t seed) const {
    call_(inputs, targets, seed);
  }
  /// @endcond

 private:
  std::function<void(const detail::Block<S>&, const detail::Block<S>&, std::uint64_t)> call_;
};

/// The options of `train()` and of a Trainer.
template <std::floating_point S>
struct TrainOptions {
  Count epochs = 10;                ///< Passes over the data in each `train()`.
  Count batch_size = 32;            ///< Samples in each step.
  Cost<S> cost{};                   ///< By default, the one that suits the output activation.
  Optimizer<S> optimizer = Adam{};  ///< The update rule, with its learning rate.
  Schedule schedule{};              ///< A factor for the learning rate over time.
  double l1 = 0;                    ///< Adds l1 Σ |W| to the cost. Biases are not penalized.
  double l2 = 0;                    ///< Adds (l2 / 2) Σ W² to the cost.
  DropoutRate<S> dropout{};         ///< Probability, in [0, 1), of zeroing each hidden activation.
  double clip_norm = 0;             ///< The maximum Euclidean norm of the gradient, or 0 for none.
  double average =
      0;  ///< The decay of a moving average of the weights, which the network then holds.
  std::vector<double>
      layer_rates{};  ///< A factor for each dense layer's rate. 0 freezes the layer.
  std::vector<double> sample_weights{};  ///< A factor for each sample's cost.
  std::vector<double> class_weights{};   ///< A factor for each class's cost.
  Transform<S> transform{};              ///< Augments a copy of each batch.
  Validation<S> validation{};            ///< Data that is scored after each epoch.
  EarlyStopping early_stopping{};        ///< Ends the run when that score stops improving.
  Seed seed = 0;                         ///< Of the shuffles, of dropout and of the transform.
  Count threads =
      0;  ///< Maximum thread count. 0 selects it from the available cores and the work per step.
  EpochCallback on_epoch{};                   ///< Receives each epoch's report.
  Precision precision{};                      ///< Bfloat16 and Int16 permit products in fewer bits.
  TargetJacobians<S> target_jacobians{};      ///< The derivatives that the network should have.
  double jacobian_weight = 1;                 ///< A factor for their cost.
  TargetJacobians<S> validation_jacobians{};  ///< The same for the validation data.
};

}  // namespace ffwd

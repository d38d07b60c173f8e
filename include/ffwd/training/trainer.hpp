// Mini-batch training.
#pragma once

#include <algorithm>
#include <memory>

#include "ffwd/losses/batch_cost.hpp"
#include "ffwd/network/network.hpp"
#include "ffwd/training/terms/condition_list.hpp"
#include "ffwd/training/training_loop.hpp"

namespace ffwd {

/// `bool source(Index index, Dataset<S>& batch)` fills `batch` with batch number `index` of an
/// epoch, counted from 0, or returns false at the epoch's end.
template <class F, class S>
concept SourceFunction =
    !SampleData<std::remove_cvref_t<F>> && std::is_invocable_r_v<bool, F&, Index, Dataset<S>&>;

/// Trains the network that it refers to. Owns the optimizer's state, the plans, their memory and
/// the threads.
template <std::floating_point S>
class Trainer {
 public:
  /// Checks `options`, and plans every batch size up to theirs. `net` must outlive the trainer.
  explicit Trainer(Network<S>& net, const detail::NonDeduced<TrainOptions<S>>& options = {})
      : Trainer(net, options, std::make_unique<detail::Collective<S>>()) {}
  explicit Trainer(Network<S>&&, const TrainOptions<S>& = {}) = delete;

  /// @name Moving
  /// @{

  /// A move allocates nothing. The new trainer refers to the same network.
  Trainer(Trainer&&) noexcept = default;
  Trainer& operator=(Trainer&&) noexcept = default;
  /// @}
  ~Trainer() = default;

  /// @name Steps
  /// @{

  /// One update from all the samples given. Returns their mean cost before it.
  template <std::floating_point T = S, class... DataKinds>
  double step(const Dataset<T, DataKinds...>& data) {
    return step(data.inputs, data.targets);
  }
  double step(const Samples<S>& inputs, const Targets<S>& targets) {
    return run_collectively([&] { return loop_->step(make_batch(inputs, targets), nullptr); });
  }
  /// @cond INTERNAL
  // The same without the conversions, which would be a tenth of a tiny network's step.
  template <Expression<S> Inputs, Expression<S> Outputs>
    requires detail::HasColumns<Inputs> && detail::HasColumns<Outputs>
  double step(const Inputs& inputs, const Outputs& targets) {
    detail::require_uniform_eigen_alignment();
    detail::Batch<S> batch{detail::view_columns(inputs.derived()),
                           detail::view_columns(targets.derived())};
    if (loop().ranks.size() == 1) return loop_->step(std::move(batch), nullptr);
    return run_collectively([&] { return loop_->step(std::move(batch), nullptr); });
  }
  /// @endcond
  double step(const Samples<S>& inputs, const Targets<S>& targets,
              std::span<const double> weights) {
    return run_collectively([&] { return loop_->step(make_batch(inputs, targets), &weights); });
  }
  /// @}

  /// One update from the caller's own cost, in the user's units. Its gradient starts as zeros.
  template <BatchCostFunction<S> F>
  double step(const Samples<S>& inputs, F&& cost) {
    return detail::with_batch_cost<S>(cost, [&](const detail::BatchCost<S>& callback) {
      return run_collectively([&] { return loop_->step_callback(inputs.view(), callback); });
    });
  }

  /// One update from a gradient that the caller has computed. Several ranks' gradients are
  /// averaged.
  void apply(const Gradient<S>& gradient) {
    loop().ranks.run_collectively([&] { loop_->apply(detail::Access::values(gradient)); });
  }

  /// @name Epochs
  /// @{

  /// One pass over the data in shuffled batches, or over a source's batches. Returns the mean cost.
  template <std::floating_point T = S, class... DataKinds>
  double epoch(const Dataset<T, DataKinds...>& data) {
    return epoch(data.inputs, data.targets);
  }
  double epoch(const Samples<S>& inputs, const Targets<S>& targets) {
    return run_epoch({make_batch(inputs, targets)});
  }
  template <SourceFunction<S> Source>
  double epoch(Source&& source) {
    return run_on_stream(source, &Trainer::run_epoch);
  }
  double epoch(const Conditions<S>& conditions) {
    return run_epoch({.conditions = conditions.terms});
  }
  double epoch(const Samples<S>& inputs, const Targets<S>& targets,
               const Conditions<S>& conditions) {
    return run_epoch({make_batch(inputs, targets), nullptr, conditions.terms});
  }
  /// @}

  /// @name Runs
  /// @{

  /// Runs `epochs` more epochs, unless `on_epoch` or early stopping ends the run sooner.
  template <std::floating_point T = S, class... DataKinds>
  History train(const Dataset<T, DataKinds...>& data) {
    return train(data.inputs, data.targets);
  }
  History train(const Samples<S>& inputs, const Targets<S>& targets) {
    return run_epochs({make_batch(inputs, targets)});
  }
  template <SourceFunction<S> Source>
  History train(Source&& source) {
    return run_on_stream(source, &Trainer::run_epochs);
  }
  History train(const Conditions<S>& conditions) {
    return run_epochs({.conditions = conditions.terms});
  }
  History train(const Samples<S>& inputs, const Targets<S>& targets,
                const Conditions<S>& conditions) {
    return run_epochs({make_batch(inputs, targets), nullptr, conditions.terms});
  }
  /// @}

  /// The lowest precision in which a product of dense layer `l` runs, on a full batch.
  Precision precision(Count l) const {
    const Index layer = loop().model().layout().get_dense_layer(l).layer;
    const detail::List<Index>& layers = get_full_batch_plan().low_precision_layers;
    return std::ranges::find(layers, layer) == layers.end() ? Precision::Full
                                                            : loop_->options.precision;
  }
  /// The same for any layer.
  Precision precision() const {
    return get_full_batch_plan().low_precision_layers.empty() ? Precision::Full
                                                              : loop_->options.precision;
  }

  /// The calls of a step on a full batch of dense samples, as in Network::describe_plan().
  std::string describe_plan() const { return loop().describe_plan(); }

  /// The learning rate that a schedule multiplies.
  double rate() const { return loop().state.rate; }
  /// Sets it for the following steps.
  void set_rate(double rate) { loop().state.set_rate(rate); }

 protected:
  /// @cond INTERNAL
  Trainer(Network<S>& net, const TrainOptions<S>& options,
          std::unique_ptr<detail::Collective<S>> ranks)
      : net_(&net), ranks_(std::move(ranks)) {
    const detail::FpTrapGuard<S> fp_trap_guard;  // The workers start with this thread's mode.
    ranks_->run_collectively([&] {
      loop_.reset(new detail::TrainingLoop<S>(detail::Access::model(net), options, *ranks_));
    });
  }

  detail::Batch<S> make_batch(const Samples<S>& inputs, const Targets<S>& targets) const {
    return detail::make_batch(inputs, targets, loop().output_size());
  }
  /// @endcond

 private:
  friend struct detail::Access;

  detail::TrainingLoop<S>& loop() const {
    if (loop_ == nullptr) detail::throw_error({"the Trainer was moved from"});
    return *loop_;
  }

  const detail::ExecutionPlan<S>& get_full_batch_plan() const {
    return loop().get_plan(loop().options.batch_size);
  }

  template <class Work>
  auto run_collectively(const Work& work) {
    if (loop().ranks.size() == 1) return work();
    decltype(work()) result{};
    ranks_->run_collectively([&] { result = work(); });
    return result;
  }

  double run_epoch(const detail::EpochData<S>& data) {
    return run_collectively([&] { return loop_->epoch(data); });
  }

  History run_epochs(const detail::EpochData<S>& data) {
    loop().state.begin(loop().options.epochs);
    return run_collectively([&] { return loop_->train(data, [] {}); });
  }

  template <class Source, class Run>
  auto run_on_stream(Source& source, Run run) {
    static_assert(
        !requires { source(Index{}, {}); },
        "a source that takes its batch by value fills only a copy; take `Dataset<S>& batch`");
    Dataset<S> data;
    const auto read_batch = [&](Index index, detail::Batch<S>& batch) {
      const bool has_batch = source(index, data);
      batch = {detail::view_columns(data.inputs), detail::view_columns(data.targets)};
      return has_batch;
    };
    const detail::BatchStream<S> stream = read_batch;
    return (this->*run)({.stream = &stream});
  }

  Network<S>* net_;
  std::unique_ptr<detail::Collective<S>> ranks_;
  std::unique_ptr<detail::TrainingLoop<S>> loop_;
};

/// Makes a Trainer, and runs it on `data`.
template <std::floating_point S, std::floating_point T = S, class... DataKinds>
History train(Network<S>& net, const Dataset<T, DataKinds...>& data,
              const detail::NonDeduced<TrainOptions<S>>& options = {}) {
  return Trainer<S>(net, options).train(data);
}

/// The same, with separate inputs and targets.
template <std::floating_point S>
History train(Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
              const detail::NonDeduced<Targets<S>>& targets,
              const detail::NonDeduced<TrainOptions<S>>& options = {}) {
  return Trainer<S>(net, options).train(inputs, targets);
}

/// The same, with a source of batches.
template <std::floating_point S, SourceFunction<S> Source>
History train(Network<S>& net, Source&& source,
              const detail::NonDeduced<TrainOptions<S>>& options = {}) {
  return Trainer<S>(net, options).train(source);
}

}  // namespace ffwd

// Data-parallel training over MPI: each rank holds one shard of the data. Requires MPI and
// nlohmann/json. Every function is collective, and an exception on one rank is rethrown on all
// ranks.
#pragma once

#include <memory>

#include "ffwd/io/checkpoint/checkpoint.hpp"
#include "ffwd/mpi/communicator.hpp"
#include "ffwd/network/scaling.hpp"

namespace ffwd {

/// A Trainer whose batches span all ranks. `batch_size` is the mean sample count per rank.
/// `sample_weights` and `validation` are per rank; all other options must be equal on all ranks.
template <Storable S>
class MpiTrainer : public Trainer<S> {
 public:
  /// Throws on all ranks if they differ in `net`, `options` or the instruction set.
  MpiTrainer(Network<S>& net, const detail::NonDeduced<TrainOptions<S>>& options, MPI_Comm comm)
      : Trainer<S>(net, limit_to_thread_level(options),
                   std::make_unique<detail::Communicator<S>>(comm)) {
    get_loop().ranks.run_collectively([&] {
      if (options.threads > 1 && get_loop().options.threads == 1)
        detail::throw_error(
            {"threads is ", Index{options.threads},
             " but the MPI thread level is MPI_THREAD_SINGLE; call MPI_Init_thread with "
             "MPI_THREAD_FUNNELED"});
      check_settings_match();
    });
  }

  using Trainer<S>::train;

  /// Trains on this rank's `shard`, and resumes from `checkpoint` if its file exists. Only rank 0
  /// accesses the file. Resuming requires the same shards on the same ranks.
  template <class... DataKinds>
  History train(const Dataset<S, DataKinds...>& shard, const Checkpoint& checkpoint) {
    return train(shard.inputs, shard.targets, checkpoint);
  }

  /// The same, with separate inputs and targets.
  History train(const Samples<S>& inputs, const Targets<S>& targets, const Checkpoint& checkpoint) {
    return run_epochs([&] { return detail::EpochData<S>{this->make_batch(inputs, targets)}; },
                      checkpoint);
  }

  /// The same, on conditions. All ranks pass the same formulas and weights, and their own points.
  History train(const Conditions<S>& conditions, const Checkpoint& checkpoint) {
    return run_epochs([&] { return detail::EpochData<S>{.conditions = conditions.terms}; },
                      checkpoint);
  }

  /// The same, on data and conditions.
  History train(const Samples<S>& inputs, const Targets<S>& targets,
                const Conditions<S>& conditions, const Checkpoint& checkpoint) {
    return run_epochs(
        [&] {
          return detail::EpochData<S>{this->make_batch(inputs, targets), nullptr, conditions.terms};
        },
        checkpoint);
  }

 private:
  // get_data() may throw on one rank alone, so it runs collectively too.
  History run_epochs(const detail::FunctionRef<detail::EpochData<S>()>& get_data,
                     const Checkpoint& checkpoint) {
    History history;
    get_loop().ranks.run_collectively([&] {
      const detail::EpochData<S> data = get_data();
      if (get_loop().ranks.any(!checkpoint.path.empty())) {
        history = detail::CheckpointedRun<S>(*this, data, checkpoint).train();
      } else {
        get_loop().state.begin(get_loop().options.epochs);
        history = get_loop().train(data, [] {});
      }
    });
    return history;
  }

  detail::TrainingLoop<S>& get_loop() { return detail::Access::loop<Trainer<S>>(*this); }

  // Under MPI_THREAD_SINGLE a process must have no second thread, even one that never calls MPI.
  static TrainOptions<S> limit_to_thread_level(TrainOptions<S> options) {
    int thread_level = MPI_THREAD_SINGLE;
    if (detail::Communicator<S>::is_mpi_active()) MPI_Query_thread(&thread_level);
    if (thread_level < MPI_THREAD_FUNNELED && options.threads >= 0) options.threads = 1;
    return options;
  }

  void check_settings_match() {
    using namespace detail;
    Json local_settings = get_settings_json(get_loop());
    for (const char* key : per_rank_settings) local_settings.erase(key);
    local_settings["validation"] = static_cast<bool>(get_loop().options.validation);
    local_settings["the starting weights"] = get_loop().state.seed;  // their hash
    local_settings["the instruction set, which FFWD_ISA caps"] = get_loop().model().isa;
    std::string text = local_settings.dump();
    get_loop().ranks.broadcast(text, 0);
    const Json root_settings = Json::parse(text);
    for (const auto& setting : local_settings.items()) {
      if (root_settings.value(setting.key(), Json()) != setting.value())
        throw_error({"rank ", get_loop().ranks.rank(), " differs from rank 0 in ", setting.key()});
    }
    get_loop().ranks.check_models_match(get_loop().model(), false);
  }
};

/// Trains `net` on the shards of all ranks of `comm`. See MpiTrainer.
template <Storable S, class... DataKinds>
History train(Network<S>& net, const Dataset<S, DataKinds...>& shard,
              const detail::NonDeduced<TrainOptions<S>>& options, MPI_Comm comm,
              const Checkpoint& checkpoint = {}) {
  return MpiTrainer<S>(net, options, comm).train(shard, checkpoint);
}

/// The same, with separate inputs and targets.
template <Storable S>
History train(Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
              const detail::NonDeduced<Targets<S>>& targets,
              const detail::NonDeduced<TrainOptions<S>>& options, MPI_Comm comm,
              const Checkpoint& checkpoint = {}) {
  return MpiTrainer<S>(net, options, comm).train(inputs, targets, checkpoint);
}

/// The same, on conditions, of which each rank holds its own points.
template <Storable S>
History train(Network<S>& net, const detail::NonDeduced<Conditions<S>>& conditions,
              const detail::NonDeduced<TrainOptions<S>>& options, MPI_Comm comm,
              const Checkpoint& checkpoint = {}) {
  return MpiTrainer<S>(net, options, comm).train(conditions, checkpoint);
}

/// The same, on a shard of data and conditions.
template <Storable S, class... DataKinds>
History train(Network<S>& net, const Dataset<S, DataKinds...>& shard,
              const detail::NonDeduced<Conditions<S>>& conditions,
              const detail::NonDeduced<TrainOptions<S>>& options, MPI_Comm comm,
              const Checkpoint& checkpoint = {}) {
  return MpiTrainer<S>(net, options, comm)
      .train(shard.inputs, shard.targets, conditions, checkpoint);
}

namespace detail {

template <class S>
void fit_scaling_collectively(Network<S>& net, const SampleView<S>& inputs,
                              const SampleView<S>* targets, MPI_Comm comm) {
  Communicator<S> ranks(comm);
  std::pair<Scaling<S>, std::optional<Scaling<S>>> scalings;
  ranks.run_collectively(
      [&] { scalings = compute_scalings(Access::model(net), inputs, targets, ranks); });
  set_scaling(net, scalings.first, scalings.second);
}

}  // namespace detail

/// Standardises the inputs of `net`, with statistics over the samples of all ranks of `comm`.
template <Storable S>
void fit_scaling(Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs, MPI_Comm comm) {
  detail::fit_scaling_collectively<S>(net, inputs.view(), nullptr, comm);
}

/// Standardises the inputs and the targets, with statistics over all ranks of `comm`.
template <Storable S>
void fit_scaling(Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                 const detail::NonDeduced<Targets<S>>& targets, MPI_Comm comm) {
  const detail::Batch<S> data = detail::make_batch(inputs, targets, net.output_size());
  detail::fit_scaling_collectively(net, data.inputs, &data.targets, comm);
}

/// The same, for a Dataset.
template <Storable S, class... DataKinds>
void fit_scaling(Network<S>& net, const Dataset<S, DataKinds...>& shard, MPI_Comm comm) {
  fit_scaling(net, shard.inputs, shard.targets, comm);
}

}  // namespace ffwd

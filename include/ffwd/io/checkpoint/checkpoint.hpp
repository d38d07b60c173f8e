// Saves and resumes training. Needs nlohmann/json.
#pragma once

#include <filesystem>

#include "ffwd/core/system/atomic_file.hpp"
#include "ffwd/io/checkpoint/bundle.hpp"
#include "ffwd/io/checkpoint/checkpointed_run.hpp"

namespace ffwd {

/// Writes the trainer and its network atomically, for a caller's own loop of `step()` or `epoch()`.
template <Storable S>
void save_checkpoint(Trainer<S>& trainer, const std::filesystem::path& path) {
  detail::write_atomically(path, [&](std::ostream& out) { detail::write_part(trainer, out); });
}

/// Restores the trainer and its network. The trainer must have the options of the saved one.
template <Storable S>
void load_checkpoint(Trainer<S>& trainer, const std::filesystem::path& path) {
  detail::with_error_context(detail::get_load_context(path), [&] {
    detail::Safetensors file{detail::InputFile(path)};
    const detail::CommitFunction commit = detail::read_part(trainer, file);
    commit();
  });
}

/// Writes several trainers and networks to one file, atomically, as in
/// `save_checkpoint({&actor_trainer, &critic_trainer, &target_network}, path)`.
inline void save_checkpoint(const std::vector<CheckpointPart>& parts,
                            const std::filesystem::path& path) {
  detail::write_atomically(path, [&](std::ostream& out) { detail::write_bundle(parts, out); });
}

/// Restores all of `parts`, which must be in the order in which they were saved. After an Error
/// none has changed.
inline void load_checkpoint(const std::vector<CheckpointPart>& parts,
                            const std::filesystem::path& path) {
  detail::with_error_context(detail::get_load_context(path), [&] {
    detail::Safetensors file{detail::InputFile(path)};
    detail::read_bundle(parts, file);
  });
}

/// Trains, and saves checkpoints. If the file exists, the run resumes from it, with results that
/// are bit-identical to an uninterrupted run's. A file of any other run throws Error, and is
/// unchanged.
template <Storable S>
History train(Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
              const detail::NonDeduced<Targets<S>>& targets,
              const detail::NonDeduced<TrainOptions<S>>& options, const Checkpoint& checkpoint) {
  Trainer<S> trainer(net, options);
  return detail::CheckpointedRun<S>(
             trainer, {detail::make_batch(inputs, targets, net.output_size())}, checkpoint)
      .train();
}

/// The same for a Dataset.
template <Storable S, std::floating_point T = S, class... DataKinds>
History train(Network<S>& net, const Dataset<T, DataKinds...>& data,
              const detail::NonDeduced<TrainOptions<S>>& options, const Checkpoint& checkpoint) {
  return train(net, data.inputs, data.targets, options, checkpoint);
}

/// The same, on conditions. Points that `on_epoch` has replaced are saved, and resuming puts them
/// back into the conditions.
template <Storable S>
History train(Network<S>& net, const detail::NonDeduced<Conditions<S>>& conditions,
              const detail::NonDeduced<TrainOptions<S>>& options, const Checkpoint& checkpoint) {
  Trainer<S> trainer(net, options);
  return detail::CheckpointedRun<S>(trainer, {.conditions = conditions.terms}, checkpoint).train();
}

/// The same, on data and conditions.
template <Storable S, std::floating_point T, class... DataKinds>
History train(Network<S>& net, const Dataset<T, DataKinds...>& data,
              const detail::NonDeduced<Conditions<S>>& conditions,
              const detail::NonDeduced<TrainOptions<S>>& options, const Checkpoint& checkpoint) {
  Trainer<S> trainer(net, options);
  return detail::CheckpointedRun<S>(
             trainer,
             {detail::make_batch<S>(data.inputs, data.targets, net.output_size()), nullptr,
              conditions.terms},
             checkpoint)
      .train();
}

}  // namespace ffwd

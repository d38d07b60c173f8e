// One checkpoint file for several trainers and networks. Each is a complete file of its own, which
// is stored as a tensor of bytes, so the parts may differ in scalar type and format version.
#pragma once

#include <functional>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "ffwd/io/checkpoint/trainer_file.hpp"
#include "ffwd/training/trainer.hpp"

namespace ffwd {
namespace detail {

// Applies a file that has been read and checked. It neither allocates nor throws.
using CommitFunction = std::function<void()>;

template <class S>
void write_part(Trainer<S>& trainer, std::ostream& out) {
  TrainingLoop<S>& loop = Access::loop(trainer);
  write_checkpoint(Access::get_network(trainer), loop, {{"settings", get_settings_json(loop)}}, {},
                   false, out);
}

template <class S>
void write_part(const Network<S>& net, std::ostream& out) {
  make_native_writer(net).write(out);
}

template <class S>
CommitFunction read_part(Trainer<S>& trainer, Safetensors& file) {
  TrainingLoop<S>& loop = Access::loop(trainer);
  return [&trainer, &loop,
          saved =
              std::make_shared<SavedRun<S>>(read_checkpoint(loop, get_settings_json(loop), file))] {
    Access::get_network(trainer) = std::move(saved->net);
    std::move(*saved).apply_to(loop);
  };
}

template <class S>
CommitFunction read_part(Network<S>& net, Safetensors& file) {
  if (file.metadata.contains("ffwd.trainer"))
    throw_error({"it holds a Trainer, but a Network was passed"});
  const FpTrapGuard<S> fp_trap_guard;
  const auto saved = std::make_shared<Network<S>>(read_network_like(Access::model(net), file));
  file.check_all_extracted();
  return [&net, saved] { net = std::move(*saved); };
}

}  // namespace detail

/// A pointer to a `Trainer`, or to a `Network` that has no trainer, such as a target network.
class CheckpointPart {
 public:
  /// The trainer and its network.
  template <Storable S>
  CheckpointPart(Trainer<S>* trainer) {
    bind(trainer);
  }
  /// The network alone.
  template <Storable S>
  CheckpointPart(Network<S>* net) {
    bind(net);
  }

  /// @cond INTERNAL
  std::function<void(std::ostream&)> write;
  std::function<detail::CommitFunction(detail::Safetensors&)> read;
  /// @endcond

 private:
  template <class Part>
  void bind(Part* part) {
    if (part == nullptr)
      detail::throw_error({"a checkpoint's part is null; expected a Trainer or a Network"});
    write = [part](std::ostream& out) { detail::write_part(*part, out); };
    read = [part](detail::Safetensors& file) { return detail::read_part(*part, file); };
  }
};

namespace detail {

inline void write_bundle(const std::vector<CheckpointPart>& parts, std::ostream& out) {
  check_count(1, std::ssize(parts), "the number of parts");
  SafetensorsWriter<float> file;
  file.metadata = {{"ffwd.version", "2"}, {"ffwd.parts", str_cat({parts.size()})}};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    std::ostringstream bytes;
    bytes.exceptions(std::ios::badbit);  // It would otherwise swallow std::bad_alloc.
    with_error_context(str_cat({"in parts[", i, "]"}), [&] { parts[i].write(bytes); });
    file.add_bytes(str_cat({"part", i}), std::move(bytes).str());
  }
  file.write(out);
}

// Changes no part until all have been read and checked.
inline void read_bundle(const std::vector<CheckpointPart>& parts, Safetensors& file) {
  if (!file.metadata.contains("ffwd.parts"))
    throw_error({"it was not saved from a list of parts; pass one trainer, without braces"});
  verify_version_and_checksum(file);
  if (file.tensors.size() != parts.size())
    throw_error({"it has ", file.tensors.size(), " parts, but ", parts.size(), " were passed"});
  std::vector<CommitFunction> commits;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    with_error_context(str_cat({"in parts[", i, "]"}), [&] {
      Safetensors part(file.tensors[str_cat({"part", i})].bytes);
      commits.push_back(parts[i].read(part));
    });
  }
  for (const CommitFunction& commit : commits) commit();
}

}  // namespace detail
}  // namespace ffwd

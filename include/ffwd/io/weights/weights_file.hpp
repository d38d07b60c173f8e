// The file that load() or load_weights() reads: safetensors, or a ZIP archive. It is read once.
#pragma once

#include <optional>

#include "ffwd/io/safetensors/native.hpp"
#include "ffwd/io/weights/classification.hpp"

namespace ffwd::detail {

using ReadZip = NamedTensors (*)(std::string_view);

inline NamedTensors reject_zip(std::string_view /*bytes*/) {
  throw_error(
      {"it is a ZIP archive, as torch.save and numpy.savez write; to read it, link ffwd::zip"});
}

class WeightsFile {
 public:
  // After a safetensors file, leaves the stream just past it.
  WeightsFile(std::istream& in, ReadZip read_zip, Index size_hint = 0) {
    std::string start = read_stream(in, 8);
    if (is_zip(start)) {
      start += read_stream(in, max_model_bytes, size_hint);
      tensors_ = read_zip(start);
    } else {
      collect_tensors(safetensors_.emplace(start, in, size_hint));
    }
  }

  WeightsFile(InputFile file, ReadZip read_zip) : WeightsFile(file.stream, read_zip, file.size) {
    file.expect_end();
  }

  // Holds views of `bytes`.
  WeightsFile(std::string_view bytes, ReadZip read_zip) {
    if (is_zip(bytes))
      tensors_ = read_zip(bytes);
    else
      collect_tensors(safetensors_.emplace(bytes));
  }

  // Null unless ffwd saved it.
  Safetensors* native() {
    return safetensors_ && is_native(*safetensors_) ? &*safetensors_ : nullptr;
  }

  // Excludes a checkpoint's training state.
  const NamedTensors& tensors() const { return tensors_; }

  // Prepares a native file for load_weights(): verifies it and reads the ε of its norms. If
  // `options` selects the whole model, adds the file's scalings to it.
  void prepare_native_import(WeightOptions& options) {
    verify_native(*safetensors_);
    tensors_.epsilons = read_epsilons(*safetensors_);
    for (const auto& [prefix, names] : {std::pair("input_scaling", &options.input_scaling),
                                        std::pair("target_scaling", &options.target_scaling)}) {
      const ScalingNames saved{str_cat({prefix, ".mean"}), str_cat({prefix, ".deviation"})};
      if (options.layers.empty() && names->empty() && safetensors_->tensors.contains(saved.mean) &&
          !has_any_name_prefix(saved.mean, options.ignore))
        *names = saved;
    }
  }

 private:
  // Read as the length of a safetensors header, both signatures exceed its limit.
  static bool is_zip(std::string_view start) {
    if (start.starts_with("\x80\x02\x8A\x0A"))
      throw_error(
          {"it is in the format of PyTorch before 1.6; save it again with "
           "torch.save(torch.load(path), new_path)"});
    return start.starts_with("PK\3\4");
  }

  void collect_tensors(const Safetensors& file) {
    tensors_.format = is_native(file) ? WeightsFormat::ffwd : WeightsFormat::safetensors;
    for (const auto& [name, tensor] : file.tensors) {
      if (!is_native(file) || !name.starts_with("trainer."))
        tensors_.tensors.push_back({tensor, name});
    }
    // safetensors.torch.save_model stores tied tensors once, and maps the other names to that one
    // in the metadata.
    ExpansionLimit limit(file.data_bytes());
    for (const auto& [alias, name] : file.metadata) {
      if (!file.tensors.contains(name) || file.tensors.contains(alias) ||
          !is_parameter_role(split_tensor_name(alias).role))
        continue;
      limit.consume(std::ssize(file.tensors.at(name).bytes));
      tensors_.tensors.push_back({file.tensors.at(name), alias});
    }
  }

  std::optional<Safetensors> safetensors_;
  NamedTensors tensors_;
};

}  // namespace ffwd::detail

// Weights in a ZIP archive, from torch.save, NumPy or Stable-Baselines3. Needs libzip.
#pragma once

#include "ffwd/io/numpy/npz.hpp"
#include "ffwd/io/torch/torch.hpp"

namespace ffwd::detail {

inline NamedTensors read_archive(ZipArchive& archive) {
  const List<std::string>& names = archive.names();
  for (const std::string& name : names) {
    if (name.ends_with("/data.pkl") && name.find('/') == name.rfind('/'))
      return read_torch(archive, name.substr(0, name.find('/') + 1));
  }
  if (!names.empty() &&
      std::ranges::all_of(names, [](const std::string& name) { return name.ends_with(".npy"); }))
    return read_npz(archive);
  if (archive.contains("config.json") && archive.contains("model.weights.h5"))
    throw_error({"it is a Keras model; ", keras_export_advice});
  throw_error({"it is a ZIP archive, but not from torch.save or numpy.savez; its members are ",
               format_names(names)});
}

inline NamedTensors read_zip(std::string_view bytes) {
  ZipArchive archive(bytes, ExpansionLimit(std::ssize(bytes)));
  if (!archive.contains("policy.pth")) return read_archive(archive);
  // Stable-Baselines3 nests the file from torch.save in its own archive.
  const std::string policy_bytes = archive.read("policy.pth");
  ZipArchive policy(policy_bytes, archive.limit);
  return read_archive(policy);
}

}  // namespace ffwd::detail

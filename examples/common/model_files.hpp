// Saves and loads models in the format that the file extension selects.
#pragma once

#include <ffwd/c_export.hpp>
#include <ffwd/io/model_io.hpp>
#include <ffwd/onnx.hpp>
#include <filesystem>
#include <optional>
#include <string>

namespace example {

enum class Format { safetensors, onnx, c };

// Returns nullopt for an unknown extension.
inline std::optional<Format> find_format(const std::filesystem::path& path) {
  const std::string extension =
      ffwd::detail::to_lowercase(ffwd::detail::path_to_utf8(path.extension()));
  if (extension == ".safetensors") return Format::safetensors;
  if (extension == ".onnx") return Format::onnx;
  if (extension == ".h" || extension == ".c") return Format::c;
  return std::nullopt;
}

inline Format get_format(const std::filesystem::path& path) {
  return find_format(path).value_or(Format::safetensors);
}

inline void check_loadable(const std::string& path) {
  if (get_format(path) == Format::c)
    throw ffwd::Error(path + " names a C file, which cannot be loaded; use .safetensors or .onnx");
}

template <class S>
void save_model(const ffwd::Network<S>& net, const std::string& path) {
  switch (get_format(path)) {
    case Format::safetensors: return ffwd::save(net, path);
    case Format::onnx: return ffwd::save_onnx(net, path);
    case Format::c: return ffwd::save_c(net, path);
  }
}

template <class S>
ffwd::Network<S> load_model(const std::string& path) {
  check_loadable(path);
  return get_format(path) == Format::onnx ? ffwd::load_onnx<S>(path) : ffwd::load<S>(path);
}

}  // namespace example

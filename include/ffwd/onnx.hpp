// ONNX import and export. Needs protozero. docs/onnx.md lists the supported operators.
#pragma once

#include <filesystem>
#include <string>

#include "ffwd/core/system/atomic_file.hpp"
#include "ffwd/io/onnx/network_builder.hpp"
#include "ffwd/io/onnx/operators.hpp"
#include "ffwd/io/onnx/pruning.hpp"
#include "ffwd/io/onnx/writer.hpp"

namespace ffwd {

/// Options of `load_onnx`.
struct OnnxOptions {
  /// The graph outputs to keep; the network outputs their concatenation. Required if the graph has
  /// several.
  std::vector<std::string> outputs{};
};

namespace detail::onnx {

// The directory that must contain the model's external data.
inline std::filesystem::path get_data_directory(const std::filesystem::path& path) {
  std::error_code ignored_error;
  return std::filesystem::canonical(std::filesystem::absolute(path, ignored_error).parent_path(),
                                    ignored_error);
}

template <class S>
Network<S> read_model(File&& file, const OnnxOptions& options) {
  const List<std::string_view> outputs = select_outputs(file, options.outputs);
  Tracer tracer(file);
  const Index output_index = tracer.lower_outputs(outputs);
  Network<S> net = NetworkBuilder<S>::build_network(tracer.ir_nodes(), output_index,
                                                    8 * file.size() + (1 << 24));
  net.class_names = tracer.class_names();
  for (std::size_t i = 0; file.metadata.contains(str_cat({class_name_key, i})); ++i) {
    net.class_names.resize(i);
    net.class_names.emplace_back(file.metadata.extract(str_cat({class_name_key, i})).mapped());
  }
  for (const auto& [key, value] : file.metadata) net.notes.emplace(key, value);
  return net;
}

}  // namespace detail::onnx

/// Imports the fully connected network in the ONNX file at `path`, with any external data beside
/// it. Throws an `Error` that names the operator if the graph is not supported.
template <Storable S>
Network<S> load_onnx(const std::filesystem::path& path, const OnnxOptions& options = {}) {
  return detail::with_error_context(detail::get_load_context(path), [&] {
    const std::string bytes = detail::InputFile(path).read_all(detail::onnx::max_file_bytes);
    const detail::FpTrapGuard<S> fp_trap_guard;
    return detail::onnx::read_model<S>({bytes, detail::onnx::get_data_directory(path)}, options);
  });
}

/// Imports an ONNX file from memory. The model cannot have external data.
template <Storable S>
Network<S> load_onnx(const Bytes auto& bytes, const OnnxOptions& options = {}) {
  return detail::with_error_context("cannot load the bytes", [&] {
    const detail::FpTrapGuard<S> fp_trap_guard;
    return detail::onnx::read_model<S>({detail::as_string_view(bytes), {}}, options);
  });
}

/// Writes `net` to `path` atomically. The graph maps "input" to "output", with one sample per row,
/// and includes the network's scaling. Throws an `Error` for a user-defined activation.
template <Storable S>
void save_onnx(const Network<S>& net, const std::filesystem::path& path) {
  const std::string bytes = detail::onnx::encode_model(net);
  detail::write_atomically(path,
                           [&](std::ostream& out) { out.write(bytes.data(), std::ssize(bytes)); });
}

}  // namespace ffwd

// Input sources and limits that the model file readers share.
#pragma once

#include <cerrno>
#include <concepts>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "ffwd/core/error.hpp"
#include "ffwd/core/system/file.hpp"
#include "ffwd/io/bytes.hpp"
#include "ffwd/kernels/block.hpp"

namespace ffwd {

/// The scalar types that model files can store.
template <class S>
concept Storable = std::same_as<S, float> || std::same_as<S, double>;

/// A file's contents in memory: a span, vector or array of `std::byte` or of a character type. A
/// string is treated as a path instead.
template <class T>
concept Bytes = !std::convertible_to<const T&, std::filesystem::path> && requires(const T& bytes) {
  requires sizeof(*std::data(bytes)) == 1;
  std::size(bytes);
};

namespace detail {

inline constexpr Index max_model_bytes = Index{1} << 34;

template <Bytes T>
std::string_view as_string_view(const T& bytes) {
  return {reinterpret_cast<const char*>(std::data(bytes)), std::size(bytes)};
}

inline std::string read_stream(std::istream& in, Index count, Index size_hint = 0) {
  return read_incrementally(count, size_hint, [&](char* destination, Index size) {
    in.read(destination, size);
    if (in.bad()) throw_error({std::strerror(errno)});
    return in.gcount();
  });
}

struct InputFile {
  std::ifstream stream;
  Index size = 0;  // 0 if unknown, as for a pipe

  explicit InputFile(const std::filesystem::path& path) : stream(path, std::ios::binary) {
    if (!stream) throw_error({std::strerror(errno)});
    std::error_code ignored_error;
    if (std::filesystem::is_directory(path, ignored_error)) throw_error({"it is a directory"});
    size = max_index(0, static_cast<Index>(std::filesystem::file_size(path, ignored_error)));
  }

  void expect_end() {
    if (stream.peek() != std::istream::traits_type::eof())
      throw_error({"it has trailing bytes after its last tensor"});
  }

  std::string read_all(Index limit) {
    std::string bytes = size > limit ? "" : read_stream(stream, size == 0 ? limit + 1 : size, size);
    if (max_index(size, std::ssize(bytes)) > limit)
      throw_error({"it is larger than the limit of ", limit, " bytes"});
    return bytes;
  }
};

inline constexpr std::string_view keras_export_advice =
    "export it with keras.saving.load_model(path).export(\"model.onnx\", format=\"onnx\")";

// Throws if `signature`, the first 8 bytes of a model file, identifies a format that ffwd does not
// read, or a failed download.
inline void check_model_signature(std::string_view signature) {
  if (signature == "\x89HDF\r\n\x1A\n")
    throw_error({"it is an HDF5 file, such as a Keras .h5 model; ", keras_export_advice});
  if (signature.size() == 8 && signature.ends_with("TFL3"))
    throw_error(
        {"it is a TensorFlow Lite model; export it with "
         "python -m tf2onnx.convert --tflite model.tflite --output model.onnx"});
  if (!detect_file_type(signature).empty()) throw_error({detect_file_type(signature)});
}

inline std::string get_load_context(const std::filesystem::path& path) {
  return "cannot load " + to_printable(path_to_utf8(path), 400);
}

}  // namespace detail
}  // namespace ffwd

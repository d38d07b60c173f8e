// Reads the tensors that an ONNX model stores in separate files.
#pragma once

#include <charconv>
#include <filesystem>
#include <map>
#include <string>

#include "ffwd/io/model_file.hpp"

namespace ffwd::detail::onnx {

class ExternalData {
 public:
  // Only files inside `directory` are read, and none if `directory` is empty.
  ExternalData(std::filesystem::path directory, Index max_bytes)
      : directory_(std::move(directory)), max_bytes_(max_bytes) {}

  // The total size in bytes of the files read so far.
  Index size() const { return size_; }

  // `entry` holds a tensor's location, offset and length. The view is valid as long as this object.
  std::string_view read(std::map<std::string_view, std::string_view>& entry) {
    namespace fs = std::filesystem;
    const std::string location = to_printable(entry["location"], 400);
    if (directory_.empty())
      throw_error({"its weights are in another file, ", location, "; load it from its path"});
    std::error_code error;
    const fs::path path = fs::weakly_canonical(directory_ / location, error);
    const fs::path relative_path = path.lexically_relative(directory_);
    if (error || relative_path.empty() || *relative_path.begin() == "..")
      throw_error({"its external data, ", location, ", is outside the model's directory"});
    if (!fs::is_regular_file(path, error))
      throw_error({"its external data, ", location, ", is missing; keep it beside the model"});
    if (!files_.contains(path)) {
      files_[path] = with_error_context(
          location, [&] { return InputFile(path).read_all(max_bytes_ - size_); });
      size_ += std::ssize(files_[path]);
    }
    const std::string_view file_bytes = files_[path];
    const auto parse_size = [&](std::string_view key, std::size_t value) {
      const std::string_view digits = entry[key];
      if (!digits.empty() &&
          std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc())
        value = file_bytes.npos;
      return value;
    };
    const std::size_t offset = parse_size("offset", 0);
    if (offset > file_bytes.size() || parse_size("length", 0) > file_bytes.size() - offset)
      throw_error({"its external data, ", location, ", is truncated"});
    return file_bytes.substr(offset, parse_size("length", file_bytes.npos));
  }

 private:
  std::filesystem::path directory_;
  Index max_bytes_;
  Index size_ = 0;
  std::map<std::filesystem::path, std::string> files_;
};

}  // namespace ffwd::detail::onnx

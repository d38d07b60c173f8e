// The interface for reading a file sequentially.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "ffwd/core/error.hpp"
#include "ffwd/core/system/file.hpp"
#include "ffwd/io/bytes.hpp"
#include "ffwd/kernels/block.hpp"

namespace ffwd::detail {

// GzipFile implements it for files. The parsers depend only on this interface, so that
// ffwd::compiled can contain them without linking zlib.
class ByteReader {
 public:
  static constexpr Index expected_compression_ratio = 16;  // only sizes the first allocation

  explicit ByteReader(const std::filesystem::path& path) : name_(path_to_utf8(path)) {
    std::error_code ignored_error;
    file_size_ = max_index(0, static_cast<Index>(std::filesystem::file_size(path, ignored_error)));
  }
  ByteReader(std::string name, Index file_size) : name_(std::move(name)), file_size_(file_size) {}
  virtual ~ByteReader() = default;

  [[noreturn]] FFWD_COLD void throw_error(std::initializer_list<FormatArg> cause) const {
    detail::throw_error({"cannot read ", name_, ": ", str_cat(cause)});
  }

  // Returns fewer than `count` bytes only at the end of a valid file.
  virtual Index read_some(char* destination, Index count) = 0;

  FFWD_NOINLINE std::string read_up_to(Index count) {
    return read_incrementally(
        count, expected_compression_ratio * file_size_,
        [&](char* destination, Index size) { return read_some(destination, size); });
  }

  FFWD_NOINLINE std::string read(Index count) {
    std::string bytes = read_up_to(count);
    if (std::ssize(bytes) < count)
      throw_error(
          {"it is truncated: ", count, " more bytes were expected, but there are ", bytes.size()});
    return bytes;
  }

  // Reading to the end also makes zlib verify the checksum.
  void expect_end() {
    if (!read_up_to(1).empty())
      throw_error({"it has trailing bytes after the data that its header describes"});
  }

 private:
  std::string name_;
  Index file_size_ = 0;
};

// Reads from a view of `bytes`. They are not compressed, so the file size that it reports undoes
// the expansion factor that read_up_to() assumes.
class MemoryReader final : public ByteReader {
 public:
  MemoryReader(std::string name, std::string_view bytes)
      : ByteReader(std::move(name), std::ssize(bytes) / expected_compression_ratio),
        remaining_(bytes) {}

  Index read_some(char* destination, Index count) override {
    const std::size_t size = remaining_.copy(destination, static_cast<std::size_t>(count));
    remaining_.remove_prefix(size);
    return static_cast<Index>(size);
  }

 private:
  std::string_view remaining_;
};

// Opens the file at a path, as GzipFile::open does.
using OpenReader = std::unique_ptr<ByteReader> (*)(const std::filesystem::path&);

}  // namespace ffwd::detail

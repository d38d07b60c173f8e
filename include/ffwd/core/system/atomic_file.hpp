// Replaces a file atomically, so that a crash or a full disk leaves the old contents intact.
#pragma once

#include <cstdio>
#include <filesystem>
#include <ostream>
#include <streambuf>

#include "ffwd/core/function_ref.hpp"
#include "ffwd/core/system/destination.hpp"

#if defined(_WIN32)
#include "ffwd/core/system/temporary_file_windows.hpp"
#else
#include "ffwd/core/system/temporary_file_posix.hpp"
#endif

namespace ffwd::detail {

// Adapts an open FILE to std::streambuf.
class FileBuffer : public std::streambuf {
 public:
  explicit FileBuffer(std::FILE* file) : file_(file) {}

 private:
  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    if (count == 0) return 0;  // `bytes` may then be null, which fwrite() does not allow.
    return static_cast<std::streamsize>(
        std::fwrite(bytes, 1, static_cast<std::size_t>(count), file_));
  }
  int overflow(int byte) override { return byte == EOF ? 0 : std::fputc(byte, file_); }
  int sync() override { return std::fflush(file_) == 0 ? 0 : -1; }

  std::FILE* file_;
};

// Calls `write` on a temporary file, and renames that to `path`. Devices and pipes are written
// directly.
inline void write_atomically(const std::filesystem::path& path,
                             const FunctionRef<void(std::ostream&)>& write) {
  const Destination destination(path);
  const auto write_to_file = [&](std::FILE* file) {
    destination.check_syscall(file != nullptr);
    FileBuffer buffer(file);
    std::ostream out(&buffer);
    write(out);
    destination.check_syscall(out.flush().good());
  };
  if (destination.is_special_file()) return write_to_file(open_for_writing(path).get());
  TemporaryFile temp_file(destination);
  write_to_file(temp_file.get_file());
  temp_file.commit();
}

// Throws the error that write_atomically() would throw for `path`, except for a full disk. It
// modifies no file. A pipe is not opened, since that would block until it has a reader.
inline void check_writable(const std::filesystem::path& path) {
  const Destination destination(path);
  if (!destination.is_special_file()) const TemporaryFile temp_file(destination);
}

}  // namespace ffwd::detail

// Opens files by Unicode path. Windows paths are UTF-16, and its narrow-string functions lose
// characters outside the active code page.
#pragma once

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>

#if defined(_WIN32)
#include <fcntl.h>
#include <io.h>
#endif

namespace ffwd::detail {

inline std::string path_to_utf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

inline std::string get_errno_message() { return std::generic_category().message(errno); }

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using FileHandle = std::unique_ptr<std::FILE, FileCloser>;

// open_for_reading() accepts this path on every platform, although Windows has no such file.
inline constexpr const char* standard_input_path = "/dev/stdin";

// These return null on failure. The modes "N" and "e" stop child processes from inheriting the
// file.
#if defined(_WIN32)
inline FileHandle open_for_reading(const std::filesystem::path& path) {
  if (path != standard_input_path) return FileHandle(_wfopen(path.c_str(), L"rbN"));
  const int descriptor = _dup(_fileno(stdin));
  if (descriptor < 0) return nullptr;
  _setmode(descriptor, _O_BINARY);
  return FileHandle(_fdopen(descriptor, "rb"));
}
inline FileHandle open_for_writing(const std::filesystem::path& path) {
  return FileHandle(_wfopen(path.c_str(), L"wbN"));
}
#else
inline FileHandle open_for_reading(const std::filesystem::path& path) {
  return FileHandle(std::fopen(path.c_str(), "rbe"));
}
inline FileHandle open_for_writing(const std::filesystem::path& path) {
  return FileHandle(std::fopen(path.c_str(), "wbe"));
}
#endif

}  // namespace ffwd::detail

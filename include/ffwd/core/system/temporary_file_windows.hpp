// The temporary file of an atomic save, on Windows.
#pragma once

#include <io.h>
#include <share.h>

#include <filesystem>

#include "ffwd/core/system/destination.hpp"

namespace ffwd::detail {

// It uses the destination's temporary path, so the next save overwrites a stale file. It is opened
// with _SH_DENYRW, so a concurrent save to the same path fails.
class TemporaryFile {
 public:
  explicit TemporaryFile(const Destination& destination)
      : destination_(destination),
        file_(_wfsopen(destination.get_temporary_path().c_str(), L"wbN", _SH_DENYRW)) {
    destination_.check_syscall(file_ != nullptr);
  }
  ~TemporaryFile() {
    file_.reset();
    if (std::error_code ignored; !is_committed_)
      std::filesystem::remove(destination_.get_temporary_path(), ignored);
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  std::FILE* get_file() const { return file_.get(); }

  // Renames the file to the target path. The caller must have flushed it.
  void commit() {
    // Without this, a power failure could persist the rename but not the data.
    destination_.check_syscall(_commit(_fileno(get_file())) == 0);
    file_.reset();
    std::error_code error;
    std::filesystem::rename(destination_.get_temporary_path(), destination_.get_target_path(),
                            error);
    if (error) destination_.throw_error({error.message()});
    is_committed_ = true;
  }

 private:
  const Destination& destination_;
  FileHandle file_;
  bool is_committed_ = false;
};

}  // namespace ffwd::detail

// The validated output path of a save.
#pragma once

#include <filesystem>
#include <string>

#include "ffwd/core/error.hpp"
#include "ffwd/core/system/file.hpp"

#if !defined(_WIN32)
#include <fcntl.h>
#include <unistd.h>
#endif

namespace ffwd::detail {

// The constructor throws if `path` cannot be written.
class Destination {
 public:
  explicit Destination(const std::filesystem::path& path)
      : display_name_(path_to_utf8(path)), target_path_(path) {
    namespace fs = std::filesystem;
    if (path.empty()) throw_error({"cannot write a file: path is empty"});
    std::error_code error;
    target_status_ = fs::status(path, error);
    if (!fs::status_known(target_status_)) throw_error({error.message()});
    if (fs::is_directory(target_status_)) throw_error({"it is a directory"});
    if (exists() && is_read_only()) throw_error({"it is read-only"});
    if (is_special_file()) return;

    // A symlink is preserved, and its target is replaced or created. status() has rejected cycles.
    while (fs::is_symlink(fs::symlink_status(target_path_, error)))
      target_path_ = target_path_.parent_path() / fs::read_symlink(target_path_, error);
    if (!fs::is_directory(get_directory(), error)) throw_error({"its directory does not exist"});
    if (!has_write_access(get_directory())) throw_error({"its directory is read-only"});
    // Hashing keeps the name within NAME_MAX for any target name.
    temporary_path_ =
        get_directory() / str_cat({".ffwd-", fs::hash_value(target_path_.filename()), ".part"});
  }

  bool exists() const { return std::filesystem::exists(target_status_); }
  // True for a device or a pipe, which can be written but not replaced.
  bool is_special_file() const {
    return exists() && !std::filesystem::is_regular_file(target_status_);
  }

  const std::filesystem::path& get_target_path() const { return target_path_; }
  std::filesystem::path get_directory() const {
    return target_path_.has_parent_path() ? target_path_.parent_path() : ".";
  }
  // The temporary file's path before the rename. It is a function of the target, so killed
  // processes leave at most one stale file.
  const std::filesystem::path& get_temporary_path() const { return temporary_path_; }

  [[noreturn]] void throw_error(std::initializer_list<FormatArg> cause) const {
    detail::throw_error({"cannot write ", display_name_, ": ", str_cat(cause)});
  }
  // Throws with the message for errno unless `succeeded`.
  void check_syscall(bool succeeded) const {
    if (!succeeded) throw_error({get_errno_message()});
  }

 private:
  // rename() checks only the directory's permissions, so the file's are checked here. A file with
  // no write bit counts as read-only even for root.
  bool is_read_only() const {
    using std::filesystem::perms;
    const perms write_bits = perms::owner_write | perms::group_write | perms::others_write;
    return (target_status_.permissions() & write_bits) == perms::none ||
           !has_write_access(target_path_);
  }

  static bool has_write_access([[maybe_unused]] const std::filesystem::path& path) {
#if defined(_WIN32)
    return true;  // The ACL is checked when the file is opened.
#else
    return faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
#endif
  }

  std::string display_name_;
  std::filesystem::path target_path_;
  std::filesystem::path temporary_path_;
  std::filesystem::file_status target_status_;
};

}  // namespace ffwd::detail

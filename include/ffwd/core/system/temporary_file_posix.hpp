// The temporary file of an atomic save, on POSIX systems.
#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "ffwd/core/system/destination.hpp"

namespace ffwd::detail {

// With O_TMPFILE the file is unnamed until commit(), so a killed process leaves no stale file.
// Otherwise it is created at the destination's temporary path, and the next save removes a stale
// one. An flock is held for the object's lifetime. It distinguishes a live file from a stale one,
// and serialises concurrent saves to one path.
class TemporaryFile {
 public:
  enum class Naming { on_commit, on_open };

  explicit TemporaryFile(const Destination& destination, Naming naming = Naming::on_commit)
      : destination_(destination) {
    // The target may be private, so the mode is 0600 until commit() copies the target's.
    const mode_t mode = destination_.exists() ? 0600 : 0666;
    if (naming == Naming::on_open || !open_unnamed(mode)) open_named(mode);
  }
  ~TemporaryFile() {
    if (is_at_temporary_path(file_)) unlink(destination_.get_temporary_path().c_str());
    // fclose() alone would leave a forked child holding the lock.
    flock(fileno(get_file()), LOCK_UN);
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  std::FILE* get_file() const { return file_.get(); }

  // Renames the file to the target path. The caller must have flushed it.
  void commit() {
    if (!copy_owner_and_mode()) return overwrite_in_place();
    // Without this, a power failure could persist the rename but not the data.
    destination_.check_syscall(fsync(fileno(get_file())) == 0);
    if (!proc_link_.empty()) link_to_temporary_path();
    if (std::rename(destination_.get_temporary_path().c_str(),
                    destination_.get_target_path().c_str()) != 0) {
      // EBUSY means that the target is a mount point, which cannot be replaced.
      destination_.check_syscall(errno == EBUSY);
      return overwrite_in_place();
    }
    sync_directory();
  }

 private:
  static FileHandle open_file(const std::filesystem::path& path, int flags, mode_t mode = 0) {
    const int descriptor = open(path.c_str(), flags | O_CLOEXEC, mode);
    if (descriptor < 0) return nullptr;
    const int access = flags & O_ACCMODE;
    return FileHandle(fdopen(descriptor, access == O_RDWR ? "r+" : access == O_WRONLY ? "w" : "r"));
  }

  // If the file system does not support flock, the save proceeds without serialisation.
  static void lock_file(const FileHandle& file) {
    while (flock(fileno(file.get()), LOCK_EX) != 0 && errno == EINTR) continue;
  }

  bool is_at_temporary_path(const FileHandle& file) const {
    struct stat file_status{};
    struct stat path_status{};
    return fstat(fileno(file.get()), &file_status) == 0 &&
           lstat(destination_.get_temporary_path().c_str(), &path_status) == 0 &&
           file_status.st_dev == path_status.st_dev && file_status.st_ino == path_status.st_ino;
  }

  bool open_unnamed([[maybe_unused]] mode_t mode) {
#if defined(O_TMPFILE)
    // An unprivileged process can link an O_TMPFILE file only through /proc.
    if (access("/proc/self/fd", F_OK) == 0)
      file_ = open_file(destination_.get_directory(), O_TMPFILE | O_RDWR, mode);
#endif
    if (!file_) return false;
    proc_link_ = str_cat({"/proc/self/fd/", fileno(get_file())});
    lock_file(file_);
    return true;
  }

  // Retries if a concurrent save removes the new file as stale before it is locked.
  void open_named(mode_t mode) {
    do {
      while (
          !(file_ = open_file(destination_.get_temporary_path(), O_CREAT | O_EXCL | O_RDWR, mode)))
        release_temporary_path();
      lock_file(file_);
    } while (!is_at_temporary_path(file_));
  }

  void link_to_temporary_path() const {
    const char* const temporary_path = destination_.get_temporary_path().c_str();
    while (linkat(AT_FDCWD, proc_link_.c_str(), AT_FDCWD, temporary_path, AT_SYMLINK_FOLLOW) != 0)
      release_temporary_path();
  }

  // Called after creating the temporary path has failed. Waits for the lock on the existing file,
  // and unlinks that file if it is stale.
  void release_temporary_path() const {
    destination_.check_syscall(errno == EEXIST);
    const FileHandle existing_file =
        open_file(destination_.get_temporary_path(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
    if (existing_file) lock_file(existing_file);
    const bool is_free = existing_file ? !is_at_temporary_path(existing_file) ||
                                             unlink(destination_.get_temporary_path().c_str()) == 0
                                       : errno == ENOENT;
    if (is_free) return;
    const std::string cause = get_errno_message();
    destination_.throw_error({path_to_utf8(destination_.get_temporary_path()),
                              " exists and cannot be removed: ", cause});
  }

  // Returns false if this process may not chown the file to the target's owner and group.
  bool copy_owner_and_mode() const {
    struct stat target_status{};
    struct stat temp_status{};
    if (stat(destination_.get_target_path().c_str(), &target_status) != 0) return true;
    const int descriptor = fileno(get_file());
    destination_.check_syscall(fstat(descriptor, &temp_status) == 0);
    const bool same_owner =
        temp_status.st_uid == target_status.st_uid && temp_status.st_gid == target_status.st_gid;
    if (!same_owner && fchown(descriptor, target_status.st_uid, target_status.st_gid) != 0)
      return false;
    fchmod(descriptor, target_status.st_mode & 07777);  // Fails on a file system without modes.
    return true;
  }

  // The non-atomic fallback, for a target that is a mount point or has another owner. Bytes beyond
  // the old size are written first, so that ENOSPC occurs before any old byte is overwritten.
  void overwrite_in_place() const {
    const FileHandle target_file = open_file(destination_.get_target_path(), O_WRONLY);
    destination_.check_syscall(target_file != nullptr);
    const int target_descriptor = fileno(target_file.get());
    const off_t target_size = lseek(target_descriptor, 0, SEEK_END);
    const off_t size = lseek(fileno(get_file()), 0, SEEK_END);
    if (!copy_bytes(target_descriptor, target_size, size)) {
      const std::string cause = get_errno_message();
      destination_.check_syscall(ftruncate(target_descriptor, target_size) == 0);
      destination_.throw_error({cause});
    }
    destination_.check_syscall(
        copy_bytes(target_descriptor, 0, target_size < size ? target_size : size) &&
        ftruncate(target_descriptor, size) == 0 && fsync(target_descriptor) == 0);
  }

  bool copy_bytes(int target_descriptor, off_t begin, off_t end) const {
    std::vector<char> bytes(1 << 16);
    while (begin < end) {
      const auto chunk_size =
          static_cast<std::size_t>(std::min<off_t>(end - begin, std::ssize(bytes)));
      const ssize_t read_count = pread(fileno(get_file()), bytes.data(), chunk_size, begin);
      const ssize_t write_count = read_count <= 0
                                      ? read_count
                                      : pwrite(target_descriptor, bytes.data(),
                                               static_cast<std::size_t>(read_count), begin);
      if (write_count <= 0) return false;
      begin += write_count;
    }
    return true;
  }

  // Makes the rename durable. This is skipped if the directory is not readable, or if the file
  // system does not support fsync on directories.
  void sync_directory() const {
    const FileHandle directory = open_file(destination_.get_directory(), O_RDONLY | O_DIRECTORY);
    destination_.check_syscall(!directory || fsync(fileno(directory.get())) == 0 ||
                               errno == EINVAL);
  }

  const Destination& destination_;
  FileHandle file_;
  std::string proc_link_;  // The /proc/self/fd path of an unnamed file; otherwise empty.
};

}  // namespace ffwd::detail

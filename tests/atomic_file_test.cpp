#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <ffwd/core/system/atomic_file.hpp>
#include <thread>

#include "support/child.hpp"
#include "support/files.hpp"
#include "support/support.hpp"

namespace {

namespace fs = std::filesystem;

void save_text(const fs::path& path, const std::string& text) {
  detail::write_atomically(path, [&](std::ostream& out) { out << text; });
}

// Saves as on a file system without O_TMPFILE.
void save_with_named_temp_file(const fs::path& path, const std::string& text,
                               bool is_killed = false) {
  const detail::Destination destination(path);
  detail::TemporaryFile temp_file(destination, detail::TemporaryFile::Naming::on_open);
  std::fputs(text.c_str(), temp_file.get_file());
  std::fflush(temp_file.get_file());
  if (is_killed) std::raise(SIGKILL);
  temp_file.commit();
}

Index count_entries(const test::TemporaryDirectory& directory) {
  return std::distance(fs::directory_iterator(directory.path()), fs::directory_iterator());
}

// True if saving throws an error that ends in `cause`, and check_writable() throws the same error.
bool is_unwritable(const fs::path& path, const std::string& cause) {
  const std::string message = test::get_error_message([&] { save_text(path, "new"); });
  return message.ends_with(cause) &&
         message == test::get_error_message([&] { detail::check_writable(path); });
}

std::tuple<uid_t, gid_t, mode_t> get_owner_and_mode(const fs::path& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  return {status.st_uid, status.st_gid, status.st_mode};
}

// Simulates a full disk.
bool limit_file_size(rlim_t bytes) {
  const rlimit limit{bytes, bytes};
  return std::signal(SIGXFSZ, SIG_IGN) != SIG_ERR && setrlimit(RLIMIT_FSIZE, &limit) == 0;
}

}  // namespace

TEST_CASE("check_writable and write_atomically throw the same error for an unwritable path",
          "[atomic_file]") {
  const test::TemporaryDirectory directory;
  const fs::path existing_file = directory.write("existing", "old");
  detail::check_writable(existing_file);
  detail::check_writable(directory / "new");
  detail::check_writable("/dev/null");
  CHECK(count_entries(directory) == 1);

  fs::permissions(existing_file, fs::perms(0444));
  fs::create_symlink("existing", directory / "link");
  fs::create_symlink("loop", directory / "loop");
  fs::create_symlink("absent/file", directory / "dangling");
  CHECK(is_unwritable(existing_file, "it is read-only"));
  CHECK(is_unwritable(directory / "link", "it is read-only"));
  CHECK(is_unwritable(directory.path(), "it is a directory"));
  CHECK(is_unwritable("", "path is empty"));
  for (const char* name : {"absent/file", "absent/", "dangling", "existing/file"})
    CHECK(is_unwritable(directory / name, "its directory does not exist"));
  CHECK(is_unwritable(directory / "loop", "symbolic links"));
  CHECK(is_unwritable(directory / std::string(300, 'n'), "too long"));
  CHECK(test::read_file_bytes(existing_file) == "old");
}

TEST_CASE("Symlinks are followed, including dangling ones", "[atomic_file]") {
  const test::TemporaryDirectory directory;
  fs::create_directory(directory / "runs");
  fs::create_symlink("runs/latest", directory / "model");
  fs::create_symlink("7", directory / "runs/latest");
  for (const char* text : {"first", "second"}) {
    save_text(directory / "model", text);
    CHECK(test::read_file_bytes(directory / "runs/7") == text);
    CHECK((fs::is_symlink(directory / "model") && fs::is_symlink(directory / "runs/latest")));
  }
}

TEST_CASE("An existing file keeps its mode, and a new file gets the default mode",
          "[atomic_file]") {
  const test::TemporaryDirectory directory;
  const fs::path existing_file = directory.write("old", "old");
  const fs::path longest_path = directory / std::string(255, 'n');
  save_text(longest_path, "new");
  CHECK(get_owner_and_mode(longest_path) == get_owner_and_mode(existing_file));
  fs::permissions(existing_file, fs::perms(0640));
  save_text(existing_file, "new");
  CHECK(fs::status(existing_file).permissions() == fs::perms(0640));
}

TEST_CASE("A failed save preserves the old file and leaves no temporary file", "[atomic_file]") {
  const test::TemporaryDirectory directory;
  const fs::path path = directory.write("model", "old");
  CHECK_THROWS_ERROR("stop",
                     detail::write_atomically(path, [](std::ostream&) { throw Error("stop"); }));
  CHECK(test::run_in_child_process([&] {
    return limit_file_size(10) && test::get_error_message([&] {
                                    save_text(path, std::string(99, 'x'));
                                  }).ends_with("too large");
  }));
  CHECK(test::read_file_bytes(path) == "old");
  CHECK(count_entries(directory) == 1);
}

TEST_CASE("Killed saves leave at most one named temporary file", "[atomic_file]") {
  const test::TemporaryDirectory directory;
  const fs::path path = directory.write("model", "old");
  for (int attempt = 0; attempt < 3; ++attempt) {
    CHECK(!test::run_in_child_process([&] {
      save_with_named_temp_file(path, "partial", true);
      return true;
    }));
    CHECK(count_entries(directory) == 2);
  }
  CHECK(test::read_file_bytes(path) == "old");
  GENERATE(false, true) ? save_with_named_temp_file(path, "new") : save_text(path, "new");
  CHECK(test::read_file_bytes(path) == "new");
  CHECK(count_entries(directory) == 1);
}

TEST_CASE("Concurrent saves to one path are atomic", "[atomic_file]") {
  const test::TemporaryDirectory directory;
  const fs::path path = directory / "model";
  std::atomic<int> failure_count = 0;
  const auto save_repeatedly = [&](char letter) {
    for (int iteration = 0; iteration < 30; ++iteration) {
      const std::string text(20'000, letter);
      const std::string error = test::get_error_message([&] {
        iteration % 2 == 0 ? save_text(path, text) : save_with_named_temp_file(path, text);
      });
      const std::string actual = test::read_file_bytes(path);
      if (error.starts_with("cannot") || actual != std::string(text.size(), actual[0]))
        ++failure_count;
    }
  };
  std::thread second_thread(save_repeatedly, 'b');
  std::thread third_thread(save_repeatedly, 'c');
  save_repeatedly('a');
  second_thread.join();
  third_thread.join();
  CHECK(failure_count == 0);
  CHECK(count_entries(directory) == 1);
}

TEST_CASE("With O_TMPFILE, a killed save leaves no temporary file", "[unnamed_files]") {
  const test::TemporaryDirectory directory;
#if defined(O_TMPFILE)
  const int descriptor = open(directory.path().c_str(), O_TMPFILE | O_RDWR, 0600);
#else
  const int descriptor = -1;
#endif
  if (descriptor < 0) test::skip("this file system does not support O_TMPFILE");
  close(descriptor);
  const fs::path path = directory.write("model", "old");
  CHECK(!test::run_in_child_process([&] {
    detail::write_atomically(path, [](std::ostream& out) {
      out << "partial" << std::flush;
      std::raise(SIGKILL);
    });
    return true;
  }));
  CHECK(test::read_file_bytes(path) == "old");
  CHECK(count_entries(directory) == 1);
}

TEST_CASE("Saving preserves another user's ownership of the file", "[file_owners]") {
  const test::TemporaryDirectory directory;
  const fs::path path = directory.write("model", "old");
  if (chown(path.c_str(), 1234, 5678) != 0) test::skip("chown requires root");
  fs::permissions(path, fs::perms(0646));
  const auto expected_metadata = get_owner_and_mode(path);
  save_text(path, "by root");
  CHECK(test::read_file_bytes(path) == "by root");
  CHECK(get_owner_and_mode(path) == expected_metadata);

  const auto check_as_unprivileged_user = [](const std::function<bool()>& check) {
    return test::run_in_child_process([&] { return test::drop_root_privileges() && check(); });
  };
  fs::permissions(directory.path(), fs::perms(0755));
  CHECK(check_as_unprivileged_user(
      [&] { return is_unwritable(directory / "new", "its directory is read-only"); }));
  CHECK(check_as_unprivileged_user(
      [&] { return is_unwritable(path, "its directory is read-only"); }));

  fs::permissions(directory.path(), fs::perms(0777));
  for (const std::string& text : {std::string(100'000, 'x') + "longer", std::string("shorter")}) {
    CHECK(check_as_unprivileged_user([&] {
      save_text(path, text);
      return test::read_file_bytes(path) == text;
    }));
    CHECK(get_owner_and_mode(path) == expected_metadata);
  }
  CHECK(check_as_unprivileged_user([&] {  // The disk fills after the temporary file is written.
    const auto write = [](std::ostream& out) {
      out << std::string(99, 'x') << std::flush;
      limit_file_size(50);
    };
    return test::get_error_message([&] { detail::write_atomically(path, write); })
        .ends_with("too large");
  }));
  CHECK(test::read_file_bytes(path) == "shorter");

  fs::permissions(path, fs::perms(0644));
  CHECK(check_as_unprivileged_user([&] { return is_unwritable(path, "it is read-only"); }));
  CHECK(count_entries(directory) == 1);
}

TEST_CASE("A bind-mounted file is overwritten in place", "[bind_mount]") {
  const test::TemporaryDirectory directory;
  const fs::path source = directory.write("source", "old");
  const fs::path target = directory.write("target", "");
  const auto bind_mount = [&] {
    return unshare(CLONE_NEWNS) == 0 &&
           mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
           mount(source.c_str(), target.c_str(), "none", MS_BIND, nullptr) == 0;
  };
  if (!test::run_in_child_process(bind_mount))
    test::skip("this process may not create a mount namespace");
  CHECK(
      test::run_in_child_process([&] { return bind_mount() && (save_text(target, "new"), true); }));
  CHECK(test::read_file_bytes(source) == "new");
}

// Runs part of a test in a forked process, which may be killed or drop its privileges.
#pragma once

#include <grp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <functional>

namespace test {

inline constexpr uid_t nobody = 65534;

// Whether `check` returns true in a child. A child that hangs is ended by an alarm.
inline bool run_in_child_process(const std::function<bool()>& check) {
  std::fflush(nullptr);  // The child would otherwise hold a copy of unwritten output.
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    try {
      _exit(check() ? 0 : 1);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "in the child: %s\n", error.what());
      _exit(1);
    }
  }
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

// Root is exempt from permissions and from limits, so a child of root must switch to an
// unprivileged user.
inline bool drop_root_privileges() {
  return geteuid() != 0 ||
         (setgroups(0, nullptr) == 0 && setgid(nobody) == 0 && setuid(nobody) == 0);
}

}  // namespace test

// The CPU quota of a Linux control group, by which containers and systemd limit a process. The
// files are described in cgroups(7) and, for mountinfo, in proc(5).
#pragma once

#include <algorithm>
#include <charconv>
#include <fstream>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "ffwd/core/compiler.hpp"

namespace ffwd::detail::cgroup {

inline constexpr int no_quota = (std::numeric_limits<int>::max)();

enum class Version { v1, v2 };

// Splits a file at `separator`. Returns no fields if the file cannot be read.
FFWD_COLD inline std::vector<std::string> read_fields(const std::string& path, char separator) {
  std::vector<std::string> fields;
  std::ifstream file(path);
  for (std::string field; std::getline(file, field, separator);) fields.push_back(field);
  return fields;
}

// Returns the first field of `text`, and removes it and its separator from `text`.
FFWD_COLD inline std::string_view consume_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix((std::min)(text.size(), field.size() + 1));
  return field;
}

FFWD_COLD inline bool has_cpu_controller(std::string_view controllers) {
  while (!controllers.empty()) {
    if (consume_field(controllers, ',') == "cpu") return true;
  }
  return false;
}

// mountinfo writes a space or a backslash in a path as a backslash and three octal digits.
FFWD_COLD inline std::string unescape_path(std::string_view field) {
  std::string path(consume_field(field, '\\'));
  while (field.size() >= 3) {
    unsigned char code = 0;
    std::from_chars(field.data(), field.data() + 3, code, 8);
    field.remove_prefix(3);
    (path += static_cast<char>(code)) += consume_field(field, '\\');
  }
  return path;
}

// Parses the space-separated field at `index`. Returns 0 if it is missing or not a number.
FFWD_COLD inline long long read_number(const std::string& path, std::size_t index = 0) {
  const std::vector<std::string> fields = read_fields(path, ' ');
  long long number = 0;
  if (index < fields.size())
    std::from_chars(fields[index].data(), fields[index].data() + fields[index].size(), number);
  return number;
}

// Returns quota_us / period_us, where a quota of "max" or -1 means unlimited. The ratio is rounded
// down, since the kernel throttles every thread of a group that exceeds its quota.
FFWD_COLD inline int read_group_quota(const std::string& directory, Version version) {
  const bool is_v1 = version == Version::v1;
  const long long quota_us = read_number(directory + (is_v1 ? "/cpu.cfs_quota_us" : "/cpu.max"));
  if (quota_us <= 0) return no_quota;
  const long long period_us = is_v1 ? read_number(directory + "/cpu.cfs_period_us")
                                    : read_number(directory + "/cpu.max", 1);
  if (period_us <= 0) return no_quota;
  return static_cast<int>(std::clamp<long long>(quota_us / period_us, 1, no_quota));
}

// Returns the minimum quota of `group` and its ancestors under one mount. `mount` is a line of
// mountinfo: "id parent device root mount-point options... - type source controllers".
FFWD_COLD inline int read_mount_quota(std::string_view mount, std::string_view group,
                                      Version version, const std::string& root) {
  for (int skipped = 0; skipped < 3; ++skipped) consume_field(mount, ' ');
  const std::string mount_root = unescape_path(consume_field(mount, ' '));
  std::string directory = root + unescape_path(consume_field(mount, ' '));
  while (!mount.empty() && consume_field(mount, ' ') != "-") continue;
  const std::string_view type = consume_field(mount, ' ');
  consume_field(mount, ' ');
  if (version == Version::v1 ? type != "cgroup" || !has_cpu_controller(mount) : type != "cgroup2")
    return no_quota;

  // A container often mounts only its own subtree.
  for (std::string_view remaining_root = mount_root; !remaining_root.empty();) {
    if (consume_field(remaining_root, '/') != consume_field(group, '/')) return no_quota;
  }
  int quota = read_group_quota(directory, version);
  while (!group.empty()) {
    const std::string_view name = consume_field(group, '/');
    if (name == "..") return no_quota;  // The group is outside of the process's cgroup namespace.
    (directory += '/') += name;
    quota = (std::min)(quota, read_group_quota(directory, version));
  }
  return quota;
}

// Returns this process's CPU quota in cores, or no_quota. `root` is prefixed to every path.
FFWD_COLD inline int read_cpu_quota(const std::string& root = "") {
  const std::vector<std::string> mounts = read_fields(root + "/proc/self/mountinfo", '\n');
  int quota = no_quota;
  for (const std::string& line : read_fields(root + "/proc/self/cgroup", '\n')) {
    std::string_view remainder = line;  // "hierarchy:controllers:group"
    const Version version = consume_field(remainder, ':') == "0" ? Version::v2 : Version::v1;
    const std::string_view controllers = consume_field(remainder, ':');
    if (version == Version::v1 && !has_cpu_controller(controllers)) continue;
    for (const std::string& mount : mounts)
      quota = (std::min)(quota, read_mount_quota(mount, remainder, version, root));
  }
  return quota;
}

}  // namespace ffwd::detail::cgroup

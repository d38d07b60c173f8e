#include <ffwd/core/system/cgroup.hpp>

#include "support/files.hpp"
#include "support/support.hpp"

namespace {

// A mock of the file system's root directory.
struct FakeRoot : test::TemporaryDirectory {
  FakeRoot(const std::string& groups, const std::string& mounts) {
    write("proc/self/cgroup", groups);
    write("proc/self/mountinfo", "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts);
  }
  int read_quota() const { return detail::cgroup::read_cpu_quota(path().string()); }
};

}  // namespace

TEST_CASE("The cgroup v2 quota is the minimum over a group and its ancestors", "[cgroup]") {
  const FakeRoot root("0::/pods/a:b/job\n", "30 21 0:26 / /cg rw shared:4 - cgroup2 none rw\n");
  root.write("cg/pods/a:b/job/cpu.max", "max 100000\n");
  root.write("cg/pods/other/cpu.max", "100000 100000\n");
  CHECK(root.read_quota() == detail::cgroup::no_quota);
  root.write("cg/cpu.max", "1600000 100000\n");
  CHECK(root.read_quota() == 16);
  root.write("cg/pods/cpu.max", "200000 50000\n");
  CHECK(root.read_quota() == 4);
  root.write("cg/pods/a:b/job/cpu.max", "800000 100000\n");
  CHECK(root.read_quota() == 4);
  root.write("cg/pods/a:b/job/cpu.max", "250000 100000\n");
  CHECK(root.read_quota() == 2);
  root.write("cg/pods/a:b/cpu.max", "1000 100000\n");
  CHECK(root.read_quota() == 1);
}

TEST_CASE("A cgroup v1 quota is found when a container mounts only its subtree", "[cgroup]") {
  const FakeRoot root("3:cpuset:/other\n2:cpu,cpuacct:/docker/a\\x2db/job\n0::/\n",
                      "31 21 0:27 / /set rw - cgroup cgroup rw,cpuset\n"
                      "32 21 0:28 /docker/a\\134x2db /c\\040g ro - cgroup cgroup rw,cpu,cpuacct\n"
                      "33 21 0:28 /docker/a /near ro - cgroup cgroup rw,cpu,cpuacct\n");
  const auto write_quota = [&](const std::string& directory, const std::string& quota_us) {
    root.write(directory + "/cpu.cfs_quota_us", quota_us);
    root.write(directory + "/cpu.cfs_period_us", "100000\n");
  };
  for (const char* unrelated : {"set", "near"}) write_quota(unrelated, "100000\n");
  write_quota("c g", "-1\n");
  CHECK(root.read_quota() == detail::cgroup::no_quota);
  write_quota("c g", "300000\n");
  CHECK(root.read_quota() == 3);
  write_quota("c g/job", "200000\n");
  CHECK(root.read_quota() == 2);
}

TEST_CASE("Malformed cgroup files give no quota", "[cgroup]") {
  const FakeRoot root("\n0::/\n", "\n1 2\n30 21 0:26 / /cg rw - cgroup2 none rw\n");
  for (const char* text : {"", "200000", "200000 0\n", "x y\n", "99999999999999999999 1\n"}) {
    root.write("cg/cpu.max", text);
    CHECK(root.read_quota() == detail::cgroup::no_quota);
  }
  root.write("cg/cpu.max", "200000 100000\n");
  CHECK(root.read_quota() == 2);
  root.write("proc/self/cgroup", "0::/../outside\n");
  CHECK(root.read_quota() == detail::cgroup::no_quota);
  CHECK(detail::cgroup::read_cpu_quota((root / "absent").string()) == detail::cgroup::no_quota);
}

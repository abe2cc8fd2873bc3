// CPU quotas, read from copies of the files that Linux has for cgroups.
#include <stdlib.h>

#include "base/cpu-quota.h"
#include "tests/files/support.h"

static void write_file(const char *path, const char *text) {
  CHECK(system(format("mkdir -p \"$(dirname '%s')\"", path)) == 0);
  save(path, text, strlen(text));
}

static int32_t quota_with(const char *cgroups, const char *mounts) {
  write_file("self/cgroup", cgroups);
  write_file("self/mountinfo", format("22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n%s", mounts));
  return cmx_read_cpu_quota("self");
}

TEST(the_tightest_quota_of_version_2_holds, kOnHost) {
  static const char kMount[] = "30 22 0:26 / two\\040words rw shared:4 - cgroup2 cgroup2 rw\n";
  enter_scratch();
  CHECK_EQUAL(cmx_read_cpu_quota("nowhere"), kCmxNoQuota);
  write_file("two words/pod/job:1/cpu.max", "max 100000\n");
  CHECK_EQUAL(quota_with("0::/pod/job:1\n", kMount), kCmxNoQuota);
  write_file("two words/pod/job:1/cpu.max", "350000 100000\n");
  CHECK_EQUAL(quota_with("0::/pod/job:1\n", kMount), 4);
  write_file("two words/pod/cpu.max", "100000 50000\n");
  CHECK_EQUAL(quota_with("0::/pod/job:1\n", kMount), 2);
  CHECK_EQUAL(quota_with("0::/other\n", kMount), kCmxNoQuota);
  write_file("two words/cpu.max", "1000 100000\n");  // the root of a container's namespace
  CHECK_EQUAL(quota_with("0::/\n", kMount), 1);
  CHECK_EQUAL(quota_with("nonsense\n", kMount), kCmxNoQuota);
}

// Docker mounts only the container's own cgroup.
TEST(version_1_is_found_among_other_hierarchies, kOnHost) {
  static const char kMounts[] =
      "31 22 0:27 /docker/a unified rw - cgroup2 cgroup2 rw\n"
      "32 22 0:28 /docker/a sets rw - cgroup cgroup rw,cpuset\n"
      "33 22 0:29 /docker/a cpu rw master:9 - cgroup cgroup rw,cpu,cpuacct\n";
  enter_scratch();
  write_file("unified/cpu.max", "100000 100000\n");
  write_file("sets/cpu.cfs_quota_us", "100000\n");
  write_file("sets/cpu.cfs_period_us", "100000\n");
  write_file("cpu/cpu.cfs_quota_us", "300000\n");
  write_file("cpu/cpu.cfs_period_us", "100000\n");
  write_file("cpu/job/cpu.cfs_quota_us", "-1\n");
  write_file("cpu/job/cpu.cfs_period_us", "100000\n");
  CHECK_EQUAL(
      quota_with("5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a/job\n0::/docker/a\n", kMounts), 3);
  CHECK_EQUAL(quota_with("4:cpu,cpuacct:/docker/ab\n", kMounts), kCmxNoQuota);
}

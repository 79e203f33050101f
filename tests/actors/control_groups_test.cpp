#include "actors/threads/control_groups.hpp"

#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {
namespace {

GroupLimits limits_of(const std::string& memberships,
                      const std::map<std::string, std::string>& files) {
  const Folder root;
  write_file(root / "proc/self/cgroup", memberships);
  for (const auto& [name, contents] : files) {
    write_file(root / "sys/fs/cgroup" / name, contents);
  }
  return read_group_limits(root.path());
}

TEST_CASE("version 2 of control groups gives the tightest limits on the way to the top") {
  const GroupLimits limits = limits_of(
      "0::/pod/request\n", {{"pod/cpu.max", "150000 100000\n"},
                            {"pod/memory.max", "max\n"},
                            {"pod/request/cpu.max", "max 100000\n"},
                            {"pod/request/memory.max", "5000\n"},
                            {"pod/request/memory.stat", "anon_thp 1\nanon 1200\nfile 3000\n"}});
  CHECK(limits.cores == 2);
  CHECK(limits.memory_bytes == 5000);
  CHECK(limits.free_bytes == 3800);
}

TEST_CASE("version 1 is read where a container sees its own group as the top") {
  const GroupLimits limits = limits_of("5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n3:cpuset:/\n",
                                       {{"cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                                        {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                                        {"memory/memory.limit_in_bytes", "4096\n"},
                                        {"memory/memory.stat", "rss 1\ntotal_rss 96\n"}});
  CHECK(limits.cores == 1);
  CHECK(limits.free_bytes == 4000);
}

TEST_CASE("each way of setting no limit gives none") {
  for (const GroupLimits& limits :
       {limits_of("", {}),
        limits_of("0::/\n", {{"cpu.max", "max 100000\n"}, {"memory.max", "max"}}),
        limits_of("2:cpu:/\n1:memory:/\n",
                  {{"cpu/cpu.cfs_quota_us", "-1\n"},
                   {"cpu/cpu.cfs_period_us", "100000\n"},
                   {"memory/memory.limit_in_bytes", "9223372036854771712\n"}})}) {
    CHECK_FALSE(limits.cores);
    CHECK_FALSE(limits.memory_bytes);
  }
}

}  // namespace
}  // namespace stagewise::test

#include "actors/threads/control_groups.hpp"

#include <algorithm>
#include <fstream>
#include <ranges>
#include <string>

#include "graph/base/limits.hpp"

namespace stagewise {
namespace {

namespace fs = std::filesystem;

/// Version 1 spells "no limit" as a number beyond this.
constexpr std::int64_t no_limit = std::int64_t{1} << 60;

/// The number after `key` in a file of such pairs, or with no key the file's first word.
std::optional<std::int64_t> number_in(const fs::path& file, std::string_view key = "") {
  std::ifstream text(file);
  for (std::string word; !key.empty() && word != key && text >> word;) {
  }
  std::int64_t number = 0;
  return text >> number ? std::optional(number) : std::nullopt;
}

template <typename Number>
void tighten(std::optional<Number>& limit, Number other) {
  limit = std::min(limit.value_or(other), other);
}

/// The two versions' files have different names, so a group is read for both.
void read_group(const fs::path& group, GroupLimits& limits) {
  std::int64_t quota = number_in(group / "cpu.cfs_quota_us").value_or(0);
  std::int64_t period = number_in(group / "cpu.cfs_period_us").value_or(0);
  std::ifstream(group / "cpu.max") >> quota >> period;
  if (quota > 0 && period > 0) {
    tighten(limits.cores,
            static_cast<int>(std::min<std::int64_t>((quota - 1) / period + 1, limits::threads)));
  }
  for (const auto& [file, used] : {std::pair("memory.max", "anon"),
                                   {"memory.high", "anon"},
                                   {"memory.limit_in_bytes", "total_rss"}}) {
    if (const std::int64_t most = number_in(group / file).value_or(no_limit); most < no_limit) {
      tighten(limits.memory_bytes, most);
      tighten(limits.free_bytes,
              std::max<std::int64_t>(most - number_in(group / "memory.stat", used).value_or(0), 0));
    }
  }
}

}  // namespace

GroupLimits read_group_limits(const fs::path& root) {
  GroupLimits limits;
  // A container may see its own group as the hierarchy's top, under a path that is not there.
  const auto read_upwards = [&](const std::string& hierarchy, const fs::path& own) {
    fs::path group = root / "sys/fs/cgroup" / hierarchy;
    read_group(group, limits);
    for (const fs::path& name : own.relative_path()) {
      read_group(group /= name, limits);
    }
  };
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is NUMBER:CONTROLLERS:PATH, and version 2 names no controllers.
  for (std::string number, controllers, path; std::getline(memberships, number, ':') &&
                                              std::getline(memberships, controllers, ':') &&
                                              std::getline(memberships, path);) {
    const std::string list = ',' + controllers + ',';
    const bool has_cpu = list.find(",cpu,") != std::string::npos;
    if (controllers.empty() || has_cpu || list.find(",memory,") != std::string::npos) {
      read_upwards(controllers, path);
    }
    if (has_cpu && controllers != "cpu") {
      read_upwards("cpu", path);
    }
  }
  return limits;
}

std::int64_t free_memory() {
  const std::optional<std::int64_t> kibibytes = number_in("/proc/meminfo", "MemAvailable:");
  return std::min(kibibytes ? *kibibytes * 1024 : no_limit,
                  read_group_limits().free_bytes.value_or(no_limit));
}

}  // namespace stagewise

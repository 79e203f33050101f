#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

/// The limits that Linux's control groups put on this process, as containers and systemd set them.
namespace stagewise {

/// Each is the tightest of the process's group and those above it; absent if none sets one.
struct GroupLimits {
  /// The quota of processor time, in cores and rounded up.
  std::optional<int> cores;
  std::optional<std::int64_t> memory_bytes;
  /// What is left of that, where the page cache counts as free.
  std::optional<std::int64_t> free_bytes;
};

/// Reads both versions of the hierarchy. `root` stands for "/" in tests.
GroupLimits read_group_limits(const std::filesystem::path& root = "/");

/// The bytes that are free now, on the machine and within the limits.
std::int64_t free_memory();

}  // namespace stagewise

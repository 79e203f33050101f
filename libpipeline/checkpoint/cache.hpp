#pragma once

#include <filesystem>
#include <functional>
#include <span>

/// The folder in which converted models are kept, which threads and processes share.
namespace stagewise::checkpoint {

/// Returns the folder `name` under `cache`. Unless that has all the `files`, `fill` first writes
/// them into an empty folder, which takes the name once they are on the disk. One caller fills at a
/// time, and the others wait. Finding an entry writes nothing, so a cache may be read-only.
std::filesystem::path find_or_fill(const std::filesystem::path& cache, const std::string& name,
                                   std::span<const std::string_view> files,
                                   const std::function<void(const std::filesystem::path&)>& fill);

}  // namespace stagewise::checkpoint

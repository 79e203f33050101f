#pragma once

#include <filesystem>

#include "graph/hosts/cluster.hpp"

/// Files that describe machines, for planning without them.
namespace stagewise {

inline constexpr int hosts_file_version = 1;

/// Machines to plan for, which need not exist.
struct Cluster {
  std::vector<Host> hosts;
  std::vector<std::string> names;
  /// Of the machine that sends the inputs and takes the results.
  double caller_bandwidth = unlimited;
};

/// Like the machine that measures, with those backends, and on a link of 1 Gbit/s and 0.1 ms.
Host usual_host(int threads, std::size_t backends);

Cluster equal_hosts(std::int64_t count, const Host& host);

/// As docs/planning.md describes the file. What it leaves unsaid is as in `usual`.
Cluster read_hosts(const std::filesystem::path& file, const Host& usual,
                   const std::vector<std::string>& backends);

}  // namespace stagewise

#pragma once

#include <cstdint>

#include "graph/hosts/cluster.hpp"

/// The planner's search for the best division of a model among machines.
namespace stagewise {

enum class Goal : std::uint8_t {
  /// The shortest period of the slowest stage; then the least latency, and the fewest hosts.
  Throughput,
  /// The least latency of a lone request; then the most hosts.
  Latency,
};

struct SearchOptions {
  Goal goal = Goal::Throughput;
  /// Exactly so many; 0 for any number.
  std::size_t stages = 0;
  /// A period below which nothing is gained, since something else is slower.
  double least_period = 0;
};

struct Found {
  /// None if the row fits in no way. Each host is in at most one.
  std::vector<HostedStage> stages;
  /// Whether no better choice exists. Otherwise there were too many orders of unequal hosts to try
  /// them all, and it is the best of a few.
  bool is_best = true;
};

/// Chooses the cuts, the backends and the replicas. The row must have a unit.
Found search(const MeasuredRow& row, const std::vector<Host>& hosts, const SearchOptions& options);

}  // namespace stagewise

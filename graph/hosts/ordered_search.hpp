#pragma once

#include <cstdint>
#include <span>

#include "graph/hosts/cluster.hpp"

namespace stagewise {

/// Finds the best stages where each takes some neighbours from a list of hosts, and later stages
/// take later hosts. Hosts may be passed over.
///
/// It fills a table of the best way to run the first units on the first hosts. Each run of hosts
/// extends one line of it in a single sweep, so the whole takes units times hosts squared.
class OrderedSearch {
 public:
  /// `stages` is exactly how many, or 0 for any number. The row and the hosts must outlive this.
  OrderedSearch(const MeasuredRow& row, const std::vector<Host>& hosts, std::size_t stages);

  /// About how many one call takes.
  double steps() const;

  /// `unlimited` if the row fits in no way.
  double least_period(std::span<const std::size_t> order) const;

  /// Among the plans in which no stage's period exceeds `bound`.
  std::pair<double, std::vector<HostedStage>> least_latency(std::span<const std::size_t> order,
                                                            double bound,
                                                            double seconds_per_host) const;

 private:
  /// For each end of a stage, the first unit at which it may start.
  using Starts = std::vector<std::uint32_t>;
  template <typename Measure>
  class Table;

  /// Each on its best backend.
  double speed_of(std::span<const std::size_t> hosts) const;
  /// How many units must be done before those hosts, if they are to do the rest within `bound`.
  std::size_t least_done(std::span<const std::size_t> hosts, double bound) const;

  const MeasuredRow& row_;
  const std::vector<Host>& hosts_;
  std::size_t stages_;
  /// By backend: the seconds of the units before each.
  std::vector<std::vector<double>> seconds_before_;
  /// The seconds from each unit on, each on its best backend.
  std::vector<double> least_after_;
  std::vector<Starts> backend_starts_;
  /// By host; empty where its memory is unlimited.
  std::vector<Starts> host_starts_;
};

}  // namespace stagewise

#pragma once

#include <set>

#include "actors/request/topology.hpp"

namespace stagewise::cluster {

/// What the stages of one pipeline have done on a worker, for the worker's own metrics. Each audit
/// empties the stages' meters, so this keeps what was taken from them. Any thread may use it.
class StageTotals {
 public:
  /// Counts that stage from now on. It may be added again.
  void add(const std::shared_ptr<const Topology>& topology, SubgraphIndex stage);
  /// `StageMeter::take`, for a stage that has been added.
  StageMetrics take(const Topology& topology, SubgraphIndex stage);

  /// By the stages' numbers. Stages of several plans that have one number are summed.
  std::vector<std::pair<std::size_t, StageMetrics>> read() const;

 private:
  struct Total {
    std::set<std::shared_ptr<const Topology>> topologies;
    StageMeter taken;
  };

  mutable std::mutex mutex_;
  std::map<SubgraphIndex, Total> totals_;
};

}  // namespace stagewise::cluster

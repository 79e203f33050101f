#include "actors/worker/stage_totals.hpp"

namespace stagewise::cluster {

void StageTotals::add(const std::shared_ptr<const Topology>& topology, SubgraphIndex stage) {
  const std::lock_guard lock(mutex_);
  totals_[stage].topologies.insert(topology);
}

StageMetrics StageTotals::take(const Topology& topology, SubgraphIndex stage) {
  const std::lock_guard lock(mutex_);
  const StageMetrics metrics = topology.meters[stage].take();
  StageMetrics counts = metrics;
  counts.queue_depth = 0;  // A depth is of the moment, and stays in the stage's meter.
  totals_.at(stage).taken.add_remote(0, counts);
  return metrics;
}

std::vector<std::pair<std::size_t, StageMetrics>> StageTotals::read() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::pair<std::size_t, StageMetrics>> stages;
  for (const auto& [stage, total] : totals_) {
    StageMeter sum;
    std::size_t source = 0;
    std::size_t batch_size = 1;
    sum.add_remote(source++, total.taken.read());
    for (const std::shared_ptr<const Topology>& topology : total.topologies) {
      sum.add_remote(source++, topology->meters[stage].read());
      batch_size = std::max(batch_size, topology->plan.subgraphs[stage].scheduling.batch.size);
    }
    StageMetrics metrics = sum.read();
    if (const std::uint64_t room = metrics.busy.count() * batch_size; room > 0) {
      metrics.batch_fill = static_cast<double>(metrics.requests) / static_cast<double>(room);
    }
    stages.emplace_back(stage.position(), metrics);
  }
  return stages;
}

}  // namespace stagewise::cluster

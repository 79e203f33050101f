#include "graph/hosts/cluster.hpp"

#include <algorithm>

namespace stagewise {

void Replicas::add(const Host& host, std::size_t backend, double serial_share) {
  const double speed = host.speeds[backend] * host.threads;
  speed_ += speed;
  speed_per_bandwidth_ = std::max(speed_per_bandwidth_, speed / host.bandwidth);
  period_per_second_ = 1 / speed_;
  period_per_byte_ = speed_per_bandwidth_ / speed_;
  const double lone_share = serial_share + (1 - serial_share) / host.threads;
  latency_per_second_ = std::max(latency_per_second_, lone_share / host.speeds[backend]);
  latency_per_byte_ = std::max(latency_per_byte_, 1 / host.bandwidth);
  delay_ = std::max(delay_, host.delay);
}

StageCost cost_of(const MeasuredRow& row, const std::vector<Host>& hosts,
                  const HostedStage& stage) {
  double seconds = 0;
  double weight_bytes = 0;
  double live_bytes = 0;
  for (std::size_t unit = stage.first; unit < stage.end; ++unit) {
    seconds += row.units[unit].seconds[stage.backend];
    weight_bytes += row.units[unit].weight_bytes;
    live_bytes = std::max(live_bytes, row.units[unit].live_bytes);
  }
  StageCost cost{.is_possible = seconds < unlimited};
  Replicas replicas;
  for (const std::size_t index : stage.hosts) {
    const Host& host = hosts[index];
    const double memory = memory_on(host, weight_bytes, live_bytes);
    cost.memory = std::max(cost.memory, memory);
    cost.is_possible = cost.is_possible && memory <= host.memory && host.speeds[stage.backend] > 0;
    replicas.add(host, stage.backend, row.serial_share);
  }
  const double received = row.bytes_before(stage.first);
  const double sent = row.bytes_before(stage.end);
  cost.work_period = replicas.period_of_work(seconds);
  cost.transfer_period = replicas.period_of_transfer(std::max(received, sent));
  cost.latency = replicas.latency_of_transfer(received) + replicas.latency_of_work(seconds) +
                 replicas.latency_of_transfer(sent);
  return cost;
}

}  // namespace stagewise

#include "tests/support/exhaustive.hpp"

#include <algorithm>
#include <functional>

namespace stagewise::test {
namespace {

using Visit = std::function<void(const std::vector<HostedStage>&)>;

/// Every way to go on from `stages` with some of the hosts whose bits are in `free`.
void try_all(const MeasuredRow& row, std::vector<HostedStage>& stages, unsigned free,
             const Visit& visit) {
  const std::size_t first = stages.empty() ? 0 : stages.back().end;
  if (first == row.units.size()) {
    visit(stages);
    return;
  }
  for (unsigned taken = free; taken != 0; taken = (taken - 1) & free) {
    HostedStage stage{first};
    for (std::size_t host = 0; taken >> host != 0; ++host) {
      if ((taken >> host & 1) != 0) {
        stage.hosts.push_back(host);
      }
    }
    for (stage.end = first + 1; stage.end <= row.units.size(); ++stage.end) {
      for (stage.backend = 0; stage.backend < row.units[0].seconds.size(); ++stage.backend) {
        stages.push_back(stage);
        try_all(row, stages, free & ~taken, visit);
        stages.pop_back();
      }
      if (row.units[stage.end - 1].must_cut_after) {
        break;
      }
    }
  }
}

}  // namespace

Worth worth_of(const MeasuredRow& row, const std::vector<Host>& hosts,
               const std::vector<HostedStage>& stages) {
  Worth worth{0, 0};
  for (const HostedStage& stage : stages) {
    const StageCost cost = cost_of(row, hosts, stage);
    if (!cost.is_possible) {
      return {};
    }
    worth = {std::max(worth.period, cost.period()), worth.latency + cost.latency};
  }
  return stages.empty() ? Worth() : worth;
}

Worth best_by_trying_all(const MeasuredRow& row, const std::vector<Host>& hosts,
                         const SearchOptions& options) {
  std::vector<Worth> all{{}};
  std::vector<HostedStage> stages;
  try_all(row, stages, (1U << hosts.size()) - 1, [&](const std::vector<HostedStage>& plan) {
    if (options.stages == 0 || plan.size() == options.stages) {
      all.push_back(worth_of(row, hosts, plan));
    }
  });
  const double period =
      std::max(std::ranges::min(all, {}, &Worth::period).period, options.least_period);
  if (options.goal == Goal::Throughput) {
    std::erase_if(all, [&](const Worth& worth) { return worth.period > period * (1 + 1e-9); });
  }
  return {period, std::ranges::min(all, {}, &Worth::latency).latency};
}

}  // namespace stagewise::test

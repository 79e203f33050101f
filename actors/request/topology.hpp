#pragma once

#include <atomic>
#include <chrono>

#include "graph/partition/compiled_plan.hpp"
#include "graph/plan/aliases.hpp"

namespace stagewise {

using Clock = std::chrono::steady_clock;

struct StageCounts {
  void operator+=(const StageCounts& more) {
    requests += more.requests;
    busy += more.busy;
    waited += more.waited;
  }

  std::uint64_t requests = 0;
  Clock::duration busy{};
  /// From having all inputs to starting, summed over the requests.
  Clock::duration waited{};
};

/// A compiled plan in service. Both executors run its stages through this.
class Topology {
 public:
  explicit Topology(CompiledPlan compiled);

  const Plan& plan() const { return *plan_; }
  /// Deployments that share this also share their stage actors and their counters.
  const std::shared_ptr<const Plan>& shared_plan() const { return plan_; }
  /// Each stage after those that feed it.
  const std::vector<SubgraphIndex>& order() const { return order_; }
  const Table<SubgraphIndex, std::vector<Alias>>& aliases() const { return aliases_; }
  const Programs& programs() const { return programs_; }

  /// The same stages with other programs, such as ones with new weights.
  Topology with_programs(Programs programs) const;

  /// Never throws: a failure comes out of every port. See `Program::run_into`.
  std::vector<Value> run(SubgraphIndex stage, const std::vector<Value>& inputs,
                         const RunContext& context,
                         std::span<const Tensor> destinations = {}) const;

  void count(SubgraphIndex stage, const StageCounts& more) const;
  StageCounts counts(SubgraphIndex stage) const;
  /// The counts so far, after which they start again.
  StageCounts take_counts(SubgraphIndex stage) const;

 private:
  struct Counters {
    std::atomic<std::uint64_t> requests = 0;
    std::atomic<Clock::rep> busy = 0;
    std::atomic<Clock::rep> waited = 0;
  };

  std::shared_ptr<const Plan> plan_;
  std::vector<SubgraphIndex> order_;
  Table<SubgraphIndex, std::vector<Alias>> aliases_;
  Programs programs_;
  std::shared_ptr<Table<SubgraphIndex, Counters>> counters_;
};

}  // namespace stagewise

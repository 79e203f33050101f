#pragma once

#include <atomic>
#include <chrono>

#include "actors/ledger.hpp"
#include "graph/plan/compiled_plan.hpp"

namespace stagewise {

/// A compiled plan in service. Both executors run its stages through this.
class Deployment {
 public:
  explicit Deployment(CompiledPlan compiled);

  const Plan& plan() const { return *plan_; }
  /// Deployments that share this also share their stage actors and their counters.
  const std::shared_ptr<const Plan>& shared_plan() const { return plan_; }
  const Programs& programs() const { return programs_; }

  /// The same stages with other programs, such as ones with new weights.
  Deployment with_programs(Programs programs) const;

  /// Never throws: its own failure, or a failure or skip among `inputs`, comes out of every port.
  std::vector<Value> run(SubgraphIndex stage, const std::vector<Value>& inputs,
                         const RunContext& context) const;

  std::uint64_t runs(SubgraphIndex stage) const;
  std::chrono::nanoseconds busy_time(SubgraphIndex stage) const;

 private:
  struct Counters {
    std::atomic<std::uint64_t> runs = 0;
    std::atomic<std::int64_t> nanoseconds = 0;
  };

  std::shared_ptr<const Plan> plan_;
  Programs programs_;
  std::shared_ptr<Table<SubgraphIndex, Counters>> counters_;
};

}  // namespace stagewise

#pragma once

#include <atomic>
#include <chrono>

#include "actors/ledger.hpp"
#include "graph/plan/compiled_plan.hpp"

namespace stagewise {

/// A compiled plan in service. Both executors run its stages and read its results through this.
class Deployment {
 public:
  explicit Deployment(CompiledPlan compiled);

  const Plan& plan() const { return *plan_; }
  /// Deployments that share this also share their stage actors and their counters.
  const std::shared_ptr<const Plan>& shared_plan() const { return plan_; }
  const Programs& programs() const { return programs_; }

  /// The same stages with other programs, such as ones with new weights.
  Deployment with_programs(Programs programs) const;

  /// Never throws: a failure, its own or one among `inputs`, comes out of every output port.
  std::vector<Value> run(SubgraphIndex stage, const std::vector<Value>& inputs,
                         const RunContext& context) const;

  /// Names one value for each of the plan's outputs, in the order of that map.
  Outcome outcome(std::vector<Value> results) const;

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

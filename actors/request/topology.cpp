#include "actors/request/topology.hpp"

#include "graph/base/error.hpp"
#include "graph/plan/order.hpp"

namespace stagewise {

Topology::Topology(CompiledPlan compiled)
    : plan_(std::make_shared<const Plan>(std::move(compiled.plan))),
      order_(order_subgraphs(*plan_)),
      aliases_(find_aliases(*plan_)),
      programs_(std::move(compiled.programs)),
      counters_(std::make_shared<Table<SubgraphIndex, Counters>>(programs_.size())) {}

Topology Topology::with_programs(Programs programs) const {
  Topology next = *this;
  next.programs_ = std::move(programs);
  return next;
}

std::vector<Value> Topology::run(SubgraphIndex stage, const std::vector<Value>& inputs,
                                 const RunContext& context,
                                 std::span<const Tensor> destinations) const {
  const std::size_t ports = plan().subgraphs[stage].outputs.size();
  std::vector<Value> outputs;
  try {
    outputs = programs_[stage]->run_into(inputs, destinations, context);
    if (outputs.size() != ports) {
      fail("the backend gave {} values for {} output ports", outputs.size(), ports);
    }
  } catch (...) {
    outputs.assign(ports, current_failure(stage_context(stage)));
  }
  return outputs;
}

void Topology::count(SubgraphIndex stage, const StageCounts& more) const {
  Counters& counters = (*counters_)[stage];
  counters.busy += more.busy.count();
  counters.waited += more.waited.count();
  counters.requests += more.requests;
}

StageCounts Topology::counts(SubgraphIndex stage) const {
  const Counters& counters = (*counters_)[stage];
  return {counters.requests, Clock::duration(counters.busy), Clock::duration(counters.waited)};
}

StageCounts Topology::take_counts(SubgraphIndex stage) const {
  Counters& counters = (*counters_)[stage];
  return {counters.requests.exchange(0), Clock::duration(counters.busy.exchange(0)),
          Clock::duration(counters.waited.exchange(0))};
}

}  // namespace stagewise

#include "actors/deployment.hpp"

#include "graph/error.hpp"
#include "graph/plan/order.hpp"

namespace stagewise {

Deployment::Deployment(CompiledPlan compiled)
    : plan_(std::make_shared<const Plan>(std::move(compiled.plan))),
      order_(order_subgraphs(*plan_)),
      programs_(std::move(compiled.programs)),
      counters_(std::make_shared<Table<SubgraphIndex, Counters>>(programs_.size())) {}

Deployment Deployment::with_programs(Programs programs) const {
  Deployment next = *this;
  next.programs_ = std::move(programs);
  return next;
}

std::vector<Value> Deployment::run(SubgraphIndex stage, const std::vector<Value>& inputs,
                                   const RunContext& context, std::size_t requests) const {
  const std::size_t ports = plan().subgraphs[stage].outputs.size();
  std::vector<Value> outputs;
  const auto start = std::chrono::steady_clock::now();
  try {
    outputs = programs_[stage]->run(inputs, context);
    if (outputs.size() != ports) {
      fail("the backend gave {} values for {} output ports", outputs.size(), ports);
    }
  } catch (...) {
    outputs.assign(ports, Failure{stage_context(stage) + current_error_message()});
    requests = requests == 1 ? 1 : 0;
  }
  const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start;
  (*counters_)[stage].nanoseconds += time.count();
  (*counters_)[stage].runs += requests;
  return outputs;
}

std::uint64_t Deployment::runs(SubgraphIndex stage) const {
  return (*counters_)[stage].runs;
}

std::chrono::nanoseconds Deployment::busy_time(SubgraphIndex stage) const {
  return std::chrono::nanoseconds((*counters_)[stage].nanoseconds);
}

}  // namespace stagewise

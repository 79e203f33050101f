#include "actors/request/request.hpp"

#include <algorithm>

namespace stagewise {

Selection select(const Topology& deployment, const std::vector<std::string>& outputs,
                 bool keeps_state) {
  const Plan& plan = deployment.plan();
  Selection selection{Table<SubgraphIndex, bool>(plan.subgraphs.size()),
                      std::vector<bool>(plan.outputs.size())};
  for (const std::string& name : outputs) {
    selection.stages[plan.outputs.at(name).subgraph] = true;
    selection.results[plan.result_position(name)] = true;
  }
  for (std::size_t state = 0; keeps_state && state < plan.states.size(); ++state) {
    selection.stages[plan.outputs.at(plan.states[state].name).subgraph] = true;
  }
  const auto is_needed = [&](const Port& port) -> bool { return selection.stages[port.subgraph]; };
  std::for_each(deployment.order().rbegin(), deployment.order().rend(), [&](SubgraphIndex stage) {
    for (const OutputPort& output : plan.subgraphs[stage].outputs) {
      if (std::ranges::any_of(output.consumers, is_needed)) {
        selection.stages[stage] = true;
      }
    }
  });
  return selection;
}

Failure Progress::reason() const {
  switch (phase_.load()) {
    case Phase::Dropped:
      return {"the request was dropped for a newer one", ErrorKind::Dropped, Fault::Runtime};
    case Phase::TimedOut:
      return {"the request's deadline has passed", ErrorKind::TimedOut};
    default:
      return {"the request was cancelled", ErrorKind::Cancelled};
  }
}

bool Progress::end(Phase last) {
  for (Phase seen = phase_.load(); seen < Phase::Concluded;) {
    if (phase_.compare_exchange_weak(seen, last)) {
      return true;
    }
  }
  return false;
}

}  // namespace stagewise

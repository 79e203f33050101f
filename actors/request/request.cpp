#include "actors/request/request.hpp"

#include "graph/plan/order.hpp"

namespace stagewise {

Selection select(const Plan& plan, const std::vector<std::string>& outputs, bool keeps_state) {
  Selection selection{Table<SubgraphIndex, bool>(plan.subgraphs.size()),
                      std::vector<bool>(plan.outputs.size())};
  std::vector<SubgraphIndex> goals;
  for (const std::string& name : outputs) {
    goals.push_back(plan.outputs.at(name).subgraph);
    selection.results[plan.result_position(name)] = true;
  }
  for (std::size_t state = 0; keeps_state && state < plan.states.size(); ++state) {
    goals.push_back(plan.outputs.at(plan.states[state].name).subgraph);
  }
  for (const SubgraphIndex stage : subgraphs_needed_for(plan, goals)) {
    selection.stages[stage] = true;
  }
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

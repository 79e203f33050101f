#include "libpipeline/api/plan_info.hpp"

namespace stagewise {
namespace {

StagePort stage_port(const Port& port) {
  return {port.subgraph.position(), port.index};
}

std::vector<SharedPort> shared_ports(const Topology& topology) {
  std::vector<SharedPort> all;
  for (const SubgraphIndex stage : topology.aliases.indices()) {
    std::size_t port = 0;
    for (const auto& [inputs, output] : topology.aliases[stage]) {
      if (!inputs.empty() || output) {
        all.push_back({{stage.position(), port}, {inputs.begin(), inputs.end()}, output});
      }
      ++port;
    }
  }
  return all;
}

}  // namespace

PlanInfo info_of(const Topology& topology, const ParameterGroups& parameters) {
  const Plan& plan = topology.plan;
  const auto total = sum_of<double>(plan.subgraphs, &Subgraph::estimated_seconds);
  PlanInfo info{.shared = shared_ports(topology), .parameters = parameters};
  for (const Subgraph& subgraph : plan.subgraphs) {
    StageInfo stage{.backend = subgraph.backend,
                    .nodes = subgraph.nodes,
                    .inputs = subgraph.inputs,
                    .estimated_share = total > 0 ? subgraph.estimated_seconds / total : 0,
                    .reasons = subgraph.reasons};
    stage.outputs = mapped(subgraph.outputs, &OutputPort::name);
    info.stages.push_back(std::move(stage));
  }
  for (const auto& [name, ports] : plan.inputs) {
    info.inputs[name] = mapped(ports, stage_port);
  }
  for (const auto& [name, port] : plan.outputs) {
    info.outputs[name] = stage_port(port);
  }
  return info;
}

}  // namespace stagewise

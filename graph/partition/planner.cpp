#include "graph/partition/planner.hpp"

#include <algorithm>

#include "graph/partition/cut.hpp"
#include "graph/partition/wiring.hpp"

namespace stagewise {

Partition make_plan(Graph graph, const Backends& backends, const CutOptions& options) {
  std::vector<Part> parts = cut(graph, backends, options);
  // Outputs that are constants or inputs pass through the last part.
  const Links links(graph);
  const bool passes_some = std::ranges::any_of(
      graph.outputs, [&](OperandIndex output) { return !links.producer[output]; });
  if (parts.empty() || (passes_some && parts.back().backend != backends.back()->name())) {
    parts.push_back({backends.back()->name()});
  }
  Partition partition = wire(graph, parts);
  for (Subgraph& subgraph : partition.plan.subgraphs) {
    subgraph.spread = options.spread;
  }
  return partition;
}

}  // namespace stagewise

#pragma once

#include "graph/plan/placement.hpp"
#include "graph/plan/planner.hpp"

namespace stagewise {

/// The operations of one subgraph, in topological order.
struct Part {
  std::string backend;
  std::vector<OperationIndex> operations;
  double estimated_seconds = 0;
};

/// Divides the operations into parts, each on one backend, none of which reads from a later one.
std::vector<Part> cut(const Graph& graph, const Placement& placement, const CutOptions& options);

}  // namespace stagewise

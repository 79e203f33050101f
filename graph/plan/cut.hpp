#pragma once

#include "graph/plan/planner.hpp"

namespace stagewise {

/// The operations of one subgraph, in topological order.
struct Part {
  std::string backend;
  std::vector<OperationIndex> operations;
  double estimated_seconds = 0;
};

/// Divides the graph into at least one part, none of which reads from a later one. The graph is
/// changed only for the duration of the call.
std::vector<Part> cut(Graph& graph, const Backend& backend, const CutOptions& options);

}  // namespace stagewise

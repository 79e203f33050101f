#pragma once

#include "graph/partition/placement.hpp"

/// Ordering operations for few changes of backend, before they are cut.
namespace stagewise {

/// Reorders groups that are in an order in which they can run, so that those of one backend follow
/// each other wherever that closes no cycle.
void gather_by_backend(const Graph& graph, const Placement& placement,
                       std::vector<FusionGroup>& groups);

}  // namespace stagewise

#pragma once

#include "graph/ir/graph.hpp"
#include "graph/plan/plan.hpp"

/// The `Dependencies` of a graph's operations and of a plan's subgraphs, for passes and executors.
namespace stagewise {

/// The operations that the graph's outputs need, each after those that it reads from.
std::vector<OperationIndex> order_operations(const Graph& graph);

/// The goals and all that they need, each after those that feed it.
std::vector<SubgraphIndex> subgraphs_needed_for(const Plan& plan,
                                                const std::vector<SubgraphIndex>& goals);
/// Likewise for all subgraphs.
std::vector<SubgraphIndex> order_subgraphs(const Plan& plan);

}  // namespace stagewise

#pragma once

#include "graph/ir/graph.hpp"
#include "graph/plan/plan.hpp"

/// Orders by a depth-first search over inputs, which keeps each branch together and a value's
/// producer close to its first reader. A cycle is an error that gives its path.
namespace stagewise {

/// The operations that the graph's outputs need, each after those that it reads from.
std::vector<OperationIndex> order_operations(const Graph& graph);

/// All subgraphs, each after those that feed it.
std::vector<SubgraphIndex> order_subgraphs(const Plan& plan);

}  // namespace stagewise

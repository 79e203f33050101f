#pragma once

#include "graph/ir/graph.hpp"

/// Checking a graph that a worker was sent, or that a pass has changed.
namespace stagewise {

/// Throws unless the graph could have been simplified here: each operand is made once and before
/// it is read, and the facts agree with the operators' rules. Its indices must be in range.
void verify(const Graph& graph);

}  // namespace stagewise

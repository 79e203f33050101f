#pragma once

#include "graph/ir/graph.hpp"

/// Finding an operand by the name that a user gave.
namespace stagewise {

/// Throws for a name that no operand has, and suggests the nearest ones.
OperandIndex find_operand(const Graph& graph, const std::string& name);

}  // namespace stagewise

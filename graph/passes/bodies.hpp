#pragma once

#include "graph/ir/graph.hpp"

/// What folding does with control flow.
namespace stagewise {

/// Simplifies each body with what is known outside. Captured constants become the body's own, which
/// share their elements with the outer graph's.
void simplify_bodies(Operation& operation, const Facts& facts);

/// For an `If` whose condition is constant, the operations that stand in its place. Their operands
/// are added to the graph.
std::optional<std::vector<Operation>> inline_decided_branch(Graph& graph,
                                                            const Operation& operation);

}  // namespace stagewise

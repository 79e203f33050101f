#pragma once

#include "libpipeline/compose/blueprint.hpp"

/// Functions that stand in for nodes of a model.
namespace stagewise {

/// Turns each node that a key of `replacements` names into an operation that only the backend below
/// accepts, and whose outputs are as its function declares. Returns each one's name and function.
std::vector<Blueprint::Part> replace_nodes(Graph& graph,
                                           const std::map<std::string, Replacement>& replacements);

/// Runs each of those operations as a subgraph of its own.
std::shared_ptr<const Backend> make_stand_in_backend(StandIns stand_ins);

std::shared_ptr<const Program> make_stand_in_program(Graph subgraph, const Definition& function,
                                                     const std::vector<PortUse>& outputs);

/// The function of such a subgraph's graph; null for any other.
const Definition* stand_in_of(const Graph& subgraph, const StandIns& stand_ins);

}  // namespace stagewise

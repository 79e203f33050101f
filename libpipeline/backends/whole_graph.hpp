#pragma once

#include "graph/backend/backend.hpp"

/// For backends that hand a whole subgraph to another engine.
namespace stagewise {

/// About what one more stage costs a request, with its changes of layout.
inline constexpr double stage_seconds = 30e-6;

/// The operation alone, with its constants.
Graph graph_of_one(const Graph& graph, const Operation& operation);

/// Whether it takes or gives a sequence or an optional.
bool has_containers(const Graph& graph, const Operation& operation);

/// The same program, which reports itself as one node that stands for all of `graph`.
std::shared_ptr<const Program> as_one_node(const Graph& graph, const std::string& implementation,
                                           std::shared_ptr<const Program> program);

}  // namespace stagewise

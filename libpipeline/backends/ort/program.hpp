#pragma once

#include "graph/backend/backend.hpp"
#include "libpipeline/backends/ort/session.hpp"

/// Compiling a graph for the ort backend.
namespace stagewise::ort {

/// One session for the whole graph, unless it has operations of several opsets.
std::shared_ptr<const Program> compile_program(const Graph& graph, std::vector<PortUse> uses,
                                               const OrtSessionOptions& options);

}  // namespace stagewise::ort

#pragma once

#include "graph/backend.hpp"
#include "libpipeline/backends/ort/session.hpp"

namespace stagewise::ort {

/// One session for the whole graph.
std::shared_ptr<const Program> compile_program(const Graph& graph, std::vector<PortUse> uses,
                                               const SessionSettings& settings);

}  // namespace stagewise::ort

#pragma once

#include "graph/backend.hpp"
#include "libpipeline/backends/cpu/workspaces.hpp"

namespace stagewise::cpu {

/// Fuses the graph into kernels and packs their weights. The program makes a schedule for each set
/// of input shapes that it meets, and keeps the ones that were used last.
std::shared_ptr<const Program> compile_program(Graph graph, std::vector<PortUse> outputs,
                                               std::shared_ptr<Workspaces> workspaces);

}  // namespace stagewise::cpu

#pragma once

#include "libpipeline/backends/cpu/program.hpp"

/// Compiling a graph that has break operations for the cpu backend.
namespace stagewise::cpu {

/// As `compile_program`, for a graph that may have break operations. Each region between those
/// becomes a program with planned memory, and so does each region of their bodies.
std::shared_ptr<const Program> compile_graph(Graph graph, const std::vector<PortUse>& outputs,
                                             Compilation& compilation);

}  // namespace stagewise::cpu

#pragma once

#include "graph/backend/backend.hpp"
#include "libpipeline/backends/cpu/schedule/workspaces.hpp"

/// Compiling a graph without break operations for the cpu backend.
namespace stagewise::cpu {

/// What the programs of one subgraph share while they are compiled.
struct Compilation {
  std::shared_ptr<Workspaces> workspaces;
  Tuning tuning;
  /// How many nodes they have so far, as `Program::describe` lists them.
  std::size_t nodes = 0;
};

/// Fuses the graph into kernels and packs their weights. The program makes a schedule for each set
/// of input shapes that it meets, and keeps the ones that were used last.
std::shared_ptr<const Program> compile_program(Graph graph, std::vector<PortUse> outputs,
                                               Compilation& compilation);

}  // namespace stagewise::cpu

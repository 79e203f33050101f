#pragma once

#include "graph/backend/backend.hpp"

/// Compiling a graph for the cuda backend.
namespace stagewise::cuda {

/// Fuses the graph into kernels and uploads their weights. The program makes a schedule for each
/// set of input shapes that it meets, and keeps the ones that were used last.
std::shared_ptr<const Program> compile_program(Graph graph, std::vector<PortUse> uses,
                                               Precision precision, int device);

}  // namespace stagewise::cuda

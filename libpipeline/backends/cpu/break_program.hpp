#pragma once

#include "libpipeline/backends/cpu/program.hpp"

/// The cpu backend's program for control flow and other break operations.
namespace stagewise::cpu {

/// For a graph of one break operation, which is evaluated plainly but for its bodies.
std::shared_ptr<const Program> compile_break(Graph graph, Compilation& compilation);

}  // namespace stagewise::cpu

#pragma once

#include "graph/partition/cut.hpp"

namespace stagewise {

/// Gives each part its ports and a graph of its own, joins the ports, and maps the global names.
Partition wire(const Graph& graph, const std::vector<Part>& parts);

}  // namespace stagewise

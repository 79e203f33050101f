#pragma once

#include "graph/partition/cut.hpp"

/// The planner's last step, from the parts of a graph to a plan.
namespace stagewise {

/// Gives each part its ports and a graph of its own, joins the ports, and maps the global names.
Partition wire(const Graph& graph, const std::vector<Part>& parts);

}  // namespace stagewise

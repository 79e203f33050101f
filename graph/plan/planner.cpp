#include "graph/plan/planner.hpp"

#include "graph/plan/cut.hpp"
#include "graph/plan/placement.hpp"
#include "graph/plan/wiring.hpp"

namespace stagewise {

Partition make_plan(Graph graph, const Backend& backend, const CutOptions& options) {
  require_support(graph, backend);
  const std::vector<Part> parts = cut(graph, backend, options);
  return wire(graph, parts);
}

}  // namespace stagewise

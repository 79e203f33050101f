#include "graph/passes/passes.hpp"
#include "graph/plan/order.hpp"

namespace stagewise {

void prune(Graph& graph) {
  graph = extract(graph, order_operations(graph), graph.inputs, graph.outputs);
}

}  // namespace stagewise

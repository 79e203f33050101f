#include "graph/passes/passes.hpp"
#include "graph/plan/order.hpp"

namespace stagewise {

void prune(Graph& graph) {
  Table<OperationIndex, bool> is_needed(graph.operations.size());
  std::vector<Operation> needed = mapped(order_operations(graph), [&](OperationIndex index) {
    is_needed[index] = true;
    return std::move(graph.operations[index]);
  });
  for (const OperationIndex index : graph.operations.indices()) {
    if (!is_needed[index]) {
      graph.note_removed(graph.operations[index], RemovedOperation::Reason::Unused);
    }
  }
  Graph pruned = extract(graph, std::move(needed), graph.inputs, graph.outputs);
  pruned.removed = std::move(graph.removed);
  graph = std::move(pruned);
}

}  // namespace stagewise

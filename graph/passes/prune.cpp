#include "graph/passes/passes.hpp"
#include "graph/plan/order.hpp"

namespace stagewise {

void prune(Graph& graph) {
  std::vector<Operation> needed;
  needed.reserve(graph.operations.size());
  Table<OperationIndex, bool> is_needed(graph.operations.size());
  for (const OperationIndex index : order_operations(graph)) {
    needed.push_back(std::move(graph.operations[index]));
    is_needed[index] = true;
  }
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

#include "graph/plan/order.hpp"

#include <algorithm>

#include "graph/base/dependencies.hpp"
#include "graph/base/error.hpp"

namespace stagewise {

std::vector<OperationIndex> order_operations(const Graph& graph) {
  const Links links(graph);
  Dependencies dependencies{graph.operations.size()};
  for (const OperationIndex reader : graph.operations.indices()) {
    for (const OperandIndex operand : graph.operations[reader].reads()) {
      if (const OperationIndex producer = links.producer[operand]) {
        dependencies.needs.emplace_back(reader.position(), producer.position());
      }
    }
  }
  std::vector<std::size_t> goals;
  for (const OperandIndex output : graph.outputs) {
    if (const OperationIndex producer = links.producer[output]) {
      goals.push_back(producer.position());
    }
  }
  const auto order = dependencies.order_for(goals, [&](std::size_t position) {
    return graph.operations[OperationIndex(position)].label();
  });
  return {order.begin(), order.end()};
}

std::vector<SubgraphIndex> subgraphs_needed_for(const Plan& plan,
                                                const std::vector<SubgraphIndex>& goals) {
  Dependencies dependencies{plan.subgraphs.size()};
  for (const SubgraphIndex index : plan.subgraphs.indices()) {
    for (const OutputPort& output : plan.subgraphs[index].outputs) {
      for (const Port& consumer : output.consumers) {
        dependencies.needs.emplace_back(consumer.subgraph.position(), index.position());
      }
    }
  }
  const auto positions = mapped(goals, &SubgraphIndex::position);
  const auto order = dependencies.order_for(
      positions, [](std::size_t position) { return fmt::format("stage {}", position); });
  return {order.begin(), order.end()};
}

std::vector<SubgraphIndex> order_subgraphs(const Plan& plan) {
  std::vector<SubgraphIndex> all;
  for (const SubgraphIndex index : plan.subgraphs.indices()) {
    all.push_back(index);
  }
  return subgraphs_needed_for(plan, all);
}

}  // namespace stagewise

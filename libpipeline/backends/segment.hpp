#pragma once

#include "graph/ir/graph.hpp"

/// For a backend that runs one subgraph as several programs in turn.
namespace stagewise {

/// Consecutive operations of a graph, and the operands that enter and leave them.
struct Segment {
  std::vector<OperationIndex> operations;
  /// Constants are not among them.
  std::vector<OperandIndex> inputs;
  /// Those that later segments read, or that are outputs of the graph.
  std::vector<OperandIndex> outputs;
  /// The inputs that are not needed after this segment.
  std::vector<OperandIndex> last_read;
};

/// `parts` must hold all of the graph's operations, in their order.
std::vector<Segment> segments_of(const Graph& graph,
                                 std::vector<std::vector<OperationIndex>> parts);

}  // namespace stagewise

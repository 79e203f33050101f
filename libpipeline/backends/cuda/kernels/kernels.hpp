#pragma once

#include "libpipeline/backends/cuda/schedule/scheduler.hpp"
#include "libpipeline/backends/fusion/graph_view.hpp"

/// Sharing out a graph's operations among the cuda backend's kernels.
namespace stagewise::cuda {

/// It holds its weights on the device, and is called to add its steps to each new schedule.
using Kernel = std::function<void(Scheduler&)>;

/// Operations that one kernel can run.
struct Match {
  /// For a kernel that has nothing to upload.
  static Match ready(std::vector<OperationIndex> operations, Kernel kernel) {
    return {std::move(operations), [kernel = std::move(kernel)](Arithmetic) { return kernel; }};
  }

  /// In topological order. The kernel runs where the last one stood.
  std::vector<OperationIndex> operations;
  std::function<Kernel(Arithmetic)> build;
  /// A constant input that the built kernel has its own copy of.
  OperandIndex packed;
  std::vector<OperandIndex> also_packed;
  std::string_view rule;
};

/// Whether it is evaluated on the host, once for each set of input shapes.
inline bool follows_shapes(const Graph& graph, const Operation& operation) {
  return graph.facts[operation.outputs[0]].follows_shapes;
}

/// Whether some kernel takes the one operation of that graph.
bool has_kernel(const Graph& graph);

/// Gives all the other operations to kernels. They come in an order in which they can run.
std::vector<Match> match_kernels(const Graph& graph);

}  // namespace stagewise::cuda

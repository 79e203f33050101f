#pragma once

#include "libpipeline/backends/cpu/schedule/packing.hpp"
#include "libpipeline/backends/cpu/schedule/scheduler.hpp"
#include "libpipeline/backends/fusion/graph_view.hpp"

/// Sharing out a graph's operations among the cpu backend's kernels.
namespace stagewise::cpu {

/// A compiled kernel. It holds what does not depend on shapes, such as packed weights, and is
/// called to add its steps to each new schedule.
using Kernel = std::function<void(Scheduler&)>;

/// Operations that one kernel can run.
struct Match {
  /// In topological order. Only the last one's outputs are needed outside.
  std::vector<OperationIndex> operations;
  /// Does the expensive part, which planning has no need of.
  std::function<Kernel(Packing&)> build;
  /// A constant input that the built kernel has its own copy of.
  OperandIndex packed;
  /// Likewise, but small beside that. Any may be absent.
  std::vector<OperandIndex> also_packed;
  /// The name of the rule that matched.
  std::string_view rule;
};

/// A match for a kernel that has nothing to prepare.
Match ready_match(std::vector<OperationIndex> operations, Kernel kernel);

/// Gives every operation outside `flow` to one kernel. They come in an order in which they can run.
std::vector<Match> match_kernels(const Graph& graph, const ShapeFlow& flow);

/// About what an operation's kernel keeps beside one copy of its weights: Winograd's forms of them.
std::int64_t transformed_bytes(const Call& call, const Tuning& tuning);

/// Runs an operation by its plain evaluation: the fallback for whatever a kernel cannot take.
void schedule_plain(Scheduler& scheduler, OperationIndex index);
/// Likewise for all that a kernel has fused, in their order.
void schedule_plain(Scheduler& scheduler, const std::vector<OperationIndex>& operations);

}  // namespace stagewise::cpu

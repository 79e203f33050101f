#pragma once

#include "graph/partition/placement.hpp"
#include "graph/plan/plan.hpp"

/// The planner's entry: from a simplified graph to a plan.
namespace stagewise {

/// A stage that was decided earlier. It holds whatever a later release fuses or folds differently.
struct AssignedStage {
  std::string backend;
  /// The `key_of` each of its operations.
  std::vector<std::string> tensors;
  /// For one request on one core.
  double seconds = 0;
};

struct CutOptions {
  /// How many balanced parts to make; 0 leaves it to the planner.
  std::size_t stages = 0;
  /// Tensors that must be at a boundary.
  std::vector<std::string> cuts;
  /// Break operations stay with their neighbours, and the backend runs them in turn.
  bool keeps_breaks = false;
  /// If there are any, they stand in place of `stages` and `cuts`.
  std::vector<AssignedStage> assigned;
  /// How many of the parts should be on different workers; 0 leaves that to the placement.
  std::size_t spread = 0;
  Preferences preferences;
};

/// A plan, and the graph of each of its subgraphs, whose inputs and outputs are its ports.
struct Partition {
  Plan plan;
  Table<SubgraphIndex, Graph> graphs;
};

/// Places, cuts and wires a simplified graph. Throws one error for all that no backend takes.
Partition make_plan(Graph graph, const Backends& backends, const CutOptions& options);

}  // namespace stagewise

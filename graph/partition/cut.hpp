#pragma once

#include "graph/partition/planner.hpp"
#include "graph/partition/row.hpp"

/// Cutting a placed graph into the parts that become stages.
namespace stagewise {

/// The operations of one subgraph, in topological order.
struct Part {
  std::string backend;
  std::vector<OperationIndex> operations;
  double estimated_seconds = 0;
  /// One for each operation, or none.
  std::vector<std::string> reasons;
};

/// Divides the operations into parts, each on one backend, none of which reads from a later one.
std::vector<Part> cut(const Graph& graph, const Backends& backends, const CutOptions& options);

/// Likewise, given the part of each unit, to which it adds the cuts that must be made.
std::vector<Part> divide(const Graph& graph, const Placement& placement, const Row& row,
                         std::vector<std::size_t> part_of, bool keeps_breaks = false);

AssignedStage assigned_stage(const Graph& graph, const Part& part);

/// What an `AssignedStage` knows the operation by: its first named output, since nodes' own names
/// may repeat.
std::string key_of(const Graph& graph, const Operation& operation);

}  // namespace stagewise

#pragma once

#include "graph/partition/balance.hpp"
#include "graph/partition/placement.hpp"

/// A graph as a row of indivisible units, which is what the planner cuts.
namespace stagewise {

/// A graph's fusion groups in an order in which they can run. Cuts fall between its units.
struct Row {
  std::vector<Unit> units;
  Table<OperationIndex, std::size_t> unit_of;
};

using ByteCounts = Table<OperandIndex, double>;

/// With the backends' estimates, for a typical request. `cuts` names tensors that must be at a
/// boundary.
Row make_row(const Graph& graph, const Placement& placement, const std::vector<std::string>& cuts);

/// The groups of the operations that are placed on `backend`. It is shown those alone, and sees the
/// forced cuts and what other backends read as outputs, so that it fuses nothing across them.
std::vector<FusionGroup> groups_on(const Backend& backend, const Graph& graph,
                                   const Placement& placement, const Facts& typical,
                                   const std::vector<OperandIndex>& cuts);

/// The facts must have fixed shapes.
ByteCounts bytes_of(const Facts& facts);

/// For each unit, the bytes that it or an earlier one makes and a later one reads.
std::vector<double> crossing_bytes(const Links& links, const Row& row, const ByteCounts& bytes);

}  // namespace stagewise

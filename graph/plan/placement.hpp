#pragma once

#include "graph/backend.hpp"

namespace stagewise {

using Placement = Table<OperationIndex, const Backend*>;

/// Puts each operation on the first backend that accepts it. Throws one error that lists every
/// operator which all decline, in nested graphs too, with the last backend's reasons.
Placement place(const Graph& graph, const Backends& backends);

/// For a backend that neither fuses nor estimates.
inline std::vector<FusionGroup> unfused_groups(const Graph& graph) {
  std::vector<FusionGroup> groups;
  for (const OperationIndex operation : graph.operations.indices()) {
    groups.push_back({{operation}});
  }
  return groups;
}

}  // namespace stagewise

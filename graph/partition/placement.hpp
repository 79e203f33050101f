#pragma once

#include "graph/partition/foreign.hpp"

/// Choosing a backend for each operation.
namespace stagewise {

using Placement = Table<OperationIndex, const Backend*>;

/// Where the user wants operations to run. Backends go by their names.
struct Preferences {
  /// Those that may take what is not pinned; if empty, all, in their own order.
  std::vector<std::string> order;
  /// By the name of a node, or else by operator type. The empty key stands for every node.
  std::map<std::string, std::string> pins;
};

struct Placed {
  Placement placement;
  /// Why each operation is where it is.
  Table<OperationIndex, std::string> reasons;
  Table<OperationIndex, bool> is_pinned;
};

/// Throws if there is none of that name.
const std::shared_ptr<const Backend>& backend_called(const Backends& backends,
                                                     const std::string& name);

/// Why the backend cannot run the operation, or something in its bodies; nothing if it can.
std::optional<std::string> refusal(const Backend& backend, const Graph& graph,
                                   const Operation& operation);

/// Puts each operation where it is pinned, or else on the first backend that accepts it. Throws for
/// a pin that cannot hold, and one error that lists every operator which all decline.
Placed place(const Graph& graph, const Backends& backends, const Preferences& preferences = {});

/// For a backend that neither fuses nor estimates.
inline std::vector<FusionGroup> unfused_groups(const Graph& graph) {
  std::vector<FusionGroup> groups;
  for (const OperationIndex operation : graph.operations.indices()) {
    groups.push_back({{operation}});
  }
  return groups;
}

}  // namespace stagewise

#pragma once

#include <map>
#include <string>
#include <vector>

#include <stagewise/tensor.hpp>

#include "graph/ir/graph.hpp"
#include "graph/plan/scheduling.hpp"

/// The plan: what the planner makes and the executors run.
namespace stagewise {

/// An input or an output of a subgraph.
struct Port {
  SubgraphIndex subgraph;
  std::size_t index = 0;

  bool operator==(const Port&) const = default;
};

struct OutputPort {
  std::string name;
  /// The input ports that it feeds.
  std::vector<Port> consumers;
  /// Whether it is also the global output of this name.
  bool is_result = false;
  /// The memory that it may be: that of an input port, or from `first_made` on that of a value that
  /// the subgraph makes. Empty if it is memory of its own.
  std::vector<std::size_t> origins;

  static constexpr std::size_t first_made = std::size_t{1} << 31;

  bool operator==(const OutputPort&) const = default;
};

enum class Role : std::uint8_t {
  Compute,
  /// Emits any number of items for a request. The stages after it run once for each.
  FanOut,
  /// Turns those items back into one value for each port.
  Gather,
};

/// The output of a fan-out, and the input of a gather, that carries the number of items.
inline constexpr std::size_t count_port = 0;

/// A global output that is, in a stream's next request, the global input of the same name.
struct State {
  std::string name;
  Tensor initial;
};

/// A set of operations on one backend.
struct Subgraph {
  std::string backend;
  std::vector<std::string> nodes;
  std::vector<std::string> inputs;
  std::vector<OutputPort> outputs;
  double estimated_seconds = 0;
  Scheduling scheduling;
  Role role = Role::Compute;
  /// As in the `CutOptions` of its model.
  std::size_t spread = 0;
  /// For each node, why it is on this backend. Empty for a function.
  std::vector<std::string> reasons;
};

/// Plain data: the subgraphs, the edges between them and the maps of global names.
struct Plan {
  Table<SubgraphIndex, Subgraph> subgraphs;
  /// An input that nothing reads has no ports.
  std::map<std::string, std::vector<Port>> inputs;
  /// Every output comes from a subgraph, even one that is a constant or an input.
  std::map<std::string, Port> outputs;
  /// Each is read by some subgraph.
  std::vector<State> states;
  /// The operations that are in no subgraph.
  std::vector<RemovedOperation> removed;

  /// The place of an output in `outputs`.
  std::size_t result_position(const std::string& name) const {
    return std::distance(outputs.begin(), outputs.find(name));
  }
};

}  // namespace stagewise

#pragma once

#include "actors/request/meter.hpp"
#include "graph/partition/compiled_plan.hpp"
#include "graph/plan/aliases.hpp"

/// What a request says that it runs on: a plan in service, and a version of its programs.
namespace stagewise {

/// A plan with what executors derive from it. All versions of its programs share it, and with it
/// their stage actors and their metrics.
struct Topology {
  Topology(Plan whole, std::size_t window);

  Plan plan;
  /// How many items of each fan-out run may be under way.
  std::size_t item_window;
  /// The plan's inputs that a request gives, which are all but its states.
  std::vector<std::string> inputs;
  /// Each stage after those that feed it.
  std::vector<SubgraphIndex> order;
  Table<SubgraphIndex, std::vector<Alias>> aliases;
  /// Whether any stage is `in_order`.
  bool has_ordered_stage;
  mutable Table<SubgraphIndex, StageMeter> meters;
};

/// Names one set of programs, which the stages hold. They let go of those once this is destroyed,
/// so a request keeps its version for as long as it needs it.
struct Version {
  std::uint32_t number = 0;
  std::shared_ptr<const Topology> topology;
};

}  // namespace stagewise

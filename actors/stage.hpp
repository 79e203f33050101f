#pragma once

#include "actors/messages.hpp"

namespace stagewise {

struct StageSetup {
  std::shared_ptr<const Deployment> deployment;
  SubgraphIndex subgraph;
  /// Where its outputs go: straight to the stages that read them, and results to the coordinator.
  std::vector<Route> routes;
  caf::actor coordinator;
};

/// Starts the actor for one subgraph. It joins the `Delivery` messages of each request, and runs
/// the subgraph's program in the pool, on several requests at once if several are ready.
caf::actor spawn_stage(caf::actor_system& system, Services& services, StageSetup setup);

}  // namespace stagewise

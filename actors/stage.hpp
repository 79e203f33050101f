#pragma once

#include "actors/messages.hpp"

namespace stagewise {

struct StageSetup {
  std::shared_ptr<const Plan> plan;
  SubgraphIndex subgraph;
  /// Where its outputs go: straight to the stages that read them, and results to the coordinator.
  std::vector<Route> routes;
  caf::actor coordinator;
};

/// Starts the actor for one subgraph. It joins the `Delivery` messages of each request, and runs
/// that request's program in the pool, on as many requests at once as the subgraph allows.
caf::actor spawn_stage(caf::actor_system& system, Services& services, StageSetup setup);

}  // namespace stagewise

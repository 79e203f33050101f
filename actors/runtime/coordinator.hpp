#pragma once

#include "actors/runtime/messages.hpp"

namespace stagewise {

/// Starts the actor that takes the admitted requests. It starts the stages of each plan that it
/// meets, sends every global input to the mailboxes that the plan names, and gathers the results.
caf::actor spawn_coordinator(caf::actor_system& system, Surroundings& surroundings);

}  // namespace stagewise

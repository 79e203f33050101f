#pragma once

#include <caf/actor.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/event_based_actor.hpp>

#include "actors/executor.hpp"

/// What the actors say to each other, beside the `Delivery` that carries values along the edges.
namespace stagewise {

/// From a caller to the coordinator.
struct Submit {
  struct Contents {
    Gate::Pass pass;
    Request request;
    std::promise<Tensors> promise;
  };
  /// Shared, because CAF wants messages that it can copy.
  std::shared_ptr<Contents> contents;
};

/// From the compute pool to the stage whose run has ended.
struct Computed {
  Errand errand;
  std::vector<Value> outputs;
};

/// From the executor to the coordinator, and from that to the stages.
struct Stop {};

/// What all actors of one executor share. It outlives them.
struct Services {
  std::shared_ptr<ComputePool> pool;
  std::size_t item_window;
  /// A task in the pool holds an actor's handle, so the actor system must wait for it.
  Gate tasks;
};

/// By default CAF prints an exception and drops its text, and an error reply kills whoever gets
/// it. With these handlers an exception goes to `on_fault` and then ends the actor.
void install_handlers(caf::event_based_actor& actor, std::function<void(Failure)> on_fault);

}  // namespace stagewise

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Submit)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Delivery)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Computed)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Failure)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Stop)

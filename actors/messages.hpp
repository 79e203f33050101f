#pragma once

#include <caf/actor.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/event_based_actor.hpp>

#include "actors/executor.hpp"
#include "actors/join.hpp"

/// What the actors say to each other.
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

/// Which request a message is about, and the programs that it was submitted to.
struct Errand {
  Ticket ticket;
  std::shared_ptr<const Deployment> deployment;
};

/// Values for some of the ports of a stage, or for some of a request's results.
struct Delivery {
  Errand errand;
  std::vector<Arrival> arrivals;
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
  /// A task in the pool holds an actor's handle, so the actor system must wait for it.
  Gate tasks;
};

/// Sends one actor its share of a list of values.
struct Route {
  struct Link {
    std::size_t value;
    std::size_t port;
  };

  caf::actor target;
  std::vector<Link> links;

  Delivery pick(const Errand& errand, const std::vector<Value>& values) const;
};

/// The route to `target` in `routes`, which is added if it is not there.
Route& route_to(std::vector<Route>& routes, const caf::actor& target);

/// By default CAF prints an exception and drops its text, and an error reply kills whoever gets
/// it. With these handlers an exception goes to `on_fault` and then ends the actor.
void install_handlers(caf::event_based_actor& actor, std::function<void(Failure)> on_fault);

}  // namespace stagewise

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Submit)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Delivery)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Computed)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Failure)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Stop)

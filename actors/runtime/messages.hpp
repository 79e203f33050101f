#pragma once

#include <caf/actor.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/event_based_actor.hpp>

#include "actors/admission/executor.hpp"
#include "actors/protocol/run.hpp"
#include "actors/threads/gate.hpp"

/// What the actors say to each other.
namespace stagewise {

/// From the executor to the coordinator: there are requests among the surroundings' `starts`.
struct Admitted {};

/// All that one handler has for one receiver. Under load, many requests share the cost of a
/// message.
struct Mail {
  std::vector<Delivery> deliveries;
};

/// Runs that a stage has handed to its pool.
struct Task {
  /// By the thread that will perform them, or by the stage when it takes them back.
  std::atomic_flag is_claimed;
  Runs runs;
  Clock::duration time{};
};

/// From the pool to the stage whose task has ended.
struct Computed {
  std::shared_ptr<Task> task;
};

/// To a stage that has been waiting: for bytes, or else for a batch's delay.
struct Wake {
  bool has_bytes;
};

/// From the executor to the coordinator, and from that to the stages.
struct Sweep {};
struct Stop {};

/// To an actor that keeps plain objects: something to do with them.
struct Chore {
  std::function<void()> work;
};
/// From such an actor to itself, at a steady pace.
struct Tick {};

/// What all actors of one executor share. It outlives them.
struct Surroundings {
  Executor::Services services;
  /// What the stages and their tasks point to. Only the coordinator adds to these.
  std::vector<std::shared_ptr<const Plan>> plans;
  std::vector<std::shared_ptr<ComputePool>> pools;
  /// A task in a pool holds an actor's handle, so the actor system must wait for it.
  Gate tasks;
  std::mutex starts_mutex;
  std::vector<Start> starts;
  /// Whether a `Sweep` is on its way to the coordinator, so that a burst of stops sends one.
  std::atomic<bool> is_sweep_due = false;
};

/// By default CAF prints an exception and drops its text, and an error reply kills whoever gets
/// it. With these handlers an exception is reported as a breakdown, and then ends the actor.
void install_handlers(caf::event_based_actor& actor, const Executor::Services& services);

}  // namespace stagewise

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Admitted)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Mail)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Computed)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Wake)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Sweep)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Stop)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Chore)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Tick)

#pragma once

#include "actors/protocol/routing.hpp"
#include "actors/threads/compute_pool.hpp"

/// Calling a stage's program, which both executors do through `perform`.
namespace stagewise {

/// One request, or one item of it, at one stage.
struct Run {
  Ticket ticket;
  /// By port.
  std::vector<PortValue> inputs;
  /// The stage's, of the request's version.
  std::shared_ptr<const Program> program;
  std::int64_t input_bytes = 0;
  /// When the last of them arrived.
  Clock::time_point ready;
  /// Absent until it has run, and for good if its request is stopped first.
  std::optional<std::vector<Value>> outputs;
};

/// What a stage starts at once: one run, a batch, or a bundle of short runs.
using Runs = std::vector<Run>;

/// Gives the runs their outputs, on the calling thread, and lets go of their inputs' values. It
/// never throws, and touches nothing of the stage's. Returns the time that the program took.
Clock::duration perform(SubgraphIndex stage, Runs& runs, const ComputePool& pool);

/// The priority of the runs that this thread is performing, or 0. A built-in module hands it on to
/// the work that it starts.
int running_priority();

}  // namespace stagewise

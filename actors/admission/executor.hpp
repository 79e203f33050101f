#pragma once

#include "actors/protocol/request_flow.hpp"
#include "actors/threads/compute_pool.hpp"

namespace stagewise {

/// A way of running plans. It is destroyed only when every request that it started has ended or
/// been stopped, and then waits for the calls that are still under way in this process.
class Executor {
 public:
  /// What it gets from its owner, who outlives it. The two functions may be called on any thread.
  struct Services {
    std::shared_ptr<ComputePool> pool;
    Budget& budget;
    /// How many items of each fan-out run may be under way.
    std::size_t item_window;
    std::function<void(std::vector<Completion>)> end;
    /// Nothing in flight or to come can be relied on to end.
    std::function<void(Failure)> break_down;
  };

  virtual ~Executor() = default;

  /// If so, `start` returns when the request has ended, and threads may call it side by side.
  /// Otherwise it returns at once, and must be called in the order of the requests' numbers.
  virtual bool runs_on_caller() const = 0;
  virtual void start(Start request) = 0;

  /// Says that some requests have been stopped, so that they need not wait behind others to end.
  virtual void sweep() {}
};

using MakeExecutor = std::function<std::unique_ptr<Executor>(Executor::Services)>;

/// A coordinator, and an actor for each stage.
std::unique_ptr<Executor> make_dataflow_executor(Executor::Services services);

/// Runs the stages one after another on the calling thread.
std::unique_ptr<Executor> make_linear_executor(Executor::Services services);

}  // namespace stagewise

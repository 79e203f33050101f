#pragma once

#include "actors/request/request.hpp"
#include "actors/threads/compute_pool.hpp"

/// The interface between a pipeline's entrance and whatever runs its stages.
namespace stagewise {

/// A way of running plans.
///
/// Ownership: an `Entrance` owns it, and destroys it only when every request has ended or been
/// stopped. The destructor waits for the calls that are still under way in this process.
///
/// Threads: any thread may call any function. `start` and `sweep` may be called under the
/// entrance's lock, unless `runs_on_caller`, and so never call a service themselves.
///
/// Failure: a request's failure is its outcome, and each request that was started ends exactly
/// once, through `Services::end`. Only `break_down` releases the executor from that.
class Executor {
 public:
  /// What it gets from its owner. The two functions may be called on any thread.
  struct Services {
    std::shared_ptr<ComputePool> pool;
    std::shared_ptr<Budget> budget;
    std::function<void(std::vector<Completion>)> end;
    /// Nothing in flight or to come can be relied on to end.
    std::function<void(Failure)> break_down;
  };

  virtual ~Executor() = default;

  /// Gives each stage a program, which it holds until the version is destroyed. Requests may name
  /// the version at once. Throws if a stage's threads cannot start.
  virtual std::shared_ptr<const Version> install(std::shared_ptr<const Topology> topology,
                                                 Programs programs) = 0;

  /// If so, `start` returns when the request has ended, and threads may call it side by side.
  /// Otherwise it returns at once, and must be called in the order of the requests' numbers.
  virtual bool runs_on_caller() const = 0;
  virtual void start(Delivery inputs) = 0;

  /// An executor that `runs_on_caller`, if one could take this request in its place without any
  /// other request noticing; otherwise null. It lives as long as this one.
  virtual Executor* shortcut_for(const Request& /*request*/) { return nullptr; }

  /// Says that some requests have been stopped, so that they need not wait behind others to end.
  virtual void sweep() {}
};

using MakeExecutor = std::function<std::unique_ptr<Executor>(Executor::Services)>;

}  // namespace stagewise

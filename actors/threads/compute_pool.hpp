#pragma once

#include <functional>
#include <memory>

#include "graph/plan/scheduling.hpp"

namespace stagewise {

/// Threads on which stages run.
class ComputePool {
 public:
  /// The process's TBB arena of that many threads, which pipelines share. This and `of` throw if
  /// an arena's threads cannot start.
  static std::shared_ptr<ComputePool> shared(int threads);

  /// Where a stage with that scheduling runs: `usual`, unless it has cores of its own or blocks.
  static std::shared_ptr<ComputePool> of(const Scheduling& scheduling,
                                         std::shared_ptr<ComputePool> usual);

  /// The cores that this process may use, and has the quota of processor time for.
  static int available_cores();

  virtual ~ComputePool() = default;

  virtual int threads() const = 0;

  /// How many threads a parallel loop should use right now, as in `RunContext`.
  virtual int parallelism() const = 0;

  /// Whether `for_each` may be called now, and would find idle threads.
  virtual bool can_help() const = 0;
  /// As in `RunContext`.
  virtual void for_each(std::size_t count, const std::function<void(std::size_t)>& body) const = 0;

  /// Returns at once. `done` follows `work` on the same thread, when the run no longer counts as
  /// busy. Neither may throw. A free thread takes the oldest work of the highest priority.
  virtual void enqueue(std::function<void()> work, std::function<void()> done, int priority) = 0;

  /// Whether work waits for a thread, and all of it has a lower priority.
  virtual bool has_only_lower_than(int priority) const = 0;

  /// Runs `work` on the calling thread, with the pool's help in parallel loops.
  virtual void execute(const std::function<void()>& work) = 0;
};

}  // namespace stagewise

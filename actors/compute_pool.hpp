#pragma once

#include <functional>
#include <memory>

#include "graph/backend.hpp"

namespace stagewise {

/// The TBB arena in which all stages compute.
class ComputePool : public RunContext {
 public:
  /// The process's pool of that many threads, which pipelines share.
  static std::shared_ptr<ComputePool> shared(int threads);

  /// The cores that this process may use.
  static int available_cores();

  /// Returns at once. `done` follows `work` on the same thread, when the run no longer counts as
  /// busy. Neither may throw.
  virtual void enqueue(std::function<void()> work, std::function<void()> done) = 0;

  /// Runs `work` on the calling thread, with the pool's help in parallel loops.
  virtual void execute(const std::function<void()>& work) = 0;
};

}  // namespace stagewise

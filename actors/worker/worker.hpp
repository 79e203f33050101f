#pragma once

#include "actors/worker/worker_options.hpp"
#include "graph/base/non_copyable.hpp"

namespace stagewise::cluster {

/// Runs stages for any number of pipelines, each until its coordinator goes.
class Worker : NonCopyable {
 public:
  /// Listens from here on, or throws.
  explicit Worker(WorkerOptions options);
  /// Drops the pipelines that are left, and waits for their runs under way.
  ~Worker();

  std::uint16_t port() const;

  /// Takes no more pipelines, and asks the coordinators to move theirs. They let go once their
  /// requests here have ended.
  void drain();
  /// Those that still have a coordinator.
  std::size_t pipelines() const;

 private:
  class Sessions;

  std::unique_ptr<Sessions> sessions_;
};

}  // namespace stagewise::cluster

#pragma once

#include <stagewise/metrics.hpp>

#include "actors/worker/worker_options.hpp"
#include "graph/base/non_copyable.hpp"

namespace stagewise::cluster {

/// What a worker has done for one pipeline since that came.
struct PipelineStatus {
  /// As in the log, such as "pipeline 3".
  std::string name;
  /// By their numbers in the plan. A stage that has moved to another host stays listed.
  std::vector<std::pair<std::size_t, StageMetrics>> stages;
};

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
  /// One for each of those. Any thread may call it, and it never waits for a run.
  std::vector<PipelineStatus> status() const;

 private:
  class Sessions;

  std::unique_ptr<Sessions> sessions_;
};

}  // namespace stagewise::cluster

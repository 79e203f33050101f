#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <span>

#include <stagewise/metrics.hpp>

#include "actors/threads/timer.hpp"

/// Collecting the metrics that are always on.
namespace stagewise {

void add_time(Histogram& histogram, Clock::duration time);

/// The metrics of one stage. Any thread may use it.
class StageMeter {
 public:
  /// One run, with how long each of its requests has waited.
  void add_run(Clock::duration busy, std::span<const Clock::duration> waits, bool has_failed);
  void set_queue_depth(std::size_t depth) { depth_.store(depth, std::memory_order_relaxed); }
  /// What a worker's `take` gave. Its queue depth replaces that worker's last.
  void add_remote(std::size_t host, const StageMetrics& more);
  /// The worker is gone for good, and its number may go to another. Its counts stay in the totals.
  void forget_remote(std::size_t host);

  StageMetrics read() const;
  /// The part of that which one worker has done; nothing if it has never had the stage.
  std::optional<StageMetrics> read_remote(std::size_t host) const;
  /// The metrics so far, after which the counts start again.
  StageMetrics take();

 private:
  std::atomic<std::size_t> depth_ = 0;
  mutable std::mutex mutex_;
  StageMetrics metrics_;
  /// By host.
  std::map<std::size_t, StageMetrics> remote_;
};

}  // namespace stagewise

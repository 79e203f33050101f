#pragma once

#include <mutex>

#include <stagewise/metrics.hpp>

#include "actors/threads/timer.hpp"
#include "libpipeline/serve/base/refusal.hpp"

namespace stagewise::serve {

/// How a model's requests have ended, as its clients saw it.
struct Statistics {
  std::map<Status, std::uint64_t> requests;
  /// The rows of those that succeeded, where requests are batches.
  std::uint64_t inferences = 0;
  /// From the first byte of a request that succeeded to its result.
  Histogram latency;
  double failed_seconds = 0;
  std::chrono::system_clock::time_point last_request;
  /// The places that are taken in the queue now.
  std::size_t queued = 0;
};

/// Bounds the requests of one model, and counts how they end. Any thread may use it.
///
/// A request is refused when those of its own priority and above fill the queue. So bulk work
/// cannot shut out urgent requests, which together with it may fill the queue twice over.
class Ledger {
 public:
  explicit Ledger(std::size_t queue) : queue_(queue) {}

  /// False if there is no room. A request of more places than the queue has may enter an empty one.
  bool try_to_enter(int priority, std::size_t places);
  void leave(int priority, std::size_t places);

  void count(Status status, Clock::duration time, std::uint64_t inferences);
  Statistics statistics() const;

 private:
  std::size_t queue_;
  mutable std::mutex mutex_;
  std::map<int, std::size_t> places_by_priority_;
  Statistics statistics_;
};

}  // namespace stagewise::serve

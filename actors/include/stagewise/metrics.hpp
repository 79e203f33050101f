#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include <stagewise/error.hpp>

/// What every pipeline counts from its loading on, whether or not it is profiled.
namespace stagewise {

/// How often each length of time has occurred.
struct Histogram {
  /// In seconds: a microsecond for the first bucket, and twice as much for every second one after
  /// it. The last bucket also has all longer times.
  static double upper_bound(std::size_t bucket);

  std::uint64_t count() const;
  /// The least upper bound that this share of the times are within, such as 0.99; 0 for no times.
  double quantile(double share) const;

  std::array<std::uint64_t, 64> buckets{};
  double sum_seconds = 0;
};

/// Here each item of a fan-out counts as a request.
struct StageMetrics {
  /// Those that it has run, and those of them that it has failed.
  std::uint64_t requests = 0;
  std::uint64_t failures = 0;
  /// Those that have all their inputs now, and have not been given to a thread.
  std::uint64_t queue_depth = 0;
  /// The mean number of requests in a run, as a share of the batch size; 0 before the first.
  double batch_fill = 0;
  /// For each request, from having all its inputs to starting.
  Histogram waiting;
  /// For each run, of one request or of a batch.
  Histogram busy;
};

struct Metrics {
  std::uint64_t succeeded = 0;
  /// The requests that have ended in an error or were not taken, by the kinds that have occurred.
  std::map<ErrorKind, std::uint64_t> errors;
  /// How often a request has been started again, after a worker's loss or fault.
  std::uint64_t replays = 0;
  /// The requests that have not ended, and those of them that wait for room.
  std::uint64_t in_flight = 0;
  std::uint64_t queue_depth = 0;
  /// For each request that has succeeded, from its submission to its result.
  Histogram latency;
  /// One for each stage of the plan. What workers have done is up to a second behind.
  std::vector<StageMetrics> stages;
};

}  // namespace stagewise

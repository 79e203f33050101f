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

/// What a language model counts.
struct GenerationMetrics {
  /// The sequences that hold a share of the cache now, and those that wait for one.
  std::uint64_t running = 0;
  std::uint64_t waiting = 0;
  std::uint64_t prompt_tokens = 0;
  /// Those of the prompts' tokens that were found in the cache.
  std::uint64_t cached_tokens = 0;
  std::uint64_t generated_tokens = 0;
  /// The runs of the model, and their rows. A token that is computed again counts again.
  std::uint64_t steps = 0;
  std::uint64_t computed_tokens = 0;
  /// How often a sequence has given up its share for an earlier one.
  std::uint64_t preemptions = 0;
  /// How often the cache has been computed again from the tokens, as after a worker's loss.
  std::uint64_t rebuilds = 0;
  /// The bound on the cache, what sequences hold now and have held at most, and what is kept of
  /// those that have ended.
  std::int64_t cache_bytes = 0;
  std::int64_t cache_used_bytes = 0;
  std::int64_t cache_peak_bytes = 0;
  std::int64_t cache_kept_bytes = 0;
  Histogram time_to_first_token;
  Histogram time_between_tokens;
};

}  // namespace stagewise

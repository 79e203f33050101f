#include "actors/request/meter.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace stagewise {
namespace {

void merge(Histogram& histogram, const Histogram& more) {
  std::ranges::transform(histogram.buckets, more.buckets, histogram.buckets.begin(), std::plus());
  histogram.sum_seconds += more.sum_seconds;
}

/// All but the queue's depth, which is no count.
void add_counts(StageMetrics& metrics, const StageMetrics& more) {
  metrics.requests += more.requests;
  metrics.failures += more.failures;
  merge(metrics.waiting, more.waiting);
  merge(metrics.busy, more.busy);
}

}  // namespace

double Histogram::upper_bound(std::size_t bucket) {
  return 1e-6 * std::exp2(static_cast<double>(bucket) / 2);
}

std::uint64_t Histogram::count() const {
  return std::reduce(buckets.begin(), buckets.end());
}

double Histogram::quantile(double share) const {
  const double wanted = std::min(share, 1.0) * static_cast<double>(count());
  std::uint64_t within = 0;
  for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
    within += buckets[bucket];
    if (within > 0 && static_cast<double>(within) >= wanted) {
      return upper_bound(bucket);
    }
  }
  return 0;
}

void add_time(Histogram& histogram, Clock::duration time) {
  const double seconds = std::chrono::duration<double>(time).count();
  // Each bucket has one power of two of the squared microseconds.
  const std::size_t bucket =
      seconds <= 1e-6 ? 0 : static_cast<std::size_t>(std::ilogb(1e12 * seconds * seconds) + 1);
  ++histogram.buckets[std::min(bucket, histogram.buckets.size() - 1)];
  histogram.sum_seconds += seconds;
}

void StageMeter::add_run(Clock::duration busy, std::span<const Clock::duration> waits,
                         bool has_failed) {
  const std::lock_guard lock(mutex_);
  add_time(metrics_.busy, busy);
  for (const Clock::duration wait : waits) {
    add_time(metrics_.waiting, wait);
  }
  metrics_.requests += waits.size();
  metrics_.failures += has_failed ? waits.size() : 0;
}

void StageMeter::add_remote(std::size_t host, const StageMetrics& more) {
  const std::lock_guard lock(mutex_);
  add_counts(metrics_, more);
  // A worker that is lost is given an empty queue at every stage, also at those it never had.
  if (more.requests > 0 || more.queue_depth > 0 || remote_.contains(host)) {
    StageMetrics& own = remote_[host];
    add_counts(own, more);
    metrics_.queue_depth += more.queue_depth - std::exchange(own.queue_depth, more.queue_depth);
  }
}

void StageMeter::forget_remote(std::size_t host) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = remote_.extract(host)) {
    metrics_.queue_depth -= entry.mapped().queue_depth;
  }
}

std::optional<StageMetrics> StageMeter::read_remote(std::size_t host) const {
  const std::lock_guard lock(mutex_);
  const auto found = remote_.find(host);
  return found != remote_.end() ? std::optional(found->second) : std::nullopt;
}

StageMetrics StageMeter::read() const {
  const std::lock_guard lock(mutex_);
  StageMetrics metrics = metrics_;
  metrics.queue_depth += depth_;
  return metrics;
}

StageMetrics StageMeter::take() {
  const std::lock_guard lock(mutex_);
  metrics_.queue_depth = depth_;
  return std::exchange(metrics_, {});
}

}  // namespace stagewise

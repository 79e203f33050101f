#pragma once

#include <algorithm>
#include <functional>

#include "graph/backend/backend.hpp"

/// Parallel loops for the steps of a schedule.
namespace stagewise::cpu {

inline constexpr std::int64_t float_bytes = sizeof(float);
inline constexpr std::int64_t cache_line = 64;

/// Work is counted in floats that a simple loop passes over. Less than this, about 3 µs, is not
/// worth handing to another thread.
inline constexpr std::int64_t least_shared_work = 12'288;
/// A product does about this many multiply-adds in the time of one unit of work.
inline constexpr std::int64_t multiplies_per_work = 12;
/// A thread's share comes in parts, so that one that starts late does not hold up the rest.
inline constexpr std::int64_t parts_per_thread = 4;

using RangeBody = std::function<void(std::int64_t, std::int64_t)>;

/// Each thread starts on the same share of every loop, and only then helps with the others. So
/// it mostly reads what it wrote in the loop before, and not what is in another core's cache.
void run_in_parts(std::int64_t count, std::int64_t threads, std::int64_t parts_each,
                  const RangeBody& body);

/// How many threads are worth using for that much work.
inline std::int64_t threads_for(const RunContext& context, std::int64_t work) {
  return std::clamp<std::int64_t>(work / least_shared_work, 1, context.parallelism());
}

/// Calls `body(first, last)` on ranges that cover 0 to `count`, where each item is `work` units.
template <typename Body>
void parallel_for(const RunContext& context, std::int64_t count, std::int64_t work,
                  const Body& body, std::int64_t most_parts_each = parts_per_thread) {
  const std::int64_t threads = std::min(threads_for(context, count * work), count);
  if (threads > 1) {
    const std::int64_t parts = std::min(count, count * work / least_shared_work) / threads;
    run_in_parts(count, threads, std::min(parts, most_parts_each), std::cref(body));
  } else if (count > 0) {
    body(0, count);
  }
}

}  // namespace stagewise::cpu

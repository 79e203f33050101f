#pragma once

#include <algorithm>
#include <functional>

#include "graph/backend.hpp"

namespace stagewise::cpu {

/// Work is counted in floats that a simple loop passes over. Less than this, about 10 µs, is not
/// worth handing to another thread.
inline constexpr std::int64_t least_shared_work = 32'768;
/// A product does about this many multiply-adds in the time of one unit of work.
inline constexpr std::int64_t multiplies_per_work = 12;

using RangeBody = std::function<void(std::int64_t, std::int64_t)>;
void run_in_parts(std::int64_t count, std::int64_t parts, const RangeBody& body);

/// Calls `body(first, last)` on ranges that cover 0 to `count`, where each item is `work` units.
template <typename Body>
void parallel_for(const RunContext& context, std::int64_t count, std::int64_t work,
                  const Body& body) {
  const std::int64_t threads = context.parallelism();
  // Twice as many parts as threads, so that one that starts late does not hold up the rest.
  const std::int64_t parts = std::min({2 * threads, count, count * work / least_shared_work});
  if (threads > 1 && parts > 1) {
    run_in_parts(count, parts, std::cref(body));
  } else if (count > 0) {
    body(0, count);
  }
}

}  // namespace stagewise::cpu

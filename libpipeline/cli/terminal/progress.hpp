#pragma once

#include <chrono>
#include <cstddef>

#include "graph/base/non_copyable.hpp"

/// The line on a terminal that shows how far a run is.
namespace stagewise::cli {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// A bar on standard error, if that is a terminal.
class Progress : NonCopyable {
 public:
  Progress();
  ~Progress() { clear(); }

  /// `share` is how much of the whole `done` requests are, from 0 to 1.
  void update(std::size_t done, double share);

  /// For a run without a known end.
  void count(std::size_t done);

  /// Makes room for a line of text; the next update draws the bar again.
  void clear();

 private:
  /// Whether to draw now. If so, it counts as drawn.
  bool is_due();

  bool enabled_;
  bool visible_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_;
};

}  // namespace stagewise::cli

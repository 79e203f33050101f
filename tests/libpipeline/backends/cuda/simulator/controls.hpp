#pragma once

#include <atomic>

namespace stagewise::simulator {

/// Lets a test look into the simulated devices, and disturb them.
struct Controls {
  /// How many contexts the calling thread has on its stack.
  int (*contexts_here)();
  /// Each capture takes this long, so that other threads get in its way.
  std::atomic<int> capture_milliseconds = 0;
  /// So many of the next captures fail.
  std::atomic<int> captures_to_break = 0;
  std::atomic<int> captures_begun = 0;
  std::atomic<int> captures_broken = 0;
  std::atomic<int> graphs_launched = 0;
};

}  // namespace stagewise::simulator

extern "C" [[gnu::visibility("default")]] stagewise::simulator::Controls* simulator_controls();

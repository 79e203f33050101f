#pragma once

#include <condition_variable>
#include <cstddef>
#include <limits>
#include <memory>
#include <mutex>

namespace stagewise {

/// Counts who is inside, and lets in no more than a limit. It must outlive its passes.
class Gate {
  struct Leave {
    void operator()(Gate* gate) const { gate->leave(); }
  };

 public:
  /// Its holder is inside until it is destroyed.
  using Pass = std::unique_ptr<Gate, Leave>;

  Gate() = default;
  explicit Gate(std::size_t limit) : limit_(limit) {}

  /// Waits for room.
  Pass enter();
  void wait_until_empty();

 private:
  void leave();

  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable is_empty_;
  std::size_t limit_ = std::numeric_limits<std::size_t>::max();
  std::size_t inside_ = 0;
};

}  // namespace stagewise

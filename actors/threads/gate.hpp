#pragma once

#include <condition_variable>
#include <cstddef>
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

  explicit Gate(std::size_t limit) : limit_(limit) {}

  /// Waits for room.
  Pass enter();

 private:
  void leave();

  std::mutex mutex_;
  std::condition_variable has_room_;
  std::size_t limit_;
  std::size_t inside_ = 0;
};

}  // namespace stagewise

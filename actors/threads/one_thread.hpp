#pragma once

#include <utility>

#include "graph/base/non_copyable.hpp"

namespace stagewise {

/// While it lives, the runs of this thread ask no other for help. For a run of microseconds, a
/// helper would spin for far longer than it works.
class OneThread : NonCopyable {
 public:
  explicit OneThread(bool is_wanted) : before_(std::exchange(state(), is_wanted)) {}
  ~OneThread() { state() = before_; }

  static bool holds() { return state(); }

 private:
  static bool& state() {
    thread_local bool is_alone = false;
    return is_alone;
  }

  bool before_;
};

}  // namespace stagewise

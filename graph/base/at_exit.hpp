#pragma once

#include <utility>

namespace stagewise {

/// Does its work when the scope ends, in whatever way.
template <typename Work>
class AtExit {
 public:
  explicit AtExit(Work work) : work_(std::move(work)) {}
  AtExit(const AtExit&) = delete;
  AtExit& operator=(const AtExit&) = delete;
  ~AtExit() { work_(); }

 private:
  Work work_;
};

}  // namespace stagewise

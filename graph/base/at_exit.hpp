#pragma once

#include <utility>

#include "graph/base/non_copyable.hpp"

namespace stagewise {

/// Does its work when the scope ends, in whatever way.
template <typename Work>
class AtExit : NonCopyable {
 public:
  explicit AtExit(Work work) : work_(std::move(work)) {}
  ~AtExit() { work_(); }

 private:
  Work work_;
};

}  // namespace stagewise

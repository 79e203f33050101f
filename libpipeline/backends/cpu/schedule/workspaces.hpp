#pragma once

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "graph/base/non_copyable.hpp"

namespace stagewise::cpu {

/// Scratch memory for runs, shared by all stages: there are only as many blocks as runs at once.
class Workspaces {
  struct Workspace {
    std::shared_ptr<std::byte> memory;
    std::size_t bytes = 0;
    std::thread::id last_user;
  };

 public:
  /// A block that one run has to itself.
  class Lease : NonCopyable {
   public:
    Lease(Workspaces& owner, std::size_t bytes);
    ~Lease();

    std::byte* data() const { return workspace_.memory.get(); }

   private:
    Workspaces& owner_;
    Workspace workspace_;
  };

 private:
  std::mutex mutex_;
  std::vector<Workspace> idle_;
};

}  // namespace stagewise::cpu

#include "libpipeline/backends/cpu/schedule/workspaces.hpp"

#include <algorithm>

#include "graph/tensor/memory.hpp"

namespace stagewise::cpu {

Workspaces::Lease::Lease(Workspaces& owner, std::size_t bytes) : owner_(owner) {
  const std::thread::id thread = std::this_thread::get_id();
  {
    const std::lock_guard lock(owner.mutex_);
    if (!owner.idle_.empty()) {
      // The block that this thread used last is the one in its caches.
      auto chosen = std::ranges::find(owner.idle_, thread, &Workspace::last_user);
      chosen = chosen == owner.idle_.end() ? owner.idle_.begin() : chosen;
      workspace_ = std::move(*chosen);
      owner.idle_.erase(chosen);
    }
  }
  if (workspace_.bytes < bytes) {
    workspace_.memory.reset();
    workspace_ = {allocate_bytes(bytes), bytes};
  }
  workspace_.last_user = thread;
}

Workspaces::Lease::~Lease() {
  const std::lock_guard lock(owner_.mutex_);
  owner_.idle_.push_back(std::move(workspace_));
}

}  // namespace stagewise::cpu

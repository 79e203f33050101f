#include "actors/threads/gate.hpp"

namespace stagewise {

Gate::Pass Gate::enter() {
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [this] { return inside_ < limit_; });
  ++inside_;
  return Pass(this);
}

void Gate::leave() {
  const std::lock_guard lock(mutex_);
  --inside_;
  has_room_.notify_one();
}

}  // namespace stagewise

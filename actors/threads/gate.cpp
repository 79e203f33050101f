#include "actors/threads/gate.hpp"

namespace stagewise {

Gate::Pass Gate::enter() {
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [this] { return inside_ < limit_; });
  ++inside_;
  return Pass(this);
}

void Gate::wait_until_empty() {
  std::unique_lock lock(mutex_);
  is_empty_.wait(lock, [this] { return inside_ == 0; });
}

void Gate::leave() {
  // Under the lock, since whoever waits for the gate to empty may destroy it at once.
  const std::lock_guard lock(mutex_);
  has_room_.notify_one();
  if (--inside_ == 0) {
    is_empty_.notify_all();
  }
}

}  // namespace stagewise

#include "actors/threads/timer.hpp"

#include "actors/threads/threads.hpp"

namespace stagewise {

Alarms::~Alarms() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void Alarms::prepare() {
  const std::lock_guard lock(mutex_);
  if (!is_closing_ && !thread_.joinable()) {
    thread_ = start_thread([this] { serve(); });
  }
}

Alarms::Key Alarms::set(Time time, std::function<void()> ring) {
  prepare();
  const std::lock_guard lock(mutex_);
  const auto entry = alarms_.emplace(Key(time, ++count_), std::move(ring)).first;
  if (entry == alarms_.begin()) {
    changed_.notify_one();
  }
  return entry->first;
}

void Alarms::withdraw(const Key& key) {
  const std::lock_guard lock(mutex_);
  alarms_.erase(key);
}

void Alarms::serve() {
  std::unique_lock lock(mutex_);
  while (!is_closing_) {
    if (alarms_.empty()) {
      changed_.wait(lock);
    } else if (const Time next = alarms_.begin()->first.first; Time::clock::now() < next) {
      changed_.wait_until(lock, next);
    } else {
      const std::function<void()> ring = std::move(alarms_.extract(alarms_.begin()).mapped());
      lock.unlock();
      ring();
      lock.lock();
    }
  }
}

}  // namespace stagewise

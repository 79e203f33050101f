#include "libpipeline/serve/models/ledger.hpp"

#include "actors/request/meter.hpp"

namespace stagewise::serve {

bool Ledger::try_to_enter(int priority, std::size_t places) {
  const std::lock_guard lock(mutex_);
  std::size_t ahead = 0;
  for (auto level = places_by_priority_.lower_bound(priority); level != places_by_priority_.end();
       ++level) {
    ahead += level->second;
  }
  const std::size_t needed = std::min(places, queue_);
  if (ahead + needed > queue_ || statistics_.queued + needed > 2 * queue_) {
    return false;
  }
  places_by_priority_[priority] += needed;
  statistics_.queued += needed;
  return true;
}

void Ledger::leave(int priority, std::size_t places) {
  const std::lock_guard lock(mutex_);
  const std::size_t taken = std::min(places, queue_);
  statistics_.queued -= taken;
  places_by_priority_[priority] -= taken;
  if (places_by_priority_[priority] == 0) {
    places_by_priority_.erase(priority);
  }
}

void Ledger::count(Status status, Clock::duration time, std::uint64_t inferences) {
  const std::lock_guard lock(mutex_);
  ++statistics_.requests[status];
  statistics_.last_request = std::chrono::system_clock::now();
  if (status == Status::Ok) {
    statistics_.inferences += inferences;
    add_time(statistics_.latency, time);
  } else {
    statistics_.failed_seconds += std::chrono::duration<double>(time).count();
  }
}

Statistics Ledger::statistics() const {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

}  // namespace stagewise::serve

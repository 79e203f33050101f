#include "actors/request/priority.hpp"

namespace stagewise {

void Holdings::add(int priority, std::int64_t amount) {
  if (priority == 0) {
    at_zero_ += amount;
    return;
  }
  const std::lock_guard lock(mutex_);
  in_others_ += amount;
  const auto entry = others_.try_emplace(priority).first;
  entry->second += amount;
  if (entry->second == 0) {
    others_.erase(entry);
  }
  has_others_ = !others_.empty();
}

std::int64_t Holdings::counted_for(int priority) const {
  const std::int64_t at_zero = at_zero_;
  if (!has_others_) {
    return priority > 0 ? 0 : at_zero;
  }
  const std::lock_guard lock(mutex_);
  std::int64_t counted = at_zero + in_others_;
  int disregarded = 0;
  const auto disregard = [&](int lower, std::int64_t amount) {
    const bool may = lower < priority && disregarded < most_disregarded;
    if (may && amount > 0) {
      counted -= amount;
      ++disregarded;
    }
    return may;
  };
  auto entry = others_.begin();
  while (entry != others_.end() && entry->first < 0 && disregard(entry->first, entry->second)) {
    ++entry;
  }
  disregard(0, at_zero);
  while (entry != others_.end() && disregard(entry->first, entry->second)) {
    ++entry;
  }
  return counted;
}

}  // namespace stagewise

#include "actors/protocol/batch_queue.hpp"

#include <algorithm>

#include "actors/protocol/batch.hpp"

namespace stagewise {

void BatchQueue::add(const Run& run) {
  const std::size_t hash = merge_hash(stage_, run);
  const auto [first, last] = groups_.equal_range(hash);
  auto entry = std::find_if(first, last, [&](const Groups::value_type& candidate) {
    return can_merge(stage_, *candidate.second.begin()->second, run);
  });
  if (entry == last) {
    entry = groups_.emplace(hash, Group());
  } else {
    full_.erase(entry->second.begin()->first);
  }
  Group& group = entry->second;
  group.emplace(run.ticket, &run);
  if (group.size() >= size_) {
    full_.insert(group.begin()->first);
  }
  group_of_.emplace(run.ticket, &*entry);
  by_arrival_.emplace(run.ready, run.ticket);
}

void BatchQueue::remove(const Run& run) {
  const Ticket& ticket = run.ticket;
  Groups::value_type* const entry = group_of_.extract(ticket).mapped();
  Group& group = entry->second;
  by_arrival_.erase({run.ready, ticket});
  passed_over_.erase(ticket);
  full_.erase(group.begin()->first);
  group.erase(ticket);
  if (group.size() >= size_) {
    full_.insert(group.begin()->first);
  } else if (group.empty()) {
    const auto [first, last] = groups_.equal_range(entry->first);
    groups_.erase(std::find_if(first, last, [&](const auto& other) { return &other == entry; }));
  }
}

std::vector<const Run*> BatchQueue::due_batch(Clock::time_point now) {
  if (group_of_.empty()) {
    return {};
  }
  const Ticket* leader = full_.empty() ? nullptr : &*full_.begin();
  if (!passed_over_.empty() && (leader == nullptr || *passed_over_.begin() < *leader)) {
    leader = &*passed_over_.begin();
  }
  const auto consider = [&](const Ticket& ticket) {
    const Run& run = *group_of_.at(ticket)->second.at(ticket);
    if (run.ready + delay_ <= now && (leader == nullptr || ticket < *leader)) {
      leader = &ticket;
    }
  };
  consider(by_arrival_.begin()->second);
  consider(group_of_.begin()->first);
  return leader != nullptr ? batch_from(group_of_.at(*leader)->second) : std::vector<const Run*>();
}

std::vector<const Run*> BatchQueue::batch_from(const Group& group) {
  // The search for runs of a like size looks at so many batches' worth.
  constexpr std::size_t reach = 16;
  SizeRange range(stage_, *group.begin()->second);
  std::vector<const Run*> batch;
  std::size_t seen = 0;
  for (auto member = group.begin();
       member != group.end() && batch.size() < size_ && seen / reach < size_; ++member, ++seen) {
    if (range.try_to_add(*member->second)) {
      batch.push_back(member->second);
    } else {
      passed_over_.insert(member->first);
    }
  }
  return batch;
}

std::optional<Clock::time_point> BatchQueue::next_due(Clock::time_point now) const {
  if (group_of_.empty()) {
    return std::nullopt;
  }
  // The oldest request may be the only one that the bound on bytes lets run.
  const Run& oldest = *group_of_.begin()->second->second.begin()->second;
  for (const Clock::time_point ready : {by_arrival_.begin()->first, oldest.ready}) {
    if (ready + delay_ > now) {
      return ready + delay_;
    }
  }
  return std::nullopt;
}

}  // namespace stagewise

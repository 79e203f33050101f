#pragma once

#include <set>

#include "actors/protocol/run.hpp"

namespace stagewise {

/// Sorts the runs that wait at a batched stage into groups that can merge, and tells `StageFlow`
/// which group is due. The cost for a run is independent of the batch size.
class BatchQueue {
 public:
  BatchQueue(SubgraphIndex stage, std::size_t size, Clock::duration delay)
      : stage_(stage), size_(size), delay_(delay) {}

  /// The run must stay in its place until it is removed.
  void add(const Run& run);
  void remove(const Run& run);

  /// The oldest run of a group that is full, or one of whose runs has waited for the delay, with
  /// the next ones that fit its `SizeRange`; or none. The group of the oldest run comes first. A
  /// run that is passed over for its size is due from then on.
  std::vector<const Run*> due_batch(Clock::time_point now);
  /// The batch that the oldest run of this one's group leads, whether it is due or not.
  std::vector<const Run*> batch_of(const Run& run) {
    return batch_from(group_of_.at(run.ticket)->second);
  }
  /// When `due_batch` may next change without a new run.
  std::optional<Clock::time_point> next_due(Clock::time_point now) const;

 private:
  using Group = std::map<Ticket, const Run*>;
  /// By `merge_hash`.
  using Groups = std::unordered_multimap<std::size_t, Group>;

  std::vector<const Run*> batch_from(const Group& group);

  SubgraphIndex stage_;
  std::size_t size_;
  Clock::duration delay_;
  Groups groups_;
  std::map<Ticket, Groups::value_type*> group_of_;
  /// The oldest run of each full group.
  std::set<Ticket> full_;
  std::set<Ticket> passed_over_;
  std::set<std::pair<Clock::time_point, Ticket>> by_arrival_;
};

}  // namespace stagewise

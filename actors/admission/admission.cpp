#include "actors/admission/admission.hpp"

#include <algorithm>
#include <utility>

namespace stagewise {

Admission::ResultLane Admission::result_lane(const Entry& entry) {
  return {entry.submission.request->lane, entry.submission.priority};
}

bool Admission::has_place(const Entry& entry) const {
  return std::cmp_less(places_.counted_for(entry.submission.priority), most_);
}

bool Admission::fits(const Entry& entry) const {
  const int priority = entry.submission.priority;
  const auto* const inputs = std::get_if<Tensors>(&entry.submission.inputs);
  return has_place(entry) && budget_.admits(inputs != nullptr ? bytes_in(*inputs) : 0, priority,
                                            places_.counted_for(priority) == 0, entry.is_excused);
}

bool Admission::has_room(const Entry& entry) const {
  return door_.would_be_first(entry) && fits(entry);
}

bool Admission::waits_for_bytes() const {
  return std::ranges::any_of(door_.firsts(), [this](const Handle* first) {
    return first != nullptr && has_place(**first);
  });
}

void Admission::arrive(const Handle& entry) {
  ++open_;
  door_.add(entry);
  if (entry->is_excused) {
    ++excused_;
    ++awaited_;
    // It may pass submissions that have not returned, since those have no order against it yet.
    door_.excuse_others(false, [this](Entry& earlier) { excuse(earlier); });
    publish_oldest();
  }
}

Admission::Handle Admission::admit_next() {
  for (const Handle* const first : door_.firsts()) {
    if (first != nullptr && fits(**first)) {
      Handle entry = *first;
      admit(entry);
      return entry;
    }
  }
  return nullptr;
}

void Admission::admit(const Handle& entry) {
  door_.remove(*entry);
  const Rank rank{entry->submission.priority, next_number_++};
  entry->number = rank.number;
  admitted_.emplace_hint(admitted_.end(), rank.number, entry);
  ranks_.emplace_hint(ranks_.end(), rank);
  places_.add(rank.priority, 1);
  if (entry->submission.order == Order::Submission) {
    turns_.add(result_lane(*entry), rank.number);
  }
  publish_oldest();
}

bool Admission::drop_oldest(int priority) {
  const auto try_to_drop = [priority](const Handle& entry) {
    const Submission& submission = entry->submission;
    return submission.when_full == WhenFull::DropOldest && submission.priority == priority &&
           !entry->completion && submission.request->progress.drop();
  };
  Handle dropped;
  for (auto entry = admitted_.begin(); entry != admitted_.end() && !dropped; ++entry) {
    dropped = try_to_drop(entry->second) ? entry->second : nullptr;
  }
  dropped = dropped ? dropped : door_.find(try_to_drop);
  if (dropped) {
    interrupt(*dropped);
  }
  return dropped != nullptr;
}

void Admission::interrupt(Entry& entry) {
  const Request& request = *entry.submission.request;
  if (!entry.submission.receiver) {
    return;
  }
  if (entry.completion) {
    retire(entry);
  } else if (request.progress.is_stopped()) {
    tell(entry, request.progress.reason());
    door_.remove(entry);
  } else {
    entry.submission.order = Order::Completion;  // Its completion is on the way.
  }
  if (entry.number) {
    turns_.remove(result_lane(entry), *entry.number);
    retire_ended(result_lane(entry));
  } else {
    excused_ -= entry.is_excused ? 1 : 0;
    publish_oldest();
  }
}

void Admission::end(Completion completion) {
  const auto found = admitted_.find(completion.number);
  if (found == admitted_.end()) {
    return;
  }
  const Handle entry = found->second;
  const Request& request = *entry->submission.request;
  entry->completion = std::move(completion);
  if (entry->submission.order == Order::Completion || request.progress.is_stopped()) {
    retire(*entry);
  }
  retire_ended(result_lane(*entry));
}

void Admission::end_all(const Failure& failure) {
  for (const Handle& entry : door_.take_all()) {
    tell(*entry, failure);
  }
  for (const auto& [number, entry] : std::exchange(admitted_, {})) {
    tell(*entry, entry->completion ? std::move(entry->completion->outcome) : failure);
    entry->completion.reset();
    places_.add(entry->submission.priority, -1);
  }
  ranks_.clear();
  turns_ = {};
  excused_ = 0;
}

void Admission::excuse_all() {
  door_.excuse_others(true, [this](Entry& entry) { excuse(entry); });
  for (const auto& [number, entry] : admitted_) {
    excuse(*entry);
  }
  publish_oldest();
}

void Admission::excuse(Entry& entry) {
  if (!std::exchange(entry.is_excused, true)) {
    ++excused_;
    awaited_ += entry.submission.receiver ? 1 : 0;
  }
}

void Admission::tell(Entry& entry, Outcome outcome) {
  if (const Receiver receiver = std::exchange(entry.submission.receiver, nullptr)) {
    --open_;
    awaited_ -= entry.is_excused ? 1 : 0;
    if (const auto* const failure = std::get_if<Failure>(&outcome)) {
      ++metrics_.errors[failure->kind];
    } else {
      ++metrics_.succeeded;
      last_latency_ = Clock::now() - entry.submitted;
      add_time(metrics_.latency, last_latency_);
    }
    receiver(std::move(outcome));
  }
}

Metrics Admission::metrics() const {
  Metrics metrics = metrics_;
  metrics.in_flight = open_;
  metrics.queue_depth = door_.size();
  return metrics;
}

void Admission::retire(Entry& entry) {
  const auto kept = admitted_.extract(*entry.number);
  ranks_.erase({entry.submission.priority, *entry.number});
  places_.add(entry.submission.priority, -1);
  turns_.remove(result_lane(entry), *entry.number);
  excused_ -= entry.is_excused ? 1 : 0;
  tell(entry, std::move(entry.completion->outcome));
  entry.completion.reset();
}

void Admission::retire_ended(const ResultLane& lane) {
  for (auto first = turns_.first(lane); first && admitted_.at(*first)->completion;
       first = turns_.first(lane)) {
    retire(*admitted_.at(*first));
  }
  publish_oldest();
}

// One that has its completion waits for an older one of its priority, so these are still at work.
void Admission::publish_oldest() {
  const Budget::Oldest oldest =
      admitted_.empty() ? Budget::Oldest{next_number_, next_number_}
                        : Budget::Oldest{admitted_.begin()->first, ranks_.begin()->number};
  budget_.set_oldest(oldest, excused_ > 0);
}

}  // namespace stagewise

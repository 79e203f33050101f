#include "actors/admission/admission.hpp"

#include <algorithm>

namespace stagewise {
namespace {

bool blocks_its_caller(const Admission::Handle& entry) {
  return entry->submission.when_full == WhenFull::Wait && !entry->is_excused;
}

}  // namespace

bool Admission::fits(const Entry& entry) const {
  const auto* const inputs = std::get_if<Tensors>(&entry.submission.inputs);
  return admitted_.size() < most_ && budget_.admits(inputs != nullptr ? bytes_in(*inputs) : 0,
                                                    admitted_.empty(), entry.is_excused);
}

bool Admission::has_room(const Entry& entry) const {
  return (entry.is_excused ? std::ranges::all_of(door_, blocks_its_caller) : door_.empty()) &&
         fits(entry);
}

void Admission::arrive(const Handle& entry) {
  ++open_;
  if (!entry->is_excused) {
    door_.push_back(entry);
    return;
  }
  // It may pass submissions that have not returned, since those have no order against it yet.
  ++excused_;
  ++awaited_;
  const auto blocked =
      std::stable_partition(door_.begin(), door_.end(), std::not_fn(blocks_its_caller));
  std::for_each(door_.begin(), blocked, [this](const Handle& earlier) { excuse(*earlier); });
  door_.insert(blocked, entry);
  publish_oldest();
}

Admission::Handle Admission::admit_next() {
  if (door_.empty() || !fits(*door_.front())) {
    return nullptr;
  }
  Handle entry = std::move(door_.front());
  door_.pop_front();
  entry->number = next_number_++;
  admitted_.emplace_hint(admitted_.end(), *entry->number, entry);
  if (entry->submission.order == Order::Submission) {
    turns_.add(entry->submission.request->lane, *entry->number);
  }
  publish_oldest();
  return entry;
}

bool Admission::drop_oldest() {
  const auto try_to_drop = [](const Handle& entry) {
    return entry->submission.when_full == WhenFull::DropOldest && !entry->completion &&
           entry->submission.request->progress.drop();
  };
  Handle dropped;
  for (auto entry = admitted_.begin(); entry != admitted_.end() && !dropped; ++entry) {
    dropped = try_to_drop(entry->second) ? entry->second : nullptr;
  }
  for (auto entry = door_.begin(); entry != door_.end() && !dropped; ++entry) {
    dropped = try_to_drop(*entry) ? *entry : nullptr;
  }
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
    std::erase_if(door_, [&](const Handle& waiting) { return waiting.get() == &entry; });
  } else {
    entry.submission.order = Order::Completion;  // Its completion is on the way.
  }
  if (entry.number) {
    turns_.remove(request.lane, *entry.number);
    retire_ended(request.lane);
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
  retire_ended(request.lane);
}

void Admission::end_all(const Failure& failure) {
  for (const Handle& entry : std::exchange(door_, {})) {
    tell(*entry, failure);
  }
  for (const auto& [number, entry] : std::exchange(admitted_, {})) {
    tell(*entry, entry->completion ? std::move(entry->completion->outcome) : failure);
    entry->completion.reset();
  }
  turns_ = {};
  excused_ = 0;
}

void Admission::excuse_all() {
  for (const Handle& entry : door_) {
    excuse(*entry);
  }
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
  turns_.remove(entry.submission.request->lane, *entry.number);
  excused_ -= entry.is_excused ? 1 : 0;
  tell(entry, std::move(entry.completion->outcome));
  entry.completion.reset();
}

void Admission::retire_ended(std::uint64_t lane) {
  for (auto first = turns_.first(lane); first && admitted_.at(*first)->completion;
       first = turns_.first(lane)) {
    retire(*admitted_.at(*first));
  }
  publish_oldest();
}

// One that has its completion waits for an older one, so the first here is always still at work.
void Admission::publish_oldest() {
  budget_.set_oldest(admitted_.empty() ? next_number_ : admitted_.begin()->first, excused_ > 0);
}

}  // namespace stagewise

#include "libpipeline/api/queue_state.hpp"

namespace stagewise {

Result to_result(Outcome&& outcome) {
  if (const auto* const failure = std::get_if<Failure>(&outcome)) {
    return {.error = failure->to_error()};
  }
  return {std::get<Tensors>(std::move(outcome))};
}

Rank QueueState::reserve(int priority) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) {
    throw Error("the queue is closed", ErrorKind::Closed);
  }
  return open_.emplace_hint(open_.end(), Rank{priority, reserved_++}, Open())->first;
}

void QueueState::settle(const Rank& rank, std::optional<Outcome> outcome) {
  std::optional<Kept> kept;
  if (outcome) {
    kept = Kept{{to_result(std::move(*outcome)), rank.number}};
  }
  const std::lock_guard lock(mutex_);
  auto entry = open_.find(rank);
  const bool is_early = order_ == Order::Submission && entry != open_.begin() &&
                        std::prev(entry)->first.priority == rank.priority;
  if (is_early && kept) {
    kept->charge = budget_->charge(Budget::cost_of(kept->result.outputs), rank.priority);
  }
  entry->second = {true, std::move(kept)};
  if (is_early) {
    return;
  }
  while (entry != open_.end() && entry->first.priority == rank.priority &&
         entry->second.has_ended) {
    make_readable(std::move(entry->second.kept), rank.priority);
    entry = open_.erase(entry);
  }
  changed_.notify_all();
}

void QueueState::make_readable(std::optional<Kept> kept, int priority) {
  if (kept) {
    kept->charge = budget_->charge_unread(kept->result.outputs, priority);
    readable_.emplace(priority, std::move(*kept));
  }
}

std::optional<NumberedResult> QueueState::pop(bool waits) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock,
                [&] { return !waits || !readable_.empty() || (is_closed_ && open_.empty()); });
  if (readable_.empty()) {
    return std::nullopt;
  }
  return std::move(readable_.extract(readable_.begin()).mapped().result);
}

void QueueState::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

}  // namespace stagewise

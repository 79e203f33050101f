#include "libpipeline/api/queue_state.hpp"

namespace stagewise {

Result to_result(Outcome&& outcome) {
  if (const auto* const failure = std::get_if<Failure>(&outcome)) {
    return {.error = failure->to_error()};
  }
  return {std::get<Tensors>(std::move(outcome))};
}

std::uint64_t QueueState::reserve() {
  const std::lock_guard lock(mutex_);
  if (is_closed_) {
    throw Error("the queue is closed", ErrorKind::Closed);
  }
  return reserved_++;
}

void QueueState::settle(std::uint64_t number, std::optional<Outcome> outcome) {
  std::optional<Kept> kept;
  if (outcome) {
    kept = Kept{{to_result(std::move(*outcome)), number}};
  }
  const std::lock_guard lock(mutex_);
  if (order_ == Order::Submission && number != released_) {
    if (kept) {
      kept->charge = budget_->charge(Budget::cost_of(kept->result.outputs));
    }
    early_.emplace(number, std::move(kept));
    return;
  }
  make_readable(std::move(kept));
  while (auto next = early_.extract(released_)) {
    make_readable(std::move(next.mapped()));
  }
  changed_.notify_all();
}

void QueueState::make_readable(std::optional<Kept> kept) {
  ++released_;
  if (kept) {
    kept->charge = budget_->charge_unread(kept->result.outputs);
    readable_.push_back(std::move(*kept));
  }
}

std::optional<NumberedResult> QueueState::pop(bool waits) {
  std::unique_lock lock(mutex_);
  changed_.wait(
      lock, [&] { return !waits || !readable_.empty() || (is_closed_ && released_ == reserved_); });
  if (readable_.empty()) {
    return std::nullopt;
  }
  NumberedResult result = std::move(readable_.front().result);
  readable_.pop_front();
  return result;
}

void QueueState::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

}  // namespace stagewise

#include "actors/ledger.hpp"

#include <stagewise/error.hpp>

namespace stagewise {

void fulfil(std::promise<Tensors>& promise, Outcome outcome) {
  if (const auto* const failure = std::get_if<Failure>(&outcome)) {
    promise.set_exception(std::make_exception_ptr(Error(failure->message)));
  } else {
    promise.set_value(std::get<Tensors>(std::move(outcome)));
  }
}

std::uint64_t Ledger::open(std::promise<Tensors> promise, Gate::Pass pass) {
  entries_.push_back({std::move(pass), std::move(promise)});
  return oldest_ + entries_.size() - 1;
}

void Ledger::close(std::uint64_t request, Outcome outcome) {
  if (request < oldest_ || entries_.at(request - oldest_).outcome) {
    return;
  }
  entries_[request - oldest_].outcome = std::move(outcome);
  while (!entries_.empty() && entries_.front().outcome) {
    fulfil(entries_.front().promise, std::move(*entries_.front().outcome));
    entries_.pop_front();
    ++oldest_;
  }
}

void Ledger::close_all(const Failure& failure) {
  while (!entries_.empty()) {
    close(oldest_, failure);
  }
}

}  // namespace stagewise

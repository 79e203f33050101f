#pragma once

#include <condition_variable>

#include <stagewise/streams.hpp>

#include "actors/protocol/request_flow.hpp"

/// What is behind a public `Queue`: results that wait for their reader.
namespace stagewise {

Result to_result(Outcome&& outcome);

/// The results of a `Queue` until they are read. Any thread may use it.
class detail::QueueState {
 public:
  QueueState(std::shared_ptr<Budget> budget, Order order)
      : budget_(std::move(budget)), order_(order) {}

  /// Numbers a new request. Throws if the queue is closed.
  Rank reserve(int priority);
  /// Without an outcome, the request was not taken after all.
  void settle(const Rank& rank, std::optional<Outcome> outcome);

  std::optional<NumberedResult> pop(bool waits);
  void close();

 private:
  struct Kept {
    NumberedResult result;
    Charge charge;
  };

  struct Open {
    bool has_ended = false;
    std::optional<Kept> kept;
  };

  void make_readable(std::optional<Kept> kept, int priority);

  std::shared_ptr<Budget> budget_;  // First, so that it outlives the charges.
  Order order_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t reserved_ = 0;
  /// Those that are under way, or have ended before an earlier one of their priority.
  std::map<Rank, Open> open_;
  /// By priority, and then as they came.
  std::multimap<int, Kept, std::greater<>> readable_;
  bool is_closed_ = false;
};
using detail::QueueState;

}  // namespace stagewise

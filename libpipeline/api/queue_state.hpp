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

  /// The number for a new request. Throws if the queue is closed.
  std::uint64_t reserve();
  /// Without an outcome, the request was not taken after all.
  void settle(std::uint64_t number, std::optional<Outcome> outcome);

  std::optional<NumberedResult> pop(bool waits);
  void close();

 private:
  struct Kept {
    NumberedResult result;
    Charge charge;
  };

  void make_readable(std::optional<Kept> kept);

  std::shared_ptr<Budget> budget_;  // First, so that it outlives the charges.
  Order order_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t reserved_ = 0;
  /// How many have left `early_`, or have never had to wait there.
  std::uint64_t released_ = 0;
  /// Those that ended before an earlier one.
  std::map<std::uint64_t, std::optional<Kept>> early_;
  std::deque<Kept> readable_;
  bool is_closed_ = false;
};
using detail::QueueState;

}  // namespace stagewise

#pragma once

#include <deque>
#include <mutex>

#include "actors/routing.hpp"

namespace stagewise {

namespace detail {

/// What one request of a stream hands to the next. Only the executor touches it.
struct StreamState {
  /// By the plan's `states`; empty before the first request.
  std::vector<Value> values;
  /// The stream's open requests, oldest first. Only the first has been given the state.
  std::deque<Errand> turns;
  /// For an executor that has no coordinator to own the state.
  std::mutex mutex;
};

}  // namespace detail
using detail::StreamState;

/// The protocol at the two ends of a plan, without threads: it resolves global names to stages,
/// collects results, and commits a stream's state when a request succeeds.
class RequestFlow {
 public:
  /// The plan must outlive this.
  RequestFlow(const Plan& plan, Send send);

  /// Without a stream, the request starts from the initial state and leaves none.
  void start(const Errand& errand, Tensors inputs, std::shared_ptr<StreamState> stream);

  /// How the request ended, once this completes its results.
  std::optional<Outcome> receive(Delivery delivery);

 private:
  Outcome conclude(std::vector<Value> results) const;
  void hand_on(StreamState& stream, const std::vector<Value>& results) const;

  const Plan& plan_;
  Send send_;
  /// The caller's inputs, in the order that `input_routes_` numbers them.
  std::vector<std::string> inputs_;
  Routes input_routes_;
  Routes state_routes_;
  Join results_;
  std::map<std::uint64_t, std::shared_ptr<StreamState>> streams_;
};

}  // namespace stagewise

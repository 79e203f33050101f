#pragma once

#include <deque>
#include <mutex>

#include "actors/protocol/routing.hpp"

namespace stagewise {

/// What one request of a stream hands to the next. Only the executor touches it.
struct StreamState {
  /// By the plan's `states`; empty before the first request.
  std::vector<Value> values;
  /// The stream's open requests, oldest first. Only the first has been given the state.
  std::deque<Errand> turns;
  /// For an executor that has no coordinator to own the state.
  std::mutex mutex;
};

/// How a request ended.
using Outcome = std::variant<Tensors, Failure>;

/// A request that has been admitted.
struct Start {
  Errand errand;
  Tensors inputs;
  Charge charge;
  /// Without one, the request starts from the initial state and leaves none.
  std::shared_ptr<StreamState> stream;
};

/// A request that no stage works on any more.
struct Completion {
  std::uint64_t request = 0;
  Outcome outcome;
  /// Holds the charges of its results.
  std::vector<PortValue> charges;
};

/// The protocol at the two ends of a plan, without threads: it resolves global names to stages,
/// collects results, and commits a stream's state when a request succeeds.
class RequestFlow {
 public:
  /// The plan must outlive this.
  RequestFlow(const Plan& plan, Send send);

  void start(Start request);

  /// How the request ended, once this completes its results.
  std::optional<Completion> receive(Delivery delivery);

  /// Lets stopped requests go on without the state that they wait for.
  void sweep();

 private:
  Outcome conclude(const Request& job, const std::vector<Value>& results) const;
  void commit(StreamState& stream, const std::vector<Value>& results) const;
  void hand_on(StreamState& stream) const;

  const Plan& plan_;
  Send send_;
  /// The caller's inputs, in the order that `input_routes_` numbers them.
  std::vector<std::string> inputs_;
  Routes input_routes_;
  Routes state_routes_;
  std::vector<SubgraphIndex> ordered_stages_;
  Join results_;
  /// By request, for those that are among their stream's `turns`.
  std::map<std::uint64_t, std::shared_ptr<StreamState>> streams_;
};

}  // namespace stagewise

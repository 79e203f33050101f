#pragma once

#include "actors/protocol/routing.hpp"
#include "graph/base/non_copyable.hpp"

namespace stagewise {

/// The protocol at the two ends of a plan, without threads: it resolves global names to stages,
/// collects results, and commits a stream's state when a request succeeds.
class RequestFlow : NonCopyable {
 public:
  RequestFlow(std::shared_ptr<const Topology> topology, Send send);
  /// The streams keep what they have committed, so their open requests can start again elsewhere.
  ~RequestFlow();

  void start(Delivery inputs);

  /// How the request ended, once this completes its results.
  std::optional<Completion> receive(Delivery&& delivery);

  /// Lets stopped requests go on without the state that they wait for.
  void sweep();

 private:
  Outcome conclude(const Request& request, const std::vector<Value>& results) const;
  void commit(StreamState& stream, const std::vector<Value>& results) const;
  void hand_on(StreamState& stream) const;

  std::shared_ptr<const Topology> topology_;
  const Plan& plan_;
  Send send_;
  Routes input_routes_;
  Routes state_routes_;
  std::vector<SubgraphIndex> ordered_stages_;
  Join results_;
  /// By request, for those that are among their stream's `turns`.
  std::map<std::uint64_t, std::shared_ptr<StreamState>> streams_;
};

}  // namespace stagewise

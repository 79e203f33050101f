#pragma once

#include <functional>

#include "actors/protocol/join.hpp"
#include "actors/request/request.hpp"

/// How values get from port to port, whoever carries them.
namespace stagewise {

/// Which request a message is about.
struct Errand {
  Ticket ticket;
  std::shared_ptr<Request> job;
};

struct Delivery {
  enum class Kind : std::uint8_t {
    /// For some of the ports of a stage, or for some of a request's results.
    Values,
    /// To a fan-out, from a gather at which one item has arrived.
    Credit,
    /// To a stage that keeps streams in order: this request is to come.
    Notice,
  };

  Errand errand;
  std::vector<PortValue> arrivals;
  Kind kind = Kind::Values;
  /// The stage that it was sent to, for a receiver that only passes it on.
  SubgraphIndex to;
};

/// Sends to a stage; or, if that is absent, to whoever collects the results.
using Send = std::function<void(SubgraphIndex stage, Delivery delivery)>;

/// Where each of a list of values goes. Every receiver gets its share in one delivery.
class Routes {
 public:
  void add(std::size_t value, const std::vector<Port>& ports);
  /// Makes `stage` a receiver even if no value is for it.
  void include(SubgraphIndex stage) { links_[stage]; }

  void dispatch(Errand errand, std::vector<Value> values, const Charge& charge,
                const Send& send) const;

 private:
  struct Link {
    std::size_t value;
    std::size_t port;
  };

  std::map<SubgraphIndex, std::vector<Link>> links_;
  /// How many links each value has.
  std::vector<std::size_t> uses_;
};

}  // namespace stagewise

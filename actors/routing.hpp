#pragma once

#include <functional>

#include "actors/deployment.hpp"
#include "actors/join.hpp"

/// How values get from port to port, whoever carries them.
namespace stagewise {

/// Which request a message is about, and the programs that it was submitted to.
struct Errand {
  Ticket ticket;
  std::shared_ptr<const Deployment> deployment;
};

/// Values for some of the ports of a stage, or for some of a request's results. To a fan-out it may
/// instead be a credit: word from a gather that one item has arrived.
struct Delivery {
  Errand errand;
  std::vector<Arrival> arrivals;
  bool is_credit = false;
};

/// Sends to a stage; or, if that is absent, to whoever collects the results.
using Send = std::function<void(SubgraphIndex stage, Delivery delivery)>;

/// Where each of a list of values goes. Every receiver gets its share in one delivery.
class Routes {
 public:
  void add(std::size_t value, const std::vector<Port>& ports);
  /// Makes `stage` a receiver even if no value is for it.
  void include(SubgraphIndex stage) { links_[stage]; }

  void dispatch(const Errand& errand, const std::vector<Value>& values, const Send& send) const;

 private:
  struct Link {
    std::size_t value;
    std::size_t port;
  };

  std::map<SubgraphIndex, std::vector<Link>> links_;
};

}  // namespace stagewise

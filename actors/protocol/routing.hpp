#pragma once

#include <functional>

#include "actors/protocol/join.hpp"

/// How values get from port to port, whoever carries them.
namespace stagewise {

/// Takes a delivery to the receiver that it names. It must not call back into the sender.
using Send = std::function<void(Delivery&&)>;

/// Where each of a list of values goes. Every receiver gets its share in one delivery.
class Routes {
 public:
  void add(std::size_t value, const std::vector<Port>& ports);
  /// Makes `stage` a receiver even if no value is for it.
  void include(SubgraphIndex stage) { links_[stage]; }

  void dispatch(Ticket ticket, std::vector<Value> values, const Charge& charge,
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

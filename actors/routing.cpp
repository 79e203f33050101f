#include "actors/routing.hpp"

namespace stagewise {

void Routes::add(std::size_t value, const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    links_[port.subgraph].push_back({value, port.index});
  }
}

void Routes::dispatch(const Errand& errand, const std::vector<Value>& values, const Charge& charge,
                      const Send& send) const {
  for (const auto& [stage, links] : links_) {
    Delivery delivery{errand};
    delivery.arrivals.reserve(links.size());
    for (const Link& link : links) {
      delivery.arrivals.push_back({link.port, values[link.value], charge});
    }
    send(stage, std::move(delivery));
  }
}

}  // namespace stagewise

#include "actors/protocol/routing.hpp"

#include <algorithm>

namespace stagewise {

void Routes::add(std::size_t value, const std::vector<Port>& ports) {
  uses_.resize(std::max(uses_.size(), value + 1));
  uses_[value] += ports.size();
  for (const Port& port : ports) {
    links_[port.subgraph].push_back({value, port.index});
  }
}

void Routes::dispatch(Errand errand, std::vector<Value> values, const Charge& charge,
                      const Send& send) const {
  // Handles are moved where they can be, since their counts are shared between threads.
  const auto deliver = [&](const auto& receiver, Errand own) {
    Delivery delivery{std::move(own)};
    delivery.arrivals.reserve(receiver.second.size());
    for (const Link& link : receiver.second) {
      Value& value = values[link.value];
      delivery.arrivals.push_back(
          {link.port, uses_[link.value] == 1 ? std::move(value) : Value(value), charge});
    }
    send(receiver.first, std::move(delivery));
  };
  if (!links_.empty()) {
    const auto last = std::prev(links_.end());
    std::for_each(links_.begin(), last, [&](const auto& receiver) { deliver(receiver, errand); });
    deliver(*last, std::move(errand));
  }
}

}  // namespace stagewise

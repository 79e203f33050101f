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

void Routes::dispatch(Ticket ticket, std::vector<Value> values, const Charge& charge,
                      const Send& send) const {
  // Handles are moved where they can be, since their counts are shared between threads.
  const auto deliver = [&](const auto& receiver, Ticket&& own) {
    Delivery delivery{.ticket = std::move(own), .to = receiver.first};
    delivery.values.reserve(receiver.second.size());
    for (const Link& link : receiver.second) {
      Value& value = values[link.value];
      delivery.values.push_back(
          {link.port, uses_[link.value] == 1 ? std::move(value) : Value(value), charge});
    }
    send(std::move(delivery));
  };
  if (!links_.empty()) {
    const auto last = std::prev(links_.end());
    std::for_each(links_.begin(), last,
                  [&](const auto& receiver) { deliver(receiver, Ticket(ticket)); });
    deliver(*last, std::move(ticket));
  }
}

}  // namespace stagewise

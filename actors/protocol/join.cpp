#include "actors/protocol/join.hpp"

#include <algorithm>

namespace stagewise {

std::vector<Value> take_values(std::vector<PortValue>& arrivals) {
  std::vector<Value> values;
  values.reserve(arrivals.size());
  for (PortValue& arrival : arrivals) {
    values.push_back(std::move(arrival.value));
  }
  return values;
}

std::optional<std::vector<PortValue>> Join::add(const Ticket& ticket,
                                                std::vector<PortValue> arrivals) {
  if (arrivals.size() < ports_) {
    const auto entry = partial_.try_emplace(ticket).first;
    std::ranges::move(arrivals, std::back_inserter(entry->second));
    if (entry->second.size() < ports_) {
      return std::nullopt;
    }
    arrivals = std::move(partial_.extract(entry).mapped());
  }
  std::ranges::sort(arrivals, {}, &PortValue::port);
  return arrivals;
}

}  // namespace stagewise

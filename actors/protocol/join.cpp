#include "actors/protocol/join.hpp"

#include <algorithm>

namespace stagewise {

std::vector<Value> take_values(std::vector<Arrival>& arrivals) {
  std::vector<Value> values;
  values.reserve(arrivals.size());
  for (Arrival& arrival : arrivals) {
    values.push_back(std::move(arrival.value));
  }
  return values;
}

std::optional<std::vector<Arrival>> Join::add(const Ticket& ticket, std::vector<Arrival> arrivals) {
  if (arrivals.size() < ports_) {
    const auto entry = partial_.try_emplace(ticket).first;
    std::ranges::move(arrivals, std::back_inserter(entry->second));
    if (entry->second.size() < ports_) {
      return std::nullopt;
    }
    arrivals = std::move(partial_.extract(entry).mapped());
  }
  std::ranges::sort(arrivals, {}, &Arrival::port);
  return arrivals;
}

}  // namespace stagewise

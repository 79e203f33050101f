#include "actors/join.hpp"

namespace stagewise {

std::optional<std::vector<Value>> Join::add(const Ticket& ticket, std::vector<Arrival> arrivals) {
  auto entry = partial_.find(ticket);
  if (entry == partial_.end()) {
    entry = partial_.emplace(ticket, Partial{std::vector<Value>(ports_), ports_}).first;
  }
  Partial& partial = entry->second;
  for (Arrival& arrival : arrivals) {
    partial.values.at(arrival.port) = std::move(arrival.value);
    --partial.missing;
  }
  if (partial.missing > 0) {
    return std::nullopt;
  }
  return std::move(partial_.extract(entry).mapped().values);
}

}  // namespace stagewise

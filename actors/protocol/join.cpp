#include "actors/protocol/join.hpp"

#include <algorithm>

namespace stagewise {

std::vector<Value> take_values(std::vector<PortValue>& arrived) {
  std::vector<Value> values;
  values.reserve(arrived.size());
  for (PortValue& one : arrived) {
    values.push_back(std::move(one.value));
  }
  return values;
}

std::optional<std::vector<PortValue>> Join::add(const Ticket& ticket,
                                                std::vector<PortValue> arrived) {
  if (arrived.size() < ports_) {
    const auto entry = partial_.try_emplace(ticket).first;
    std::ranges::move(arrived, std::back_inserter(entry->second));
    if (entry->second.size() < ports_) {
      return std::nullopt;
    }
    arrived = std::move(partial_.extract(entry).mapped());
  }
  std::ranges::sort(arrived, {}, &PortValue::port);
  return arrived;
}

}  // namespace stagewise

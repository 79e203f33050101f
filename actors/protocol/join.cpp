#include "actors/protocol/join.hpp"

#include <algorithm>

namespace stagewise {

std::vector<Value> take_values(std::vector<PortValue>& arrived) {
  return mapped<Value>(arrived, [&](PortValue& one) { return std::move(one.value); });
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

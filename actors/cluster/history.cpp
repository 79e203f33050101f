#include "actors/cluster/history.hpp"

#include <algorithm>

namespace stagewise::cluster {

void History::add(Outage outage) {
  outages.push_back(std::move(outage));
  if (outages.size() > kept) {
    outages.pop_front();
  }
}

void History::end_outage(std::uint32_t serial, Clock::time_point now) {
  for (Outage& outage : outages) {
    if (outage.serial == serial) {
      outage.until = std::min(outage.until, now);
    }
  }
}

std::optional<std::uint32_t> History::add(Departure departure) {
  end_outage(departure.serial, departure.left_at);
  departures.push_back(std::move(departure));
  if (departures.size() <= kept) {
    return std::nullopt;
  }
  const std::uint32_t oldest = departures.front().serial;
  departures.pop_front();
  return oldest;
}

}  // namespace stagewise::cluster

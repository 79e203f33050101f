#pragma once

#include <deque>
#include <optional>
#include <string>

#include "actors/threads/timer.hpp"

namespace stagewise::cluster {

/// What reports need to know of a pipeline's workers of the past. Only the latest of each kind are
/// kept. A worker is known here by its serial number, which is never given to another.
struct History {
  static constexpr std::size_t kept = 256;

  /// From a worker's loss until it was back, or was no longer listed.
  struct Outage {
    std::uint32_t serial = 0;
    std::string name;
    std::string reason;
    Clock::time_point from;
    Clock::time_point until = Clock::time_point::max();
  };
  /// A worker that is no longer listed.
  struct Departure {
    std::uint32_t serial = 0;
    std::string name;
    int threads = 0;
    Clock::time_point joined_at;
    Clock::time_point left_at;
  };

  void add(Outage outage);
  void end_outage(std::uint32_t serial, Clock::time_point now);
  /// Returns the serial number of the worker that is forgotten to make room, if any.
  std::optional<std::uint32_t> add(Departure departure);

  std::deque<Outage> outages;
  std::deque<Departure> departures;
};

}  // namespace stagewise::cluster

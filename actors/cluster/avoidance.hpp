#pragma once

#include <chrono>
#include <map>

#include "actors/wire/assignment.hpp"

namespace stagewise::cluster {

/// Remembers the workers that have failed requests through faults of their own, such as a lack of
/// memory. Such a worker answers fastest, and so would otherwise be sent the most.
class Avoidance {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// Avoids the host from `now` on, and returns for how long. The time doubles for a host that
  /// fails again soon after it was given another chance.
  std::chrono::seconds avoid(HostIndex host, Time now);
  void forgive(HostIndex host) { terms_.erase(host); }

  std::set<HostIndex> avoided(Time now) const;

 private:
  struct Term {
    std::chrono::seconds length{};
    Time end;
  };

  std::map<HostIndex, Term> terms_;
};

}  // namespace stagewise::cluster

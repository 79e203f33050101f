#pragma once

#include "tests/support/farm.hpp"

namespace stagewise::test {

struct FaultTrial {
  std::uint64_t submitted = 0;
  /// The results that came in their turn, and with the right values and state.
  std::uint64_t right = 0;
  /// What was wrong with the first that did not.
  std::string first_flaw;
  /// For each kind of fault, the seconds from each to the result of a later request.
  std::map<std::string, std::vector<double>> recoveries;
};

/// Streams through a cut model, a fan-out and a state, while the farm's workers are killed,
/// restarted, drained, frozen and if possible cut off. Every fourth fault strikes while a new
/// pipeline is set up, and others while the last one's worker is coming back.
FaultTrial stream_through_faults(Farm& farm, int faults, unsigned seed, const Failover& failover);

}  // namespace stagewise::test

#pragma once

#include <random>

#include "tests/support/farm.hpp"

namespace stagewise::test {

/// Each function takes a worker's number.
struct WorkerFault {
  std::string name;
  std::function<void(std::size_t)> strike;
  std::function<void(std::size_t)> heal;
};

/// Kills, freezes, restarts, drains and if possible partitions.
std::vector<WorkerFault> faults_of(Farm& farm);

/// Fault `number` of `faults`: in turn if they are few, so that each kind comes, and else at
/// random.
const WorkerFault& choose_fault(const std::vector<WorkerFault>& kinds, int number, int faults,
                                std::mt19937& random);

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

struct GenerationTrial {
  /// Those that have been read, and those of them that equal a calm run's in this process.
  std::uint64_t tokens = 0;
  std::uint64_t right = 0;
  std::string first_flaw;
  std::uint64_t rebuilds = 0;
  /// For each kind of fault, the longest that a stream waited for its next token, in seconds.
  std::map<std::string, double> pauses;
};

/// Keeps eight sampled streams going on the farm's workers, and each time strikes one that has a
/// stage. The next fault comes when all streams flow again.
GenerationTrial generate_through_faults(Farm& farm, const std::filesystem::path& model,
                                        const LanguageOptions& language, int faults, unsigned seed,
                                        const Failover& failover);

}  // namespace stagewise::test

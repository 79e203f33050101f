#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

/// When and where the runs of a subgraph take place.
namespace stagewise {

enum class Execution : std::uint8_t {
  ComputePool,
  /// Threads that may wait without keeping a core from other stages.
  Blocking,
  /// The stage actor's own handler, which saves a trip for the shortest runs.
  Handler,
};

/// How several requests become one run.
struct BatchRule {
  struct Input {
    /// Absent for a value that the requests must agree on.
    std::optional<std::size_t> axis;
    /// With it, requests merge though their other sizes differ.
    std::optional<double> padding;
  };
  struct Output {
    /// Absent for a value that each request gets whole.
    std::optional<std::size_t> axis;
    /// The input port whose padding it shares, and which is cut off again.
    std::optional<std::size_t> padded_like;
  };

  /// The most requests in a run; with 1 there is no batching.
  std::size_t size = 1;
  /// How long a request waits for others.
  std::chrono::microseconds delay{};
  std::vector<Input> inputs;
  std::vector<Output> outputs;
};

struct Scheduling {
  /// How many runs may be under way at once; 0 for any number.
  std::size_t concurrency = 0;
  /// Whether it sees the requests of each stream one at a time, as they were submitted.
  bool in_order = false;
  Execution execution = Execution::ComputePool;
  /// The processors to which its threads are bound; empty for any.
  std::vector<int> cores;
  BatchRule batch;
  /// The workers that it is meant for, as the user named them; empty for any.
  std::vector<std::string> hosts;
};

}  // namespace stagewise

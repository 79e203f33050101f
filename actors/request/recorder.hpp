#pragma once

#include <deque>

#include "actors/request/topology.hpp"
#include "graph/backend/profile.hpp"

/// Profiling: the detail that is collected beyond the metrics, and only on demand.
namespace stagewise {

struct StageCounts {
  void operator+=(const StageCounts& more) {
    requests += more.requests;
    busy += more.busy;
    waited += more.waited;
    padding += more.padding;
  }

  std::uint64_t requests = 0;
  Clock::duration busy{};
  /// From having all inputs to starting, summed over the requests.
  Clock::duration waited{};
  /// The share of padding in its batch, summed over the requests.
  double padding = 0;
};

/// What a pipeline's requests did while it was profiled. It stays bounded however long that was.
struct Recording {
  /// Of each list of spans, only so many of the latest are kept.
  static constexpr std::size_t kept_spans = 10'000;
  /// The ratio between neighbouring keys of `latencies`.
  static constexpr double latency_step = 1.01;
  /// Stands for all workers that left so long ago that their names are forgotten.
  static constexpr std::uint32_t forgotten_host = 0xffff'ffff;

  struct RunSpan {
    std::uint64_t request;
    SubgraphIndex stage;
    /// Unique on its host.
    std::uint64_t thread;
    /// When it had all its inputs.
    Clock::time_point ready;
    Clock::time_point start;
    Clock::time_point end;
    /// 0 for this machine, or a worker's serial number.
    std::uint32_t host = 0;
  };
  struct RequestSpan {
    std::uint64_t request;
    Clock::time_point submitted;
    Clock::time_point ended;
    bool has_failed;
  };
  struct PortTally {
    TensorNote last;
    std::uint64_t count = 0;
    std::int64_t bytes = 0;
  };
  struct StageRecord {
    StageCounts counts;
    /// Calls of its program, in which a batch counts once.
    std::uint64_t calls = 0;
    std::vector<PortTally> inputs;
    std::vector<PortTally> outputs;
    /// The program that ran last. Null unless nodes are recorded.
    std::shared_ptr<const ProgramInfo> program;
    std::shared_ptr<NodeLog> log;
    /// The workers' shares of `counts.busy`, by host.
    std::map<std::uint32_t, Clock::duration> busy_elsewhere;
  };
  struct PlanRecord {
    std::shared_ptr<const Plan> plan;
    Table<SubgraphIndex, StageRecord> stages;
    std::deque<RunSpan> runs;
    std::uint64_t all_runs = 0;
  };
  /// What the stages of one plan have done on a worker since its last excerpt.
  struct Excerpt {
    struct Stage {
      SubgraphIndex index;
      StageCounts counts;
      std::uint64_t calls = 0;
      std::vector<PortTally> inputs;
      std::vector<PortTally> outputs;
      NodeLog::Totals nodes;
    };

    std::vector<Stage> stages;
    std::deque<RunSpan> runs;
    std::uint64_t all_runs = 0;
  };

  /// The plan with the most runs: a model has a second for requests that override initializers.
  PlanRecord main;
  std::deque<RequestSpan> requests;
  std::uint64_t ended = 0;
  std::uint64_t failed = 0;
  /// Summed over the requests that have ended.
  Clock::duration in_flight{};
  /// How many requests succeeded after about `latency_step` to the power of the key, in seconds.
  std::map<int, std::uint64_t> latencies;
  /// The first and the last moment of any span.
  Clock::time_point first = Clock::time_point::max();
  Clock::time_point last = Clock::time_point::min();
};

/// Collects a `Recording`. Any thread may use it.
class Recorder {
 public:
  /// `serial` is higher for each recorder of a pipeline. A worker's has that of the coordinator's.
  Recorder(std::uint64_t serial, bool records_nodes)
      : serial_(serial), records_nodes_(records_nodes) {}

  std::uint64_t serial() const { return serial_; }
  bool records_nodes() const { return records_nodes_; }

  std::uint64_t number_request() { return next_request_++; }

  /// Notes the programs' nodes, so that stages which never run here are described too.
  void describe(const Version& version, const Programs& programs);
  /// Where the stage's program is to record its nodes; null if they are not wanted.
  std::shared_ptr<NodeLog> log_for(const Version& version, SubgraphIndex stage,
                                   const std::shared_ptr<const Program>& program);

  /// One call of a stage's program, with a span for each request that it served.
  void add_call(const Version& version, std::span<const Recording::RunSpan> spans,
                const StageCounts& counts, const std::vector<Value>& inputs,
                const std::vector<Value>& outputs);
  void add_request(const Recording::RequestSpan& span);

  /// On a worker: takes what there is of the plan.
  Recording::Excerpt take_excerpt(const Plan& plan);
  /// Adds that of a worker, whose clock is `lead` ahead.
  void add_excerpt(const Version& version, const Recording::Excerpt& excerpt, std::uint32_t host,
                   Clock::duration lead);
  /// Counts that worker's time as the `forgotten_host`'s.
  void forget_host(std::uint32_t host);

  /// Some plan must have been described.
  Recording recording() const;

 private:
  struct Watched {
    Recording::PlanRecord record;
    /// Those that `record` describes. They are not kept alive, since they hold weights.
    Table<SubgraphIndex, std::weak_ptr<const Program>> programs;
  };

  Watched& watch(const Version& version);
  void cover(Clock::time_point from, Clock::time_point to);

  std::uint64_t serial_;
  bool records_nodes_;
  std::atomic<std::uint64_t> next_request_ = 0;
  mutable std::mutex mutex_;
  std::map<const Plan*, Watched> plans_;
  /// All but its `main`.
  Recording recording_;
};

}  // namespace stagewise

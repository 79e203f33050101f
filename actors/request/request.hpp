#pragma once

#include <atomic>

#include "actors/request/output_binding.hpp"

namespace stagewise {

class Recorder;

/// The part of a plan that a request asks for.
struct Selection {
  Table<SubgraphIndex, bool> stages;
  /// By the plan's `result_position`.
  std::vector<bool> results;
};

/// The stages that those outputs need. With `keeps_state`, also those that the next state needs.
Selection select(const Topology& deployment, const std::vector<std::string>& outputs,
                 bool keeps_state);

/// Whether a request's work counts. Any thread may move it on, and the first to end it wins.
class Progress {
 public:
  /// A stage is about to work on it. False if it has been stopped.
  bool begin() {
    Phase expected = Phase::Waiting;
    return phase_.load() == Phase::Begun ||
           phase_.compare_exchange_strong(expected, Phase::Begun) || expected == Phase::Begun;
  }

  /// Its results are there. False if it was stopped before.
  bool conclude() { return end(Phase::Concluded); }
  /// False if it has ended already.
  bool cancel() { return end(Phase::Cancelled); }
  bool time_out() { return end(Phase::TimedOut); }
  /// False too if a stage has begun it.
  bool drop() {
    Phase expected = Phase::Waiting;
    return phase_.compare_exchange_strong(expected, Phase::Dropped);
  }

  bool is_stopped() const { return phase_.load() > Phase::Concluded; }
  /// How a stopped request ends.
  Failure reason() const;

 private:
  enum class Phase : std::uint8_t { Waiting, Begun, Concluded, Cancelled, TimedOut, Dropped };

  bool end(Phase last);

  std::atomic<Phase> phase_ = Phase::Waiting;
};

/// Which machines a request passes, where there are workers.
struct Itinerary {
  std::uint32_t setup = 0;
  /// For each group of that setup's stages, the place of its host among the replicas.
  std::vector<std::uint16_t> replicas;
};

/// What every stage may know of a request.
struct Request {
  /// The request pins what it runs on.
  std::shared_ptr<const Topology> deployment;
  /// Absent for all of it.
  std::optional<Selection> selection;
  OutputBinding binding;
  /// Requests of one lane keep their order. It is the same for a stream's whole life.
  std::uint64_t lane = 0;
  /// What functions know its stream by, which changes at a reset. 0 outside any stream.
  std::uint64_t stream = 0;
  Progress progress;
  /// Null unless the request is profiled, under that number.
  std::shared_ptr<Recorder> recorder;
  std::uint64_t recorded_as = 0;
  Itinerary itinerary;

  bool needs(SubgraphIndex stage) const {
    return !progress.is_stopped() && (!selection || selection->stages[stage]);
  }
};

}  // namespace stagewise

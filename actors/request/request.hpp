#pragma once

#include <atomic>
#include <deque>

#include "actors/request/budget.hpp"
#include "actors/request/output_binding.hpp"

/// A request on its way through the stages, and the messages that carry its values.
namespace stagewise {

class Recorder;
struct StreamState;

/// The part of a plan that a request asks for.
struct Selection {
  Table<SubgraphIndex, bool> stages;
  /// By the plan's `result_position`.
  std::vector<bool> results;
};

/// The stages that those outputs need. With `keeps_state`, also those that the next state needs.
Selection select(const Plan& plan, const std::vector<std::string>& outputs, bool keeps_state);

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

/// What every stage may know of a request.
struct Request {
  const Topology& topology() const { return *version->topology; }

  std::shared_ptr<const Version> version;
  /// Absent for all of it.
  std::optional<Selection> selection;
  OutputBinding binding;
  /// Requests of one lane keep their order. It is the same for a stream's whole life.
  std::uint64_t lane = 0;
  /// What functions know its stream by, which changes at a reset. 0 outside any stream.
  std::uint64_t stream = 0;
  /// Without one, the request starts from the initial state and leaves none.
  std::shared_ptr<StreamState> state;
  Progress progress;
  /// Null unless the request is profiled, under that number.
  std::shared_ptr<Recorder> recorder;
  std::uint64_t recorded_as = 0;
  /// With workers: for each group of stages, the place of the request's host among the replicas.
  std::vector<std::uint16_t> replicas;
  /// What a server's log calls it, for the logs of workers; usually empty.
  std::string label;

  bool needs(SubgraphIndex stage) const {
    return !progress.is_stopped() && (!selection || selection->stages[stage]);
  }
};

/// Says which values belong together: those of one request, or of one item of it. The lesser ticket
/// runs first.
struct Ticket {
  friend auto operator<=>(const Ticket& one, const Ticket& other) {
    return std::tie(other.priority, one.number, one.attempt, one.item) <=>
           std::tie(one.priority, other.number, other.attempt, other.item);
  }

  Rank rank() const { return {priority, number}; }

  /// A pipeline numbers its requests as it admits them.
  std::uint64_t number = 0;
  std::shared_ptr<Request> request;
  /// Keeps the values of a replay apart from those of the run before.
  std::uint32_t attempt = 0;
  /// The item's number in each fan-out that it is inside, outermost first.
  std::vector<std::uint32_t> item;
  int priority = 0;
};

struct PortValue {
  std::size_t port = 0;
  Value value;
  /// Shared by all that came out of one run.
  Charge charge;
};

/// The one message about a request that actors send each other.
struct Delivery {
  enum class Kind : std::uint8_t {
    /// To the coordinator: a new request, with a value for each of `Topology::inputs`.
    Inputs,
    /// For some of the ports of a stage, or for some of a request's results.
    Values,
    /// To a fan-out, from a gather at which one item has arrived.
    Credit,
    /// To a stage that keeps streams in order: this request is to come.
    Notice,
  };

  Ticket ticket;
  std::vector<PortValue> values;
  Kind kind = Kind::Values;
  /// Absent for the coordinator.
  SubgraphIndex to;
};

/// What one request of a stream hands to the next. Only the executor touches it.
struct StreamState {
  /// By the plan's `states`; empty before the first request.
  std::vector<Value> values;
  /// The stream's open requests, oldest first. Only the first has been given the state.
  std::deque<Ticket> turns;
  /// For an executor that has no coordinator to own the state.
  std::mutex mutex;
};

using Outcome = std::variant<Tensors, Failure>;

/// How a request ended, once no stage works on it any more.
struct Completion {
  std::uint64_t number = 0;
  Outcome outcome;
  /// Holds the charges of its results.
  std::vector<PortValue> charges;
};

}  // namespace stagewise

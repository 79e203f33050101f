#pragma once

#include <array>
#include <set>

#include <stagewise/request.hpp>

#include "actors/request/request.hpp"

/// The requests that wait for room in a pipeline, and their order. `Admission` has one.
namespace stagewise {

/// Told once how a request ended. It is called under a lock, and must only hand that on.
using Receiver = std::function<void(Outcome)>;

struct Submission {
  std::shared_ptr<Request> request;
  /// A tensor for each input of the plan, or what is wrong with the request. A wrong request still
  /// takes its turn among the results.
  std::variant<Tensors, Failure> inputs;
  WhenFull when_full = WhenFull::Wait;
  Order order = Order::Submission;
  int priority = 0;
  /// The stages must see its lane's requests as they were submitted, whatever their priorities.
  bool keeps_lane_order = false;
  /// Its caller will do nothing but wait for it, and so may as well run it.
  bool is_blocking = false;
  /// Its caller knows that running it takes less than handing it to another thread would.
  bool is_brief = false;
  /// Empty once it has been told.
  Receiver receiver;
};

/// A request from its arrival at the door until it has been told, and no stage has it.
struct Entrant {
  Submission submission;
  /// Someone waits for it who cannot read results meanwhile, so unread ones must not hold it up.
  bool is_excused = false;
  /// While it is at the door.
  std::optional<Rank> place;
  /// From its admission on.
  std::optional<std::uint64_t> number;
  /// While it waits for earlier requests of its lane and priority to be told.
  std::optional<Completion> completion;
  Clock::time_point submitted = Clock::now();
  /// Whether the thread that submits it is to run it.
  bool runs_on_caller = false;
};

/// Orders those who wait by priority, and then by arrival. One whose lane keeps its order stands
/// behind all that wait in that lane, and so at the lowest of their priorities.
///
/// The excused stand in a line of their own, because they must also pass a higher priority that
/// unread results hold up.
class Door {
 public:
  using Handle = std::shared_ptr<Entrant>;

  std::size_t size() const { return excused_.size() + others_.size(); }

  void add(const Handle& entrant);
  /// Does nothing if it is not here. Someone else must hold it too.
  void remove(Entrant& entrant);

  /// Those who may go next, the better first. Either may be null.
  std::array<const Handle*, 2> firsts() const;
  /// Whether it would be among those, if it were added.
  bool would_be_first(const Entrant& entrant) const;

  /// Moves the others to the line of the excused, and calls `excuse` for each. Those whose callers
  /// still wait in `submit` move only if `includes_blocked`.
  void excuse_others(bool includes_blocked, const std::function<void(Entrant&)>& excuse);

  /// The first for which `test` holds, or null.
  Handle find(const std::function<bool(const Handle&)>& test) const;
  /// Empties it.
  std::vector<Handle> take_all();

 private:
  using Line = std::map<Rank, Handle>;
  /// The lane, and the priority and number of the place.
  using LanePlace = std::tuple<std::uint64_t, int, std::uint64_t>;

  /// The priority of its place.
  int priority_for(const Submission& submission) const;

  Line excused_;
  Line others_;
  /// Of those whose lanes keep their order.
  std::set<LanePlace> in_lanes_;
  std::uint64_t arrivals_ = 0;
};

}  // namespace stagewise

#pragma once

#include "actors/admission/door.hpp"
#include "actors/protocol/turns.hpp"

/// The rules of a pipeline's entrance, apart from its threads.
namespace stagewise {

/// Who may enter a pipeline, who waits at its door, and when each is told how it ended. It has no
/// threads and no locks. Places and bytes that lower priorities hold do not count against a
/// request, as far as `Holdings` says.
class Admission {
 public:
  using Entry = Entrant;
  using Handle = std::shared_ptr<Entry>;

  explicit Admission(Budget& budget) : budget_(budget) {}

  /// How many requests may be admitted at once; until this is called, any number.
  void set_limit(std::size_t most) { most_ = most; }

  /// Whether it would be admitted at once.
  bool has_room(const Entry& entry) const;
  /// Puts it at the door.
  void arrive(const Handle& entry);
  /// The first at the door, now with its number, if it fits; or null.
  Handle admit_next();
  bool waits_for_bytes() const;

  /// Stops and tells the oldest request of that priority that allows it and has not begun. False if
  /// there is none.
  bool drop_oldest(int priority);
  /// Tells it at once, if it has been stopped or has only been waiting for earlier requests. Its
  /// place is free when its completion comes.
  void interrupt(Entry& entry);
  void end(Completion completion);
  void end_all(const Failure& failure);

  /// Excuses all that are here now.
  void excuse_all();
  std::size_t excused() const { return excused_; }
  /// How many of those have not been told. The others were stopped, and a stage still has them.
  std::size_t awaited() const { return awaited_; }
  /// How many have not been told.
  std::size_t open() const { return open_; }

  /// Of the last request that has succeeded.
  Clock::duration last_latency() const { return last_latency_; }

  /// Counts a request that was not taken.
  void note_refusal(ErrorKind kind) { ++metrics_.errors[kind]; }
  /// Without those of the stages, and the replays.
  Metrics metrics() const;

 private:
  /// A lane and a priority, whose results keep their order.
  using ResultLane = std::pair<std::uint64_t, int>;

  static ResultLane result_lane(const Entry& entry);
  bool has_place(const Entry& entry) const;
  bool fits(const Entry& entry) const;
  void admit(const Handle& entry);
  void excuse(Entry& entry);
  void tell(Entry& entry, Outcome outcome);
  /// Tells and removes one that has its completion.
  void retire(Entry& entry);
  void retire_ended(const ResultLane& lane);
  void publish_oldest();

  std::size_t most_ = SIZE_MAX;
  Budget& budget_;
  Door door_;
  std::map<std::uint64_t, Handle> admitted_;
  /// Both are of `admitted_`.
  std::set<Rank> ranks_;
  Holdings places_;
  Turns<ResultLane> turns_;
  std::uint64_t next_number_ = 0;
  std::size_t open_ = 0;
  std::size_t excused_ = 0;
  std::size_t awaited_ = 0;
  Metrics metrics_;
  Clock::duration last_latency_ = Clock::duration::max();
};

}  // namespace stagewise

#pragma once

#include <deque>

#include <stagewise/request.hpp>

#include "actors/protocol/turns.hpp"
#include "actors/request/request.hpp"

/// The rules of a pipeline's entrance, apart from its threads.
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
  /// Its caller will do nothing but wait for it, and so may as well run it.
  bool is_blocking = false;
  /// Empty once it has been told.
  Receiver receiver;
};

/// Who may enter a pipeline, who waits at its door, and when each is told how it ended. It has no
/// threads and no locks.
class Admission {
 public:
  struct Entry {
    Submission submission;
    /// Someone waits for it who cannot read results meanwhile, so unread ones must not hold it up.
    bool is_excused = false;
    /// From its admission on.
    std::optional<std::uint64_t> number;
    /// While it waits for earlier requests of its lane to be told.
    std::optional<Completion> completion;
    Clock::time_point submitted = Clock::now();
    /// Whether the thread that submits it is to run it.
    bool runs_on_caller = false;
  };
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
  bool waits_for_bytes() const { return !door_.empty() && admitted_.size() < most_; }

  /// Stops and tells the oldest request that allows it and has not begun. False if there is none.
  bool drop_oldest();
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
  bool fits(const Entry& entry) const;
  void excuse(Entry& entry);
  void tell(Entry& entry, Outcome outcome);
  /// Tells and removes one that has its completion.
  void retire(Entry& entry);
  void retire_ended(std::uint64_t lane);
  void publish_oldest();

  std::size_t most_ = SIZE_MAX;
  Budget& budget_;
  std::deque<Handle> door_;
  std::map<std::uint64_t, Handle> admitted_;
  Turns turns_;
  std::uint64_t next_number_ = 0;
  std::size_t open_ = 0;
  std::size_t excused_ = 0;
  std::size_t awaited_ = 0;
  Metrics metrics_;
  Clock::duration last_latency_ = Clock::duration::max();
};

}  // namespace stagewise

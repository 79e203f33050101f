#pragma once

#include <condition_variable>

#include "actors/admission/admission.hpp"
#include "actors/admission/executor.hpp"
#include "actors/threads/thread_pool.hpp"
#include "actors/threads/timer.hpp"
#include "graph/base/non_copyable.hpp"

namespace stagewise {

/// Where callers' threads meet an executor: bounds, deadlines, cancellation and callbacks. Any
/// thread may use it, and destroying it waits for its requests.
class Entrance : NonCopyable {
 public:
  Entrance(const MakeExecutor& make_executor, std::shared_ptr<ComputePool> pool,
           std::shared_ptr<Budget> budget);
  ~Entrance();  // NOLINT(bugprone-exception-escape): only if memory runs out while it drains.

  Executor& executor() const { return *executor_; }
  /// How many requests may be under way; until this is called, any number.
  void set_limit(std::size_t requests);

  /// Throws, without telling the receiver, if it is closed, or full and asked to refuse.
  void submit(Submission request, std::optional<Clock::time_point> deadline = {},
              const std::stop_token& stop = {});

  /// A receiver that has `callback` called on a thread for calls, after the earlier callbacks of
  /// that or a higher priority.
  Receiver calling(std::function<void(Outcome)> callback, int priority);

  /// Waits for the requests submitted so far, their callbacks, and what those submit. A callback
  /// that calls it waits for the requests only. A stage that is still busy with a stopped request
  /// gets a second from that stop.
  void drain();
  /// Takes no more requests, and drains.
  void close();
  /// Throws the first exception that has left a callback since the last call, if one has.
  void rethrow_from_callbacks();

  /// How many requests have not been told how they ended.
  std::size_t in_flight() const;
  /// As `Admission::metrics`.
  Metrics metrics() const;
  const std::shared_ptr<Budget>& budget() const { return budget_; }

 private:
  using Handle = Admission::Handle;
  class Watch;
  struct Remnant;

  void require_taken(const Admission::Entry& entry);
  /// The executor's shortcut for a request that is brief, or is alone and may be short; or else the
  /// executor itself.
  Executor& executor_for(const Admission::Entry& entry) const;
  /// Runs `change` under the lock, and then admits whatever fits.
  template <typename Change>
  void update(const Change& change);
  void admit_all();
  /// What to start for an admitted entry; nothing if it is wrong, and has been ended for that.
  std::optional<Delivery> prepare(Admission::Entry& entry);
  void wake_caller(const Admission::Entry& entry);
  void interrupt(const std::weak_ptr<Admission::Entry>& entry);

  std::shared_ptr<Budget> budget_;
  mutable std::mutex mutex_;
  /// For those who drain.
  std::condition_variable changed_;
  Admission admission_;
  /// Those admitted that their callers are about to run.
  std::map<const Admission::Entry*, Delivery> handed_over_;
  std::uint64_t submitted_by_callbacks_ = 0;
  /// Each caller who waits at the door has its own signal, so that one admission wakes one.
  std::map<const Admission::Entry*, std::condition_variable> waiting_;
  /// How often the executor has handed over completions.
  std::atomic<std::uint64_t> ends_ = 0;
  Clock::time_point last_stop_;
  bool is_closed_ = false;
  std::optional<Failure> fault_;
  std::shared_ptr<Remnant> remnant_;
  TaskQueue callbacks_{1};
  std::unique_ptr<Executor> executor_;
};

}  // namespace stagewise

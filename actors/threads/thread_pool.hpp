#pragma once

#include <sched.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <vector>

#include "actors/threads/timer.hpp"

/// Threads that all pipelines share, for everything but arithmetic.
namespace stagewise {

/// Has a function called later, by whoever made this. Any thread may call it.
using Post = std::function<void(std::function<void()>)>;

/// Starts a thread when a task finds none free, and ends all but one after an idle second. So an
/// idle pipeline costs no thread, and a task that is stuck holds up no other. A pool is never
/// destroyed.
class ThreadPool {
 public:
  /// For actors, which one thread serves best. It grows only if they have stood still for a while.
  static ThreadPool& for_actors();
  /// For callbacks, and for calls that may block.
  static ThreadPool& for_calls();

  /// Tasks wait for `patience` before they get a new thread. Throws if the first cannot start.
  explicit ThreadPool(Clock::duration patience);

  /// `task` must not throw. If no more threads can start, it waits for one that there is.
  void post(std::function<void()> task);

 private:
  void try_to_grow();
  void grow_if_stalled();
  void serve();

  Clock::duration patience_;
  /// The process's own. A new thread would otherwise inherit those of a thread that is bound.
  cpu_set_t cores_{};
  std::mutex mutex_;
  std::deque<std::function<void()>> tasks_;
  /// The signals of the idle threads. The last is woken first, so that spare ones stay idle.
  std::vector<std::condition_variable*> idle_;
  std::uint64_t taken_ = 0;
  Timer stall_check_;
};

/// Runs tasks in the pool for calls: by priority and then in order, and no more than so many at
/// once. Its tasks may outlive it.
class TaskQueue {
 public:
  /// Throws if the pool cannot start.
  explicit TaskQueue(std::size_t most);

  /// `task` must not throw.
  void post(std::function<void()> task, int priority = 0);
  /// Waits for the tasks posted so far, unless called by one.
  void wait_for_posted();
  bool includes_this_thread() const;

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
};

}  // namespace stagewise

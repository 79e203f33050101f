#include "actors/threads/thread_pool.hpp"

#include <unistd.h>

#include <algorithm>
#include <list>
#include <map>

#include "actors/threads/threads.hpp"
#include "graph/base/error.hpp"

namespace stagewise {
namespace {

/// The `TaskQueue::Shared` that this thread serves.
thread_local const void* served = nullptr;

}  // namespace

ThreadPool& ThreadPool::for_actors() {
  static auto* const pool = new ThreadPool(std::chrono::milliseconds(10));
  return *pool;
}

ThreadPool& ThreadPool::for_calls() {
  static auto* const pool = new ThreadPool({});
  return *pool;
}

ThreadPool::ThreadPool(Clock::duration patience) : patience_(patience) {
  sched_getaffinity(getpid(), sizeof cores_, &cores_);
  start_timers();
  start_thread([this] { serve(); }).detach();
}

void ThreadPool::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  if (!idle_.empty()) {
    idle_.back()->notify_one();
    idle_.pop_back();
  } else if (patience_ == Clock::duration()) {
    try_to_grow();
  } else if (!stall_check_) {
    grow_if_stalled();
  }
}

void ThreadPool::try_to_grow() try {
  start_thread([this] { serve(); }).detach();
} catch (const Error&) {
  return;
}

void ThreadPool::grow_if_stalled() {
  stall_check_ = call_at(Clock::now() + patience_, [this, before = taken_] {
    const std::lock_guard lock(mutex_);
    stall_check_.reset();
    if (!tasks_.empty()) {
      taken_ == before ? try_to_grow() : void();
      grow_if_stalled();
    }
  });
}

void ThreadPool::serve() {
  sched_setaffinity(0, sizeof cores_, &cores_);
  std::condition_variable signal;
  const auto is_woken = [&] { return std::ranges::find(idle_, &signal) == idle_.end(); };
  std::unique_lock lock(mutex_);
  while (true) {
    while (!tasks_.empty()) {
      std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      ++taken_;
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
    }
    idle_.push_back(&signal);
    if (!signal.wait_for(lock, std::chrono::seconds(1), is_woken) && idle_.size() > 1) {
      std::erase(idle_, &signal);
      return;
    }
    signal.wait(lock, is_woken);
  }
}

struct TaskQueue::Shared {
  struct Task {
    std::uint64_t number;
    std::function<void()> call;
  };
  /// Waits for the tasks before `end`, of which so many are left. Later ones may pass those.
  struct Waiter {
    std::uint64_t end;
    std::uint64_t left;
  };

  void serve() {
    served = this;
    std::unique_lock lock(mutex);
    while (!tasks.empty()) {
      Task task = std::move(tasks.extract(tasks.begin()).mapped());
      lock.unlock();
      std::exchange(task.call, nullptr)();
      lock.lock();
      ++done;
      for (Waiter& waiter : waiters) {
        waiter.left -= task.number < waiter.end ? 1 : 0;
      }
      progressed.notify_all();
    }
    ++free_places;
    served = nullptr;
  }

  ThreadPool& pool = ThreadPool::for_calls();
  std::mutex mutex;
  std::condition_variable progressed;
  std::multimap<int, Task, std::greater<>> tasks;
  std::list<Waiter> waiters;
  std::size_t free_places = 0;
  std::uint64_t posted = 0;
  std::uint64_t done = 0;
};

TaskQueue::TaskQueue(std::size_t most) : shared_(std::make_shared<Shared>()) {
  shared_->free_places = most;
}

void TaskQueue::post(std::function<void()> task, int priority) {
  const std::lock_guard lock(shared_->mutex);
  shared_->tasks.emplace(priority, Shared::Task{shared_->posted++, std::move(task)});
  if (shared_->free_places > 0) {
    --shared_->free_places;
    shared_->pool.post([shared = shared_] { shared->serve(); });
  }
}

void TaskQueue::wait_for_posted() {
  if (includes_this_thread()) {
    return;
  }
  Shared& shared = *shared_;
  std::unique_lock lock(shared.mutex);
  const auto waiter =
      shared.waiters.insert(shared.waiters.end(), {shared.posted, shared.posted - shared.done});
  shared.progressed.wait(lock, [&] { return waiter->left == 0; });
  shared.waiters.erase(waiter);
}

bool TaskQueue::includes_this_thread() const {
  return served == shared_.get();
}

}  // namespace stagewise

#include "actors/threads/thread_pool.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>

#include "actors/threads/threads.hpp"
#include "graph/base/error.hpp"

namespace stagewise {
namespace {

/// The `Shared` that this thread serves.
thread_local const void* served = nullptr;

}  // namespace

/// What a thread needs even after its task has destroyed the `TaskQueue`.
struct TaskQueue::Shared {
  void serve() {
    served = this;
    std::unique_lock lock(mutex);
    while (!tasks.empty() || !is_closing) {
      if (tasks.empty()) {
        ++idle;
        changed.wait(lock);
        --idle;
        continue;
      }
      std::function<void()> task = std::move(tasks.front());
      tasks.pop_front();
      lock.unlock();
      task();
      task = nullptr;
      lock.lock();
      ++done;
      progressed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::condition_variable progressed;
  std::deque<std::function<void()>> tasks;
  std::uint64_t posted = 0;
  std::uint64_t done = 0;
  std::size_t idle = 0;
  bool is_closing = false;
};

TaskQueue::TaskQueue(std::size_t most) : most_(most), shared_(std::make_shared<Shared>()) {}

TaskQueue::~TaskQueue() {
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->is_closing = true;
  }
  shared_->changed.notify_all();
  for (std::thread& thread : threads_) {
    includes_this_thread() ? thread.detach() : thread.join();
  }
}

void TaskQueue::add_thread() {
  threads_.reserve(threads_.size() + 1);  // A thread that cannot be kept would end the process.
  threads_.push_back(start_thread([shared = shared_] { shared->serve(); }));
}

void TaskQueue::prepare() {
  const std::lock_guard lock(shared_->mutex);
  if (threads_.empty()) {
    add_thread();
  }
}

void TaskQueue::post(std::function<void()> task) {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->tasks.size() >= shared_->idle && threads_.size() < most_) {
    try {
      add_thread();
    } catch (const Error&) {
      if (threads_.empty()) {
        throw;
      }
    }
  }
  shared_->tasks.push_back(std::move(task));
  ++shared_->posted;
  shared_->changed.notify_one();
}

void TaskQueue::wait_for_posted() {
  std::unique_lock lock(shared_->mutex);
  const std::uint64_t wanted = includes_this_thread() ? 0 : shared_->posted;
  shared_->progressed.wait(lock, [&] { return shared_->done >= wanted; });
}

bool TaskQueue::includes_this_thread() const {
  return served == shared_.get();
}

}  // namespace stagewise

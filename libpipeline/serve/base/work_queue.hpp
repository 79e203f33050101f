#pragma once

#include <atomic>

#include "actors/threads/thread_pool.hpp"
#include "graph/base/non_copyable.hpp"
#include "libpipeline/serve/base/refusal.hpp"

namespace stagewise::serve {

/// For work that would hold up the other clients if a connection's thread did it.
class WorkQueue : NonCopyable {
 public:
  /// `jobs` says what waits here, for the message of a refusal.
  WorkQueue(std::size_t threads, std::size_t most, std::string jobs)
      : tasks_(threads), most_(most), jobs_(std::move(jobs)) {}

  /// Waits for the work.
  ~WorkQueue() {
    for (std::size_t count = *open_; count > 0; count = *open_) {
      open_->wait(count);
    }
  }

  /// Throws if the queue is full.
  void require_room() const {
    if (*open_ >= most_) {
      refuse(Status::Overloaded, "the server is busy with {} {}", most_, jobs_);
    }
  }

  /// For work that is still to be posted: the destructor also waits until the result is dropped.
  std::shared_ptr<void> expect() {
    ++*open_;
    return {nullptr, [open = open_](void*) {
              --*open;
              open->notify_all();
            }};
  }

  /// `work` must not throw.
  void post(std::function<void()> work) {
    ++*open_;
    tasks_.post([open = open_, work = std::move(work)]() mutable {
      std::exchange(work, nullptr)();
      --*open;
      open->notify_all();
    });
  }

 private:
  TaskQueue tasks_;
  std::size_t most_;
  std::string jobs_;
  std::shared_ptr<std::atomic<std::size_t>> open_ = std::make_shared<std::atomic<std::size_t>>();
};

}  // namespace stagewise::serve

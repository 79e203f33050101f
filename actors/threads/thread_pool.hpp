#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <vector>

namespace stagewise {

/// Threads for work that may block. They are started as needed, and take tasks in order.
class TaskQueue {
 public:
  explicit TaskQueue(std::size_t most);
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;
  /// Waits for the tasks, unless one of them is the caller.
  ~TaskQueue();

  /// Starts the first thread unless there is one, or throws. After that, `post` cannot fail.
  void prepare();
  /// `task` must not throw. Throws only if there is no thread and none can be started.
  void post(std::function<void()> task);

  /// Where there is one thread at most: waits for the tasks posted so far, unless called by one.
  void wait_for_posted();

  bool includes_this_thread() const;

 private:
  struct Shared;

  void add_thread();

  std::size_t most_;
  std::shared_ptr<Shared> shared_;
  std::vector<std::thread> threads_;
};

}  // namespace stagewise

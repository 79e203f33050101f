#include "actors/threads/threads.hpp"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <future>
#include <vector>

#include "graph/base/at_exit.hpp"
#include "graph/base/error.hpp"

namespace stagewise {

std::thread start_thread(std::function<void()> work) {
  try {
    return std::thread(std::move(work));
  } catch (const std::system_error& error) {
    fail_at_runtime(
        "cannot start a thread: {}; the process is at its limit on threads or on memory",
        error.code().message());
  }
}

std::unique_lock<std::mutex> make_room_for_threads(int count) {
  static auto* const starting = new std::mutex;
  std::unique_lock lock(*starting);
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  std::vector<pid_t> ids(count + 1);
  std::vector<std::thread> trials;
  trials.reserve(ids.size());
  const AtExit end_trials([&] {
    release.set_value();
    // The kernel counts a thread for a moment after it has been joined.
    const auto patience = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
    for (std::size_t trial = 0; trial < trials.size(); ++trial) {
      trials[trial].join();
      while (tgkill(getpid(), ids[trial], 0) == 0 && std::chrono::steady_clock::now() < patience) {
        std::this_thread::yield();
      }
    }
  });
  for (pid_t& id : ids) {
    trials.push_back(start_thread([&id, released] {
      id = gettid();
      released.wait();
    }));
  }
  return lock;
}

}  // namespace stagewise

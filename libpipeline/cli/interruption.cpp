#include "libpipeline/cli/interruption.hpp"

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <mutex>

namespace stagewise::cli {
namespace {

constexpr std::chrono::seconds grace{2};
/// A signal's handler can wake no thread.
constexpr std::chrono::milliseconds between_checks{100};

std::atomic<int> caught = 0;

/// False if it was told to stop first.
bool pause(std::chrono::milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace

Interruption::Interruption()
    : watcher_([this](const std::stop_token& stop) {
        while (caught == 0 && pause(between_checks, stop)) {
        }
        if (pause(grace, stop)) {
          requests_.request_stop();
        }
      }) {
  struct sigaction action {};
  action.sa_handler = raise;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int number : {SIGINT, SIGTERM}) {
    sigaction(number, &action, nullptr);
  }
  // Whoever writes to a closed pipe raises that, and a closed socket interrupts nothing.
  std::signal(SIGPIPE, SIG_IGN);
}

void Interruption::raise(int signal) {
  int none = 0;
  caught.compare_exchange_strong(none, signal);
}

int Interruption::signal() {
  return caught;
}

}  // namespace stagewise::cli

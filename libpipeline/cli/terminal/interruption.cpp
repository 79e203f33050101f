#include "libpipeline/cli/terminal/interruption.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <map>
#include <mutex>

namespace stagewise::cli {
namespace {

constexpr std::chrono::seconds grace{2};
/// A signal's handler can wake no thread.
constexpr std::chrono::milliseconds between_checks{100};

/// After the grace: how long a full pipe may take to get room, and the process to end.
constexpr std::chrono::seconds patience_for_reader{1};
constexpr std::chrono::seconds patience_for_exit{10};

std::atomic<int> caught = 0;
std::atomic<int> exit_status = 0;

/// False if it was told to stop first.
bool pause(std::chrono::milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

/// Points the descriptor at /dev/null. A write that waits on it goes there once a signal has
/// restarted it.
void discard_output(int descriptor, pthread_t writer) {
  const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  dup2(nowhere, descriptor);
  close(nowhere);
  struct sigaction action {};
  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  sigaction(SIGURG, &action, nullptr);
  pthread_kill(writer, SIGURG);
}

/// Sees to it that the process ends, unless it is told to stop first.
void enforce_exit(pthread_t writer, const std::stop_token& stop) {
  std::map<int, std::chrono::milliseconds> full_for;
  for (std::chrono::milliseconds waited{}; waited < patience_for_exit; waited += between_checks) {
    for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
      pollfd output{descriptor, POLLOUT};
      full_for[descriptor] = poll(&output, 1, 0) == 0 ? full_for[descriptor] + between_checks
                                                      : std::chrono::milliseconds();
      if (full_for[descriptor] >= patience_for_reader) {
        discard_output(descriptor, writer);
      }
    }
    if (!pause(between_checks, stop)) {
      return;
    }
  }
  std::_Exit(128 + caught);
}

}  // namespace

Interruption::Interruption()
    : watcher_([this, writer = pthread_self()](const std::stop_token& stop) {
        while (caught == 0 && pause(between_checks, stop)) {
        }
        if (pause(grace, stop)) {
          stop_requests();
          enforce_exit(writer, stop);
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

void exit_soon(int status) {
  exit_status = status;
  std::signal(SIGALRM, [](int) { std::_Exit(exit_status); });
  alarm(grace.count());
}

}  // namespace stagewise::cli

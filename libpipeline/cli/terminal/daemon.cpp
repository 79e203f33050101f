#include "libpipeline/cli/terminal/daemon.hpp"

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

#include <atomic>
#include <chrono>
#include <cstdlib>

#include "actors/threads/compute_pool.hpp"

namespace stagewise::cli {
namespace {

std::atomic<pthread_t> waiting_thread;

}  // namespace

void allow_many_descriptors() {
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

void limit_malloc_arenas() {
  if (std::getenv("MALLOC_ARENA_MAX") == nullptr) {
    mallopt(M_ARENA_MAX, ComputePool::available_cores());
  }
}

Endings::Endings() {
  sigemptyset(&signals_);
  sigaddset(&signals_, SIGTERM);
  sigaddset(&signals_, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  // Threads that are there already, as NumPy's are in the Python package's command, pass them on.
  waiting_thread = pthread_self();
  for (const int number : {SIGTERM, SIGINT}) {
    std::signal(number, [](int caught) { pthread_kill(waiting_thread, caught); });
  }
  std::signal(SIGPIPE, SIG_IGN);
}

void Endings::wait() const {
  while (sigwaitinfo(&signals_, nullptr) < 0) {
  }
}

bool Endings::wait_until(const std::function<bool()>& is_done, double seconds) const {
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  const timespec pause{0, 10'000'000};
  while (!is_done()) {
    if (sigtimedwait(&signals_, nullptr, &pause) > 0 || std::chrono::steady_clock::now() > end) {
      return false;
    }
  }
  return true;
}

}  // namespace stagewise::cli

#pragma once

#include <cmath>
#include <csignal>
#include <functional>

/// What `worker` and `serve` share, as commands that run until they are told to end.
namespace stagewise::cli {

/// Raises the process's limit on open files as far as it may.
void allow_many_descriptors();

/// Has malloc keep one arena for each core, unless MALLOC_ARENA_MAX is set. It would make eight,
/// and as threads come and go, each would come to hold megabytes of freed memory. Call it before
/// they do.
void limit_malloc_arenas();

/// The signals that end such a command. They are taken here, and by no thread that starts later.
class Endings {
 public:
  Endings();

  void wait() const;
  /// False if a signal comes first, or if it takes more than so many seconds.
  bool wait_until(const std::function<bool()>& is_done, double seconds = INFINITY) const;

 private:
  sigset_t signals_{};
};

}  // namespace stagewise::cli

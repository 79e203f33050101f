#pragma once

#include <stop_token>
#include <thread>

namespace stagewise::cli {

/// Turns the first Ctrl-C or SIGTERM into an orderly end, while a second one kills. The requests
/// under way get a short time to finish, and are then stopped. There may be one at a time.
class Interruption {
 public:
  Interruption();

  /// Has the same effect as catching that signal.
  static void raise(int signal);
  /// 0 if there has been none.
  static int signal();

  /// For each request.
  std::stop_token token() const { return requests_.get_token(); }

 private:
  std::stop_source requests_;
  std::jthread watcher_;
};

}  // namespace stagewise::cli

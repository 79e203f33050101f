#pragma once

#include <stop_token>
#include <thread>

/// Ending a command in good order on a signal.
namespace stagewise::cli {

/// Turns the first Ctrl-C or SIGTERM into an orderly end, while a second one kills. The requests
/// under way get a short time to finish, and are then stopped. Output that nobody reads is dropped,
/// and a process that still has not ended is ended. There may be one at a time, and it belongs to
/// the thread that writes the output.
class Interruption {
 public:
  Interruption();

  /// Has the same effect as catching that signal.
  static void raise(int signal);
  /// 0 if there has been none.
  static int signal();

  /// For each request.
  std::stop_token token() const { return requests_.get_token(); }
  void stop_requests() { requests_.request_stop(); }

 private:
  std::stop_source requests_;
  std::jthread watcher_;
};

/// For when a command has written all that it will: if cleaning up takes more than a moment, as
/// it does behind a call that never returns, the process ends with that status.
void exit_soon(int status);

}  // namespace stagewise::cli

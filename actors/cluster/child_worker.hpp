#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/base/non_copyable.hpp"

/// A worker in a child process, for the supervisor's last resort.
namespace stagewise::cluster {

/// A worker that the coordinator starts on its own machine, for requests that may crash whatever
/// runs them. The child's standard input is a socket: it writes its port there, and it ends when
/// the socket closes, so that it never outlives the coordinator.
class ChildWorker : NonCopyable {
 public:
  /// `command` starts with the program's path. Throws if the program cannot be started.
  explicit ChildWorker(std::vector<std::string> command);
  /// Kills the child.
  ~ChildWorker();

  /// The child's port on loopback, or nothing while it is starting. Throws if it has ended.
  std::optional<std::uint16_t> port() const;

 private:
  pid_t process_ = 0;
  int socket_ = -1;
};

/// The child's side: tells the parent the port, and returns when the parent has gone.
void serve_parent(std::uint16_t port);

}  // namespace stagewise::cluster

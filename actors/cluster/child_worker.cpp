#include "actors/cluster/child_worker.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <system_error>

#include "graph/base/error.hpp"

namespace stagewise::cluster {

ChildWorker::ChildWorker(std::vector<std::string> command) {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail_at_runtime("cannot make a socket: {}", std::generic_category().message(errno));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  // In a group of its own, the child is spared the Ctrl-C that is meant for its parent.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error =
      posix_spawn(&process_, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  socket_ = ends[0];
  if (error != 0) {
    close(socket_);
    fail_at_runtime("cannot start {}: {}", printable(command[0]),
                    std::generic_category().message(error));
  }
}

ChildWorker::~ChildWorker() {
  // The program around us may have reaped the child, whose id would then be free for others.
  if (waitpid(process_, nullptr, WNOHANG) == 0) {
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
  }
  close(socket_);
}

std::optional<std::uint16_t> ChildWorker::port() const {
  std::uint16_t port = 0;
  const ssize_t count = recv(socket_, &port, sizeof port, MSG_DONTWAIT | MSG_PEEK);
  if (count == 0) {
    fail_at_runtime("it ended while it was starting");
  }
  return count > 0 ? std::optional(port) : std::nullopt;
}

void serve_parent(std::uint16_t port) {
  send(STDIN_FILENO, &port, sizeof port, MSG_NOSIGNAL);
  while (recv(STDIN_FILENO, &port, sizeof port, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace stagewise::cluster

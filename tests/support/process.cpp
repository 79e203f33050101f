#include "tests/support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <thread>

#include "graph/base/error.hpp"

namespace stagewise::test {

std::int64_t status_of(pid_t process, const std::string& key) {
  std::ifstream text(fmt::format("/proc/{}/status", process));
  for (std::string word; word != key && text >> word;) {
  }
  std::int64_t figure = 0;
  if (!(text >> figure)) {
    fail("the status of process {} has no {}", process, key);
  }
  return figure;
}

void wait_until(const std::string& what, const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      fail("waited in vain until {}", what);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

const std::string& Process::stagewise() {
  static const std::string program = STAGEWISE_PROGRAM;
  return program;
}

Process::Process(const std::filesystem::path& folder, Words words, const std::string& error_path,
                 const std::string& program) {
  const std::string output = write_file(logs_ / "output", "");
  const std::string errors = write_file(logs_ / "errors", "");
  words.insert(words.begin(), program);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail("cannot make a pipe");
  }
  input_ = ends[1];

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO,
                                   (error_path.empty() ? errors : error_path).c_str(),
                                   O_WRONLY | O_NOCTTY, 0);
  const int error =
      posix_spawnp(&child_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[0]);
  if (error != 0) {
    close(input_);
    fail("cannot start {}", program);
  }
}

Process::~Process() {
  if (child_ != 0) {
    signal(SIGKILL);
    waitpid(child_, nullptr, 0);
    close(input_);
  }
}

bool Process::has_ended() const {
  siginfo_t info{};
  return waitid(P_PID, child_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

void Process::write(std::string_view bytes) const {
  if (::write(input_, bytes.data(), bytes.size()) != std::ssize(bytes)) {
    fail("the process does not take its input");
  }
}

void Process::wait_for_lines(int count) const {
  wait_until("it has printed enough", [&] { return std::ranges::count(output(), '\n') >= count; });
}

void Process::signal(int number) const {
  if (child_ != 0) {
    kill(child_, number);
  }
  // Its threads go on for a moment, and could still answer a request.
  if (siginfo_t info{}; child_ != 0 && number == SIGSTOP) {
    waitid(P_PID, child_, &info, WSTOPPED | WEXITED | WNOWAIT);
  }
}

Finished Process::finish(bool ends_input) const {
  if (ends_input) {
    close(input_);
  }
  int status = 0;
  waitpid(std::exchange(child_, 0), &status, 0);
  if (!ends_input) {
    close(input_);
  }
  if (!WIFEXITED(status)) {
    fail("signal {} ended the process, which said: {}", WTERMSIG(status), errors());
  }
  return {WEXITSTATUS(status), output(), errors()};
}

}  // namespace stagewise::test

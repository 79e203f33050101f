#include "tests/libpipeline/cli/workplace.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

namespace stagewise::test {

Process::Process(const std::filesystem::path& folder, std::vector<std::string> words,
                 const std::string& error_path, const std::string& program) {
  const std::string output = write_file(logs_ / "output", "");
  const std::string errors = write_file(logs_ / "errors", "");
  words.insert(words.begin(), program);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  std::array<int, 2> ends{};
  REQUIRE_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
  input_ = ends[1];

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO,
                                   (error_path.empty() ? errors : error_path).c_str(),
                                   O_WRONLY | O_NOCTTY, 0);
  REQUIRE_EQ(posix_spawn(&child_, arguments[0], &actions, nullptr, arguments.data(), environ), 0);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[0]);
}

void Process::write(std::string_view bytes) const {
  REQUIRE_EQ(::write(input_, bytes.data(), bytes.size()), std::ssize(bytes));
}

void Process::wait_for_lines(int count) const {
  while (std::ranges::count(read_file(logs_ / "output"), '\n') < count) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void Process::interrupt() const {
  kill(child_, SIGINT);
}

Finished Process::finish(bool ends_input) const {
  if (ends_input) {
    close(input_);
  }
  int status = 0;
  waitpid(child_, &status, 0);
  if (!ends_input) {
    close(input_);
  }
  REQUIRE(WIFEXITED(status));
  return {WEXITSTATUS(status), read_file(logs_ / "output"), read_file(logs_ / "errors")};
}

Workplace::Workplace() {
  Sketch model;
  const auto x = model.input("x", random_floats({1, 3}, 1), Shape{free_size, 3});
  model.output(
      model.named("y", "Add", {model.named("b", "Neg", {model.named("a", "Neg", {x})}), x}));
  model.save(*this / "model.onnx");
}

}  // namespace stagewise::test

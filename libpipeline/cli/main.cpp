#include <csignal>
#include <cstdio>
#include <system_error>

#include "graph/base/error.hpp"
#include "libpipeline/cli/flags/command.hpp"

/// The whole program. The Python package's command calls it too, and so has an interpreter.
extern "C" int stagewise_main(int count, char** arguments) {
  using namespace stagewise;
  // A file that may grow no more is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const auto parsed = cli::parse_command_line(count, arguments);
    const auto* const command = std::get_if<cli::Command>(&parsed);
    const int status = command != nullptr ? command->action(*command) : std::get<int>(parsed);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      fail("cannot write to standard output: {}", std::generic_category().message(errno));
    }
    return status;
  } catch (...) {
    std::fprintf(stderr, "stagewise: %s\n", current_error_message().c_str());
    return 1;
  }
}

int main(int count, char** arguments) {
  return stagewise_main(count, arguments);
}

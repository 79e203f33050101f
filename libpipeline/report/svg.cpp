// A report's graph as a picture. Graphviz runs as a program of its own, since its library is not
// thread-safe and may end the process.

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <sstream>
#include <system_error>

#include "graph/base/error.hpp"
#include "libpipeline/report/forms.hpp"

namespace stagewise {
namespace {

void require(bool succeeded, int cause) {
  if (!succeeded) {
    fail("cannot run Graphviz: {}", std::generic_category().message(cause));
  }
}

/// Unlike a pipe, it never makes either process wait for the other.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents = {})
      : file_(fdopen(memfd_create("report", MFD_CLOEXEC), "w+"), std::fclose) {
    const bool is_filled =
        file_ &&
        (contents.empty() || std::fwrite(contents.data(), contents.size(), 1, file_.get()) == 1) &&
        std::fflush(file_.get()) == 0 && lseek(descriptor(), 0, SEEK_SET) == 0;
    require(is_filled, errno);
  }

  int descriptor() const { return fileno(file_.get()); }

  std::string contents() const {
    std::string text(lseek(descriptor(), 0, SEEK_END), '\0');
    const ssize_t count = pread(descriptor(), text.data(), text.size(), 0);
    require(count == std::ssize(text), errno);
    return text;
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace

std::filesystem::path find_dot() {
  const char* const path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (std::string program = folder + "/dot"; access(program.c_str(), X_OK) == 0) {
      return program;
    }
  }
  fail("an .svg needs Graphviz's `dot` on the PATH; install the package graphviz, or save a .dot");
}

std::string report_as_svg(const Report& report) {
  std::string program = find_dot();
  std::string format = "-Tsvg";
  const std::array<char*, 3> arguments{program.data(), format.data(), nullptr};
  const std::array<MemoryFile, 3> streams{MemoryFile(report_as_dot(report)), MemoryFile(),
                                          MemoryFile()};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_adddup2(&actions, streams.at(stream).descriptor(), stream);
  }
  pid_t child = 0;
  const int fault =
      posix_spawn(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  require(fault == 0, fault);

  // A program that ignores SIGCHLD gets no status, so the picture itself must say if it is whole.
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  std::string picture = streams[STDOUT_FILENO].contents();
  if (!picture.ends_with("</svg>\n")) {
    fail("Graphviz could not draw the graph: {}",
         printable(streams[STDERR_FILENO].contents().substr(0, 500)));
  }
  return picture;
}

}  // namespace stagewise

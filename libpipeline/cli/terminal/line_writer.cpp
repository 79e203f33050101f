#include "libpipeline/cli/terminal/line_writer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "graph/base/error.hpp"
#include "libpipeline/cli/terminal/interruption.hpp"

namespace stagewise::cli {

LineWriter::LineWriter() : name_("standard output"), descriptor_(STDOUT_FILENO) {}

LineWriter::LineWriter(const std::filesystem::path& file, bool appends)
    : name_(printable(file.string())),
      descriptor_(open(file.c_str(),
                       O_WRONLY | O_CREAT | O_CLOEXEC | (appends ? O_APPEND : O_TRUNC), 0666)) {
  if (descriptor_ < 0) {
    fail_with(errno);
  }
}

LineWriter::~LineWriter() {
  if (descriptor_ != STDOUT_FILENO) {
    close(descriptor_);
  }
}

void LineWriter::write(std::string_view lines) {
  for (off_t written = 0; written < std::ssize(lines);) {
    const ssize_t count = ::write(descriptor_, &lines[written], lines.size() - written);
    const int error = errno;
    if (count >= 0) {
      written += count;
    } else if (error == EPIPE) {
      Interruption::raise(SIGPIPE);
      return;
    } else if (error != EINTR) {
      if (written > 0) {
        std::ignore = ftruncate(descriptor_, lseek(descriptor_, -written, SEEK_CUR));
      }
      fail_with(error);
    }
  }
}

void LineWriter::fail_with(int error) const {
  fail_with_errno(error, "cannot write to " + name_);
}

}  // namespace stagewise::cli

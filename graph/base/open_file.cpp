#include "graph/base/open_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "graph/base/error.hpp"

namespace stagewise {

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
OpenFile::OpenFile(const std::filesystem::path& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  const int cause = descriptor_ < 0 || fstat(descriptor_, &status_) != 0 ? errno : 0;
  if (cause == 0 && S_ISREG(status_.st_mode)) {
    return;
  }
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
  if (cause != 0) {
    fail_with_errno(cause, "cannot read the file");
  }
  fail("cannot read the file: it is {}",
       S_ISDIR(status_.st_mode) ? "a folder" : "not a regular file");
}

OpenFile::~OpenFile() {
  close(descriptor_);
}

void OpenFile::require_unchanged() const {
  struct stat now {};
  if (fstat(descriptor_, &now) != 0 || now.st_size != status_.st_size ||
      now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
    fail("the file changed while it was being read");
  }
}

}  // namespace stagewise

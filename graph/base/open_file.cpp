#include "graph/base/open_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

#include "graph/base/error.hpp"

namespace stagewise {

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
OpenFile::OpenFile(const std::filesystem::path& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  std::string fault;
  if (descriptor_ < 0 || fstat(descriptor_, &status_) != 0) {
    fault = std::generic_category().message(errno);
  } else if (!S_ISREG(status_.st_mode)) {
    fault = S_ISDIR(status_.st_mode) ? "it is a folder" : "it is not a regular file";
  } else {
    return;
  }
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
  fail("cannot read the file: {}", fault);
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

#include "graph/base/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "graph/base/error.hpp"

namespace stagewise {

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status {};
  std::string fault;
  if (descriptor < 0 || fstat(descriptor, &status) != 0) {
    fault = std::generic_category().message(errno);
  } else if (!S_ISREG(status.st_mode)) {
    fault = S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file";
  } else if (status.st_size > 0) {
    void* const data = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED) {
      fault = std::generic_category().message(errno);
    } else {
      bytes_ = {static_cast<std::byte*>(data), static_cast<std::size_t>(status.st_size)};
    }
  }
  if (descriptor >= 0) {
    close(descriptor);
  }
  if (!fault.empty()) {
    fail("cannot read the file: {}", fault);
  }
}

void MappedFile::evict(std::span<const std::byte> part) const {
  const std::size_t offset = part.data() - bytes_.data();
  const std::size_t start = offset - offset % sysconf(_SC_PAGESIZE);
  if (!part.empty()) {
    madvise(&bytes_[start], offset + part.size() - start, MADV_DONTNEED);
  }
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) {
    munmap(bytes_.data(), bytes_.size());
  }
}

}  // namespace stagewise

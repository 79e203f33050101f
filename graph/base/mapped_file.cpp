#include "graph/base/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <system_error>

#include "graph/base/error.hpp"

namespace stagewise {
namespace {

struct Mappings {
  /// Never destroyed: a user's static pipeline may outlive any static of ours.
  static Mappings& all() {
    static auto* const mappings = new Mappings;
    return *mappings;
  }

  std::mutex mutex;
  std::map<const std::byte*, std::span<std::byte>> by_end;
};

}  // namespace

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
      const std::lock_guard lock(Mappings::all().mutex);
      Mappings::all().by_end[bytes_.data() + bytes_.size()] = bytes_;
    }
  }
  if (descriptor >= 0) {
    close(descriptor);
  }
  if (!fault.empty()) {
    fail("cannot read the file: {}", fault);
  }
}

void MappedFile::evict(std::span<const std::byte> part) {
  Mappings& all = Mappings::all();
  const std::lock_guard lock(all.mutex);
  const auto found = all.by_end.upper_bound(part.data());
  if (part.empty() || found == all.by_end.end() || std::less()(part.data(), found->second.data())) {
    return;
  }
  const std::span<std::byte> file = found->second;
  const std::size_t offset = part.data() - file.data();
  const std::size_t start = offset - offset % sysconf(_SC_PAGESIZE);
  madvise(&file[start], std::min(offset + part.size(), file.size()) - start, MADV_DONTNEED);
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) {
    const std::lock_guard lock(Mappings::all().mutex);
    Mappings::all().by_end.erase(bytes_.data() + bytes_.size());
    munmap(bytes_.data(), bytes_.size());
  }
}

}  // namespace stagewise

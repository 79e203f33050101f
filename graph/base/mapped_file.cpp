#include "graph/base/mapped_file.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "graph/base/snapshots.hpp"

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
  if (const OpenFile file(path); file.size() > 0) {
    bytes_ = map_file_or_snapshot(path, file);
    const std::lock_guard lock(Mappings::all().mutex);
    Mappings::all().by_end[bytes_.data() + bytes_.size()] = bytes_;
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

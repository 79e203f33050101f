#include "graph/tensor/memory.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <mutex>

#include "graph/base/error.hpp"
#include "graph/tensor/shape.hpp"

namespace stagewise {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;
/// From this size on, `malloc` may hand freed memory back to the kernel.
/// A sanitizer knows only the bounds of what comes from there, so it gets all but the largest.
#ifdef STAGEWISE_SANITIZED
constexpr std::size_t large_block = std::size_t{64} << 20;
#else
constexpr std::size_t large_block = std::size_t{64} << 10;
#endif

struct Mapping {
  std::byte* data;
  std::size_t bytes;
  /// While it is spare: how many blocks had been freed before it.
  std::uint64_t turn = 0;
};

[[noreturn]] void fail_to_allocate(std::size_t bytes) {
  fail_at_runtime("out of memory: cannot allocate {} bytes", bytes);
}

/// Blocks of a huge page or more start on one, which spares kernels most of their TLB misses.
Mapping map_memory(std::size_t bytes) {
  const std::size_t slack = bytes >= huge_page ? huge_page : 0;
  void* const mapping =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    fail_to_allocate(bytes);
  }
  auto* data = static_cast<std::byte*>(mapping);
  if (slack != 0) {
    const std::size_t lead = -reinterpret_cast<std::uintptr_t>(data) % huge_page;
    if (lead != 0) {
      munmap(data, lead);
    }
    data += lead;
    munmap(data + bytes, slack - lead);
    madvise(data, bytes, MADV_HUGEPAGE);
  }
  return {data, bytes};
}

/// Keeps the large blocks that were freed last. A stream of requests asks for the same sizes again
/// and again, and the first touch of a fresh page costs more than many kernels spend on it.
class SpareMappings {
 public:
  Mapping take(std::size_t bytes) {
    {
      const std::lock_guard lock(mutex_);
      const auto found = std::ranges::find(mappings_, bytes, &Mapping::bytes);
      if (found != mappings_.end()) {
        const Mapping mapping = *found;
        mappings_.erase(found);
        held_ -= bytes;
        return mapping;
      }
    }
    return map_memory(bytes);
  }

  void give_back(Mapping mapping) {
    const std::lock_guard lock(mutex_);
    mapping.turn = turns_++;
    mappings_.push_front(mapping);
    held_ += mapping.bytes;
    shrink_to(capacity);
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    shrink_to(0);
  }

 private:
  static constexpr std::size_t capacity = std::size_t{64} << 20;
  /// Without it, each size would come to keep as many blocks as it ever had alive at once.
  static constexpr std::uint64_t most_idle_turns = 1024;

  void shrink_to(std::size_t bytes) {
    while (held_ > bytes || (held_ > 0 && turns_ - mappings_.back().turn > most_idle_turns)) {
      munmap(mappings_.back().data, mappings_.back().bytes);
      held_ -= mappings_.back().bytes;
      mappings_.pop_back();
    }
  }

  std::mutex mutex_;
  std::deque<Mapping> mappings_;  // newest first
  std::size_t held_ = 0;
  std::uint64_t turns_ = 0;
};

SpareMappings& spare_mappings() {
  // Never destroyed: a user's static tensors may outlive any static of ours.
  static auto* const blocks = new SpareMappings;
  return *blocks;
}

}  // namespace

std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) {
  const auto wanted = static_cast<std::int64_t>(std::max<std::size_t>(bytes, 1));
  if (bytes >= large_block) {
    // The end of a mapping can be trimmed only at a page, and those are not 4 KiB everywhere.
    static const std::int64_t page = sysconf(_SC_PAGESIZE);
    const Mapping mapping = spare_mappings().take(round_up(wanted, page));
    return {mapping.data, [mapping](std::byte*) { spare_mappings().give_back(mapping); }};
  }
  void* const data = std::aligned_alloc(memory_alignment, round_up(wanted, memory_alignment));
  if (data == nullptr) {
    fail_to_allocate(bytes);
  }
  return {static_cast<std::byte*>(data), std::free};
}

void release_spare_memory() {
  spare_mappings().clear();
  malloc_trim(0);
}

}  // namespace stagewise

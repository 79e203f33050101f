#include "libpipeline/backends/memory_plan.hpp"

#include <algorithm>
#include <map>

namespace stagewise {

MemoryPlan plan_memory(const std::vector<Lifetime>& buffers, std::size_t alignment) {
  struct Tenant {
    std::size_t end;
    std::size_t last;
  };
  MemoryPlan plan;
  std::map<std::size_t, Tenant> by_offset;
  for (const Lifetime& buffer : buffers) {
    std::erase_if(by_offset, [&](const auto& entry) { return entry.second.last < buffer.first; });

    // The lowest gap that fits keeps the block small and its start warm in the cache.
    const std::size_t bytes = (buffer.bytes / alignment + 1) * alignment;
    std::size_t offset = 0;
    for (const auto& [start, tenant] : by_offset) {
      if (start - offset >= bytes) {
        break;
      }
      offset = tenant.end;
    }
    by_offset[offset] = {offset + bytes, buffer.last};
    plan.offsets.push_back(offset);
    plan.bytes = std::max(plan.bytes, offset + bytes);
  }
  return plan;
}

}  // namespace stagewise

#include "libpipeline/backends/cpu/memory_plan.hpp"

#include <algorithm>
#include <map>

#include "graph/memory.hpp"

namespace stagewise::cpu {

MemoryPlan plan_memory(const std::vector<Lifetime>& buffers) {
  struct Tenant {
    std::size_t end;
    std::size_t last;
  };
  MemoryPlan plan;
  std::map<std::size_t, Tenant> by_offset;
  for (const Lifetime& buffer : buffers) {
    std::erase_if(by_offset, [&](const auto& entry) { return entry.second.last < buffer.first; });

    // The lowest gap that fits keeps the block small and its start warm in the cache.
    const std::size_t bytes = (buffer.bytes / memory_alignment + 1) * memory_alignment;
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

}  // namespace stagewise::cpu

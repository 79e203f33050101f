#pragma once

#include <cstddef>
#include <vector>

#include "graph/tensor/memory.hpp"

/// Placing a schedule's buffers in one workspace, by their lifetimes.
namespace stagewise {

/// A buffer that is in use from one kernel to another, both included.
struct Lifetime {
  std::size_t bytes = 0;
  std::size_t first = 0;
  std::size_t last = 0;
};

struct MemoryPlan {
  std::vector<std::size_t> offsets;
  std::size_t bytes = 0;
};

/// Places the buffers, which come in the order of their first use, in one aligned block. Two share
/// memory only if their lifetimes do not meet.
MemoryPlan plan_memory(const std::vector<Lifetime>& buffers,
                       std::size_t alignment = memory_alignment);

}  // namespace stagewise

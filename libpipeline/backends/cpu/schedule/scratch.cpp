#include "libpipeline/backends/cpu/schedule/scratch.hpp"

#include <bit>
#include <vector>

#include "graph/tensor/memory.hpp"

namespace stagewise::cpu {
namespace {

/// A thread keeps no slab that is larger.
constexpr std::size_t most_kept_bytes = std::size_t{8} << 20;

struct Slab {
  std::shared_ptr<std::byte> memory;
  std::size_t bytes = 0;
};

/// One for each depth of nesting.
thread_local std::vector<Slab> slabs;
thread_local std::size_t depth = 0;

float* take(std::size_t bytes) {
  slabs.resize(std::max(slabs.size(), depth + 1));
  Slab& slab = slabs[depth];
  if (slab.bytes < bytes || !slab.memory) {
    const std::size_t rounded = bytes <= most_kept_bytes ? std::bit_ceil(bytes) : bytes;
    slab = {allocate_bytes(rounded), rounded};
  }
  ++depth;
  return reinterpret_cast<float*>(slab.memory.get());
}

}  // namespace

Scratch::Scratch(std::int64_t floats) : data_(take(floats * sizeof(float))) {}

Scratch::~Scratch() {
  if (Slab& slab = slabs[--depth]; slab.bytes > most_kept_bytes) {
    slab = {};
  }
}

}  // namespace stagewise::cpu

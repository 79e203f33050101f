#include "libpipeline/backends/cpu/schedule/scratch.hpp"

#include <bit>
#include <vector>

#include "graph/tensor/memory.hpp"

namespace stagewise::cpu {
namespace {

/// A thread keeps no block that is larger.
constexpr std::size_t most_kept_bytes = std::size_t{8} << 20;

struct Block {
  std::shared_ptr<std::byte> memory;
  std::size_t bytes = 0;
};

/// One for each depth of nesting.
thread_local std::vector<Block> blocks;
thread_local std::size_t depth = 0;

float* take(std::size_t bytes) {
  blocks.resize(std::max(blocks.size(), depth + 1));
  Block& block = blocks[depth];
  if (block.bytes < bytes || !block.memory) {
    const std::size_t rounded = bytes <= most_kept_bytes ? std::bit_ceil(bytes) : bytes;
    block = {allocate_bytes(rounded), rounded};
  }
  ++depth;
  return reinterpret_cast<float*>(block.memory.get());
}

}  // namespace

Scratch::Scratch(std::int64_t floats) : data_(take(floats * sizeof(float))) {}

Scratch::~Scratch() {
  if (Block& block = blocks[--depth]; block.bytes > most_kept_bytes) {
    block = {};
  }
}

}  // namespace stagewise::cpu

#include "libpipeline/backends/cpu/schedule/packing.hpp"

#include "graph/tensor/memory.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise::cpu {

Tensor Packing::allocate(std::int64_t floats) {
  // Pages that are never touched cost nothing, but a limit on the address space may count them.
  constexpr std::int64_t largest_block = std::int64_t{64} << 20;
  const std::int64_t bytes =
      round_up(checked_byte_count(ElementType::Float32, Shape{floats}), memory_alignment);
  if (bytes > std::ssize(free_) || !block_) {
    const std::int64_t size = std::max(bytes, std::min(expected_, largest_block));
    block_ = allocate_bytes(size);
    free_ = {block_.get(), static_cast<std::size_t>(size)};
  }
  expected_ -= bytes;
  std::byte* const data = std::exchange(free_, free_.subspan(bytes)).data();
  return make_tensor(ElementType::Float32, {floats}, data, {.owner = block_});
}

}  // namespace stagewise::cpu

#pragma once

#include <cstddef>
#include <memory>

/// Allocating the memory of tensors, workspaces and packed weights.
namespace stagewise {

inline constexpr std::size_t memory_alignment = 64;

/// Aligned, uninitialised host memory. Never null; throws when there is none to be had.
std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes);

/// Gives the system the freed memory that is being kept for reuse.
void release_spare_memory();

}  // namespace stagewise

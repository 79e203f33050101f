#pragma once

#include <cstdint>
#include <span>

/// Rounding weights to 4 or 8 bits, in the blocks that `MatMulNBits` reads.
namespace stagewise::checkpoint {

inline constexpr std::int64_t block_size = 32;

/// Each weight becomes `(level - 2^(bits - 1)) * scale`, with one scale for each block. `weights`
/// are finite, and whole blocks. Levels fill each byte from its lowest bits on. A scale may be
/// negative, and is exact in float16; throws if that cannot hold one.
void quantise_blocks(std::span<const float> weights, int bits, std::span<std::uint8_t> levels,
                     std::span<float> scales);

}  // namespace stagewise::checkpoint

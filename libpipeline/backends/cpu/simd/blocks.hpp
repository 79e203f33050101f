#pragma once

#include <array>
#include <cstdint>

#include "libpipeline/backends/cpu/simd/tile.hpp"

/// The innermost routines of products whose weights stay narrow in memory.
///
/// A panel is as wide as those of `tile_routines()`. It has, for each block of its depth, a line of
/// scales, perhaps a line of zero points, and the block's levels in lines of words. Level `k` of a
/// word is in byte `k % 4`, at field `k / 4`. 16-bit floats lie vector by vector instead: two lines
/// of one vector's columns fill the place of its words.
namespace stagewise::cpu {

enum class Coding : std::uint8_t { TwoBits, FourBits, EightBits, Codes, Float16, BFloat16 };

constexpr std::int64_t bits_of(Coding coding) {
  return std::array{2, 4, 8, 4, 16, 16}[static_cast<int>(coding)];
}

struct BlockFormat {
  /// What a block's scales take, in a panel that is `width` wide; and all of the block.
  std::int64_t scale_floats(std::int64_t width) const {
    return has_half_scales ? width / 2 : width;
  }
  std::int64_t block_floats(std::int64_t width) const {
    return scale_floats(width) + (block * bits_of(coding) / 32 + (has_zeros ? 1 : 0)) * width;
  }

  Coding coding;
  /// A power of two, from 16 to `longest_rounded_block`.
  std::int64_t block;
  /// A weight is `(level - usual_zero - the block's own zero) * scale`.
  float usual_zero = 0;
  bool has_zeros = false;
  /// What each level stands for with `Coding::Codes`.
  std::array<float, 16> codes{};
  /// Scales are float16, where that holds each of them exactly. A stream of tokens waits for the
  /// weights' bytes, of which this saves a tenth.
  bool has_half_scales = false;
};

/// A sum over floats is made of subtotals of this many terms, in whichever routine. That is why a
/// row's result does not depend on how many rows there are.
inline constexpr std::int64_t block_chunk = 256;

/// The words that follow each block's bytes in a row that is rounded to int8.
struct RoundedBlock {
  float scale;
  /// The sum of the bytes, and that times minus the usual zero, as the routines see the levels.
  float sum;
  std::int32_t start;
};

/// A few rows times one panel.
struct BlockTile {
  const BlockFormat& format;
  const float* left;
  std::int64_t left_stride;
  std::int64_t rows;
  const float* panel;
  std::int64_t blocks;
  const float* bias;
  /// Rows as wide as the panel.
  float* sums;
  /// For rounded rows: weights that are needed soon, and how many floats of them to fetch with each
  /// block.
  const float* ahead = nullptr;
  std::int64_t ahead_floats = 0;
};

/// Sums on their way to the output.
struct BlockSums {
  const float* sums;
  std::int64_t rows;
  std::int64_t columns;
  /// Null, or laid out like the output.
  const float* residual;
  Bounds bounds;
  float* output;
  std::int64_t output_stride;
};

struct BlockRoutines {
  using Multiply = void (*)(const BlockTile& tile);

  /// Of floats, for up to `few_rows`, with the weights widened in registers.
  Multiply multiply_few;
  std::int64_t few_rows;
  /// Widens some blocks into a panel of floats, for more rows.
  void (*widen)(const BlockFormat& format, const float* panel, std::int64_t blocks, float* floats);
  /// Of rounded rows, for each of the first three codings. Null where floats must stand in.
  std::array<Multiply, 3> multiply_rounded;
  std::int64_t rounded_rows;
  /// Rounds whole blocks of floats to int8: into bytes and `RoundedBlock`s, or else back to floats.
  void (*round)(const BlockFormat& format, const float* input, std::int64_t blocks,
                bool gives_floats, float* output);
  void (*finish)(const BlockSums& sums);
};

BlockRoutines block_routines();

}  // namespace stagewise::cpu

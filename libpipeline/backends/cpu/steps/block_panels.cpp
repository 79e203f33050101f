#include "libpipeline/backends/cpu/steps/block_panels.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

namespace stagewise::cpu {
namespace {

Coding coding_of(const BlockWeights& weights) {
  return weights.codes != nullptr ? Coding::Codes
         : weights.bits == 2      ? Coding::TwoBits
         : weights.bits == 4      ? Coding::FourBits
                                  : Coding::EightBits;
}

/// The word for the next `32 / bits` levels.
float word_of(const std::uint8_t* levels, std::int64_t bits) {
  std::uint32_t word = 0;
  for (std::int64_t shift = 0; shift < 8; shift += bits, levels += 4) {
    std::uint32_t four = 0;
    std::memcpy(&four, levels, sizeof four);
    word |= four << shift;
  }
  return std::bit_cast<float>(word);
}

/// The bits of a number that float16 holds exactly; any other comes out changed. There are tens of
/// millions of scales, so this avoids the branches of rounding.
std::uint16_t half_bits_of(float exact) {
  const auto bits = std::bit_cast<std::uint32_t>(exact * 0x1p-112F);
  return (bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff);
}

bool fits_float16(float value) {
  const std::uint32_t half = half_bits_of(value);
  return std::abs(value) <= 65504 &&
         std::bit_cast<float>((half & 0x8000) << 16 | (half & 0x7fff) << 13) * 0x1p112F == value;
}

/// Each scale is multiplied by its column's factor.
bool scales_fit_float16(const BlockWeights& weights, const Reals& factors) {
  std::vector<float> scales;
  for (std::int64_t column = 0; column < weights.columns; ++column) {
    weights.read_scales(column, scales);
    if (!std::ranges::all_of(scales, [&](float scale) {
          return fits_float16(static_cast<float>(scale * factors[column]));
        })) {
      return false;
    }
  }
  return true;
}

}  // namespace

BlockPanels::BlockPanels(const BlockWeights& weights, bool has_zeros, const ChannelAffine& affine,
                         Packing& packing)
    : depth(weights.depth),
      columns(weights.columns),
      format{coding_of(weights), std::min(weights.block, longest_rounded_block), weights.usual_zero,
             has_zeros, weights.codes != nullptr ? *weights.codes : std::array<float, 16>()},
      rounds_left(weights.rounds_left) {
  format.has_half_scales = scales_fit_float16(weights, affine.scale);
  start(affine, packing);
  const std::int64_t width = tiles.panel_width;
  BlockWeights::Column own;
  for (std::int64_t column = 0; column < columns; ++column) {
    weights.read(column, own);
    for (std::int64_t block = 0; block < blocks(); ++block) {
      const std::int64_t first = block * format.block;
      float* line = place_of(column, block);
      const auto scale =
          static_cast<float>(own.scales[first / weights.block] * affine.scale[column]);
      if (format.has_half_scales) {
        const std::uint16_t half = half_bits_of(scale);
        std::memcpy(reinterpret_cast<std::byte*>(line) - column % width * 2, &half, sizeof half);
        line -= width / 2;
      } else {
        *line = scale;
      }
      if (has_zeros) {
        *(line += width) = own.zeros[first / weights.block] - format.usual_zero;
      }
      for (std::int64_t k = first; k < first + format.block; k += 32 / weights.bits) {
        *(line += width) = word_of(&own.levels[k], weights.bits);
      }
    }
  }
}

BlockPanels::BlockPanels(const Tensor& halves, bool is_transposed, const ChannelAffine& affine,
                         Packing& packing)
    : depth(halves.shape()[is_transposed ? 1 : 0]),
      columns(halves.shape()[is_transposed ? 0 : 1]),
      format{halves.type() == ElementType::Float16 ? Coding::Float16 : Coding::BFloat16,
             std::gcd(round_up(depth, 16), longest_rounded_block)} {
  start(affine, packing);
  const auto* const source = reinterpret_cast<const std::uint16_t*>(halves.bytes().data());
  const std::int64_t across = is_transposed ? depth : 1;
  for (std::int64_t first = 0; first < columns; first += tiles.lanes) {
    const std::int64_t count = std::min(tiles.lanes, columns - first);
    for (std::int64_t block = 0; block < blocks(); ++block) {
      float* const scales = place_of(first, block);
      std::copy_n(&affine.scale[first], count, scales);
      for (std::int64_t k = 0; k < std::min(format.block, depth - block * format.block); ++k) {
        auto* const target =
            reinterpret_cast<std::byte*>(scales + (1 + k / 2) * tiles.panel_width) +
            k % 2 * tiles.lanes * 2;
        const std::uint16_t* const line =
            source + first * across + (block * format.block + k) * (is_transposed ? 1 : columns);
        for (std::int64_t lane = 0; lane < count; ++lane) {
          std::memcpy(target + 2 * lane, line + lane * across, 2);
        }
      }
    }
  }
}

void BlockPanels::start(const ChannelAffine& affine, Packing& packing) {
  packed_ = packing.allocate(count() * panel_floats());
  std::ranges::fill(packed_.values<float>(), 0);
  for (std::int64_t column = 0; column < columns; ++column) {
    place_of(column, 0)[-tiles.panel_width] = static_cast<float>(affine.shift[column]);
  }
}

float* BlockPanels::place_of(std::int64_t column, std::int64_t block) {
  const std::int64_t width = tiles.panel_width;
  return &packed_.values<float>()[column / width * panel_floats() + width + block * block_floats() +
                                  column % width];
}

}  // namespace stagewise::cpu

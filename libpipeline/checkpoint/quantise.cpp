#include "libpipeline/checkpoint/quantise.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/base/error.hpp"
#include "graph/tensor/small_float.hpp"

namespace stagewise::checkpoint {
namespace {

using WeightBlock = std::span<const float, block_size>;

/// The scales that are tried for a block. They are tried side by side, in the lanes of vectors.
constexpr int candidates = 16;

/// The nearest whole number from `-Half` to `Half - 1`. Compilers vectorise this for any processor,
/// which they do not with `std::nearbyint` and `std::clamp`.
template <int Half>
float nearest_level(float value) {
  // Floats near this have no fraction.
  constexpr float shift = 0x1.8p23F;
  const float rounded = (value + shift) - shift;
  // The distances to the two ends differ by the same amount for all that lies beyond one.
  return (std::abs(rounded + Half) - std::abs(rounded - (Half - 1)) - 1) / 2;
}

/// The weight of the largest magnitude, with its sign.
float extreme_of(WeightBlock block) {
  float least = 0;
  float most = 0;
  for (const float weight : block) {
    least = std::min(least, weight);
    most = std::max(most, weight);
  }
  return most > -least ? most : least;
}

/// There is one more level below zero than above, so the extreme weight goes to that side. Each
/// candidate puts it somewhere near the last level, rounds the block, and fits the scale to those
/// levels by least squares. An error counts by the square of its weight: with all counting alike,
/// the search clips the large weights, and SmolLM2-1.7B's perplexity is 9% higher.
template <int Half>
float best_scale(WeightBlock block) {
  const float extreme = extreme_of(block);
  if (std::abs(extreme) < 1e-8F) {
    return 0;  // As it would be in float16.
  }
  std::array<float, candidates> inverses{};
  for (int at = 0; at < candidates; ++at) {
    inverses[at] = -(Half + static_cast<float>(at - 9) * (Half == 8 ? 0.15F : 0.5F)) / extreme;
  }
  std::array<float, candidates> products{};
  std::array<float, candidates> squares{};
  for (const float weight : block) {
    const float importance = weight * weight;
    for (int at = 0; at < candidates; ++at) {
      const float level = nearest_level<Half>(weight * inverses[at]);
      products[at] += importance * level * weight;
      squares[at] += importance * level * level;
    }
  }
  float best = 0;
  float best_gain = 0;
  for (int at = 0; at < candidates; ++at) {
    // The error is that of a block of zeros, less this gain.
    const float scale = products[at] / squares[at];
    const float gain = scale * products[at];
    best = gain > best_gain ? scale : best;
    best_gain = std::max(gain, best_gain);
  }
  const float stored = Float16(best);
  if (!std::isfinite(stored) || best == 0) {
    fail("a weight of {} is too large to be quantised", extreme);
  }
  return stored;
}

template <int Bits>
void quantise_to(std::span<const float> weights, std::uint8_t* bytes, std::span<float> scales) {
  constexpr int half = 1 << (Bits - 1);
  for (float& scale : scales) {
    const WeightBlock block = weights.first<block_size>();
    weights = weights.subspan(block_size);
    scale = best_scale<half>(block);
    const float inverse = scale == 0 ? 0 : 1 / scale;
    std::array<int, block_size> levels{};
    for (int at = 0; at < block_size; ++at) {
      levels[at] = static_cast<int>(nearest_level<half>(block[at] * inverse)) + half;
    }
    for (int at = 0; at < block_size; at += 8 / Bits) {
      *bytes++ =
          static_cast<std::uint8_t>(Bits == 8 ? levels[at] : levels[at] | levels[at + 1] << 4);
    }
  }
}

}  // namespace

void quantise_blocks(std::span<const float> weights, int bits, std::span<std::uint8_t> levels,
                     std::span<float> scales) {
  (bits == 4 ? quantise_to<4> : quantise_to<8>)(weights, levels.data(), scales);
}

}  // namespace stagewise::checkpoint

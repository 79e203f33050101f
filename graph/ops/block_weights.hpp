#pragma once

#include <array>

#include "graph/ops/operator.hpp"

/// Weights of a few bits that have a scale for each block, as language models are published with.
namespace stagewise {

/// The right factor of a `MatMulNBits` or a `MatMulBnb4`. Each of its columns is a run of blocks,
/// and each weight is `(level - zero) * scale`, or `codes[level] * scale`.
class BlockWeights {
 public:
  /// One column, whose last block may reach past the depth.
  struct Column {
    std::vector<std::uint8_t> levels;
    std::vector<float> scales;
    std::vector<float> zeros;
  };

  /// Throws unless the inputs' sizes, as far as they are known, are those of the attributes.
  explicit BlockWeights(const Call& call);

  std::int64_t blocks() const { return ceil_divide(depth, block); }
  /// The call must have known the weights, the scales and the zero points.
  void read(std::int64_t column, Column& into) const;
  void read_scales(std::int64_t column, std::vector<float>& into) const;

  std::int64_t depth;
  std::int64_t columns;
  std::int64_t block;
  std::int64_t bits = 4;
  /// The zero point where none is stated.
  float usual_zero = 0;
  /// Null unless they are bitsandbytes' weights.
  const std::array<float, 16>* codes = nullptr;
  /// With an `accuracy_level` of 4, each block of the left factor is first rounded to int8.
  bool rounds_left = false;

 private:
  void read_n_bits(const Call& call);
  void read_bnb4(const Call& call);

  /// With bitsandbytes, these blocks run on from one column into the next.
  std::int64_t stated_block_;
  Tensor levels_;
  Tensor scales_;
  Tensor zeros_;
};

/// A longer block of a left factor is rounded in parts of this length.
inline constexpr std::int64_t longest_rounded_block = 128;

/// What a block whose largest magnitude is `largest` is multiplied by before it is rounded to int8.
inline float rounding_factor(float largest) {
  return largest > 1e-30F ? 127 / largest : 0;
}

/// Numbers of 2, 4 or 8 bits fill each byte from its lowest bits on.
inline std::uint8_t packed_level(const std::uint8_t* bytes, std::int64_t place, std::int64_t bits) {
  return bytes[place * bits >> 3] >> (place * bits & 7) & ((1 << bits) - 1);
}

}  // namespace stagewise

#pragma once

#include <cstdint>

#include "libpipeline/backends/cpu/simd/pointwise.hpp"

/// Vector routines between float32 and the narrower types that products take.
namespace stagewise::cpu {

/// `real = (byte - zero) * scale`, where a byte is unsigned, or signed if `is_signed`.
struct Quantisation {
  float scale;
  std::int32_t zero;
  bool is_signed;
};

/// A line of an integer product on its way to floats:
/// `(sums[i] - row_sum * zeros[i]) * scales[i] + shifts[i]`.
struct ScaledSums {
  const std::int32_t* zeros;
  std::int32_t row_sum;
  /// If null, the result stays an int32.
  const float* scales;
  const float* shifts;
};

struct NarrowingRoutines {
  /// Rounds to the nearest even, and keeps NaN. The output has half as many words, and may start
  /// where the input does. Where the dot product takes subnormal numbers for zero, so may this.
  void (*to_bfloat16)(const float* input, float* output, std::int64_t count);
  /// Likewise, but word `i` holds `first[i]` and `second[i]`.
  void (*pair_bfloat16)(const float* first, const float* second, float* output, std::int64_t count);

  /// The least range that holds 0 and every number. It ignores NaN.
  Bounds (*range_of)(const float* input, std::int64_t count);
  /// Rounds halves to even and saturates. NaN becomes 0.
  void (*quantise)(Quantisation how, const float* input, std::uint8_t* output, std::int64_t count);
  void (*dequantise)(Quantisation how, const std::uint8_t* input, float* output,
                     std::int64_t count);
  /// In place.
  void (*scale_sums)(const ScaledSums& how, float* sums, std::int64_t count);
};

NarrowingRoutines narrowing_routines();

}  // namespace stagewise::cpu

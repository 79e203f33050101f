#pragma once

#include <algorithm>

#include "graph/ops/quantisation.hpp"

#include "libpipeline/backends/cpu/simd/pointwise.hpp"

/// Vector routines between float32 and the narrower types that products take.
namespace stagewise::cpu {

/// The steps from a zero point that a byte can hold, or fewer where an activation bounds them.
struct StepRange {
  /// The bounds are in reals.
  static StepRange of(const Quantisation& how, Bounds bounds = {}) {
    const auto least = static_cast<float>((how.is_signed ? -128 : 0) - how.zero);
    const auto steps = [&](float real) {
      return std::clamp(std::nearbyint(real / how.scale), least, least + 255);
    };
    return {steps(bounds.low), steps(bounds.high), how.zero};
  }

  float low;
  float high;
  std::int32_t zero;
};

/// Some rows of an integer product on their way to bytes. A sum counts as
/// `(sum - row_sums[row] * zeros[column]) * scales[column] + shifts[column]` steps.
struct Requantising {
  /// Bytes that are added to those, once they are rounded, before all is rounded again.
  struct Residual {
    /// Null, or laid out like the output.
    const std::uint8_t* bytes = nullptr;
    /// Its scale, and `own_scale`, are in the steps of the result.
    Quantisation levels;
    float own_scale = 0;
    StepRange range{};
  };

  const float* sums;
  std::int64_t sums_stride;
  std::int64_t rows;
  std::int64_t columns;
  /// Null where all `zeros` are 0.
  const std::int32_t* row_sums;
  const std::int32_t* zeros;
  const float* scales;
  const float* shifts;
  StepRange range;
  Residual residual;
  std::uint8_t* output;
  std::int64_t output_stride;
};

/// One pixel of a pool over bytes.
struct BytePool {
  std::span<const std::uint8_t* const> taps;
  std::int64_t channels;
  Quantisation input;
  /// What the sum is divided by; 0 for the largest byte in its place, which keeps its quantisation.
  float count;
  Quantisation output;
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
  void (*requantise)(const Requantising& how);
  void (*pool_bytes)(const BytePool& pool, std::uint8_t* output);
  /// As `Float16`'s own conversions.
  void (*to_float16)(const float* input, Float16* output, std::int64_t count);
  void (*from_float16)(const Float16* input, float* output, std::int64_t count);
};

NarrowingRoutines narrowing_routines();

}  // namespace stagewise::cpu

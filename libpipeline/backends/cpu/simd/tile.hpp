#pragma once

#include <array>
#include <span>

#include "libpipeline/backends/cpu/simd/pointwise.hpp"

/// The innermost routine of matrix products and convolutions.
///
/// It counts in words of four bytes, which it calls floats. A word of a narrower type holds
/// neighbours along the depth, and the sums of integers are int32.
namespace stagewise::cpu {

/// Six rows of two vectors are twelve accumulators: enough to hide the latency of two FMA units,
/// while 16 registers still hold the weights and a broadcast. With 32, a row has four vectors.
inline constexpr std::int64_t tile_rows = 6;

/// A few rows of the left factor times a run of panels of the right one.
struct Tile {
  /// Row `r` of the left factor is, for each of `segments`, what meets `segment_length` words of
  /// weights, from `rows[r] + segment` on. So a convolution's window is read where it lies.
  std::array<const float*, tile_rows> rows;
  std::int64_t row_count;
  std::span<const std::int64_t> segments;
  std::int64_t segment_length;

  const float* panels;
  std::int64_t columns;
  /// Readable up to a whole number of vectors.
  const float* bias;
  /// Null, or laid out like the output.
  const float* residual;
  /// Not for integers.
  Bounds bounds;
  float* output;
  std::int64_t output_stride;

  /// Memory to pull into the cache meanwhile: one line for every `prefetch_period` steps through
  /// the depth, each `prefetch_step` bytes after the last. Returned past the last one fetched.
  const std::byte* prefetch;
  std::int64_t prefetch_step;
};

inline constexpr std::int64_t prefetch_period = 4;

struct TileRoutines {
  std::int64_t lanes;
  /// A panel holds this many columns, row after row. The last one may have fewer vectors.
  std::int64_t panel_width;
  std::int64_t weights_per_word;
  std::int64_t left_per_word;
  void (*multiply)(Tile& tile);
  /// For int8 weights: whether the left factor is from -128 to 127, and not from 0 to 255.
  bool is_left_signed = false;
};

TileRoutines tile_routines();

/// For bfloat16 weights. The left factor is bfloat16 too where the processor has a dot product for
/// them, and elsewhere float32.
TileRoutines bfloat16_tile_routines();

/// For int8 weights. The left factor is bytes where the processor has an exact dot product for
/// them, and elsewhere int16; then the weights of a word are in the order 0, 2, 1, 3.
struct Int8TileRoutines {
  TileRoutines any;
  /// Where no two weights of a column in a half word have magnitudes that add up to more than 128.
  TileRoutines small;
};

Int8TileRoutines int8_tile_routines();

}  // namespace stagewise::cpu

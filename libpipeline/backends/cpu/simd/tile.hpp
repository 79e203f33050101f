#pragma once

#include <array>
#include <span>

#include "libpipeline/backends/cpu/simd/pointwise.hpp"

/// The innermost routine of matrix products and convolutions.
namespace stagewise::cpu {

/// Six rows of two vectors are twelve accumulators: enough to hide the latency of two FMA units,
/// while 16 registers still hold the weights and a broadcast. With 32, a row has four vectors.
inline constexpr std::int64_t tile_rows = 6;

/// A few rows of the left factor times a run of panels of the right one.
struct Tile {
  /// Row `r` of the left factor is, for each of `segments`, the `segment_length` floats at
  /// `rows[r] + segment`. So a convolution's window is read where it lies.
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
  void (*multiply)(Tile& tile);
};

TileRoutines tile_routines();

}  // namespace stagewise::cpu

#pragma once

#include <array>

#include "libpipeline/backends/cpu/simd/pointwise.hpp"

/// The transforms of Winograd's F(m, 3) along one axis or two, on channels-last pixels. A patch of
/// m + 2 pixels a side becomes as many points, each of which is multiplied on its own, and those
/// give a tile of m a side.
namespace stagewise::cpu {

inline constexpr std::int64_t most_winograd_points = 36;

struct WinogradPatch {
  /// Row by row. Those in the padding point to zeros.
  std::array<const float*, most_winograd_points> pixels;
  /// At least a vector of them.
  std::int64_t channels;
  float* points;
  std::int64_t point_stride;
};

struct WinogradTile {
  const float* points;
  std::int64_t point_stride;
  /// At least a vector of them.
  std::int64_t channels;
  const float* bias;
  /// Null, or laid out like the output.
  const float* residual;
  Bounds bounds;
  float* output;
  std::int64_t row_stride;
  std::int64_t column_stride;
  /// How much of the tile lies inside the output.
  std::int64_t rows;
  std::int64_t columns;
};

struct WinogradForm {
  std::int64_t points() const { return (rows > 1 ? rows + 2 : 1) * (columns + 2); }

  /// Of a tile. With one row, the kernel has one too.
  std::int64_t rows;
  std::int64_t columns;
  /// From a run of `count` floats for each tap, to one for each point. `count` is a whole number of
  /// vectors.
  void (*transform_weights)(const float* const* taps, std::int64_t count, float* points,
                            std::int64_t point_stride);
  void (*transform_input)(const WinogradPatch& patch);
  /// False if the result cannot be trusted. The pixels of a tile share their rounding errors, so
  /// one that is not finite, or far larger than the rest, spoils its neighbours.
  bool (*transform_output)(const WinogradTile& tile);
};

/// For tiles of 2 x 2, 4 x 4 and 1 x 4.
using WinogradForms = std::array<WinogradForm, 3>;

WinogradForms winograd_forms();

}  // namespace stagewise::cpu

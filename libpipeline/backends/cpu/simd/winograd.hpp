#pragma once

#include <array>

#include "libpipeline/backends/cpu/simd/pointwise.hpp"

/// The transforms of Winograd's F(m x m, 3 x 3), on channels-last pixels. A patch of m + 2 pixels a
/// side becomes as many points, each of which is multiplied on its own, and those give m a side.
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
  /// How much of the tile lies inside the output.
  std::int64_t rows;
  std::int64_t columns;
};

struct WinogradForm {
  std::int64_t points() const { return (side + 2) * (side + 2); }

  /// The m above.
  std::int64_t side;
  /// From nine runs of `count` floats, one for each tap, to one for each point. `count` is a whole
  /// number of vectors.
  void (*transform_weights)(const float* taps, std::int64_t count, float* points,
                            std::int64_t point_stride);
  void (*transform_input)(const WinogradPatch& patch);
  /// False if the result cannot be trusted. The pixels of a tile share their rounding errors, so
  /// one that is not finite, or far larger than the rest, spoils its neighbours.
  bool (*transform_output)(const WinogradTile& tile);
};

/// For sides of 2 and of 4.
using WinogradForms = std::array<WinogradForm, 2>;

WinogradForms winograd_forms();

}  // namespace stagewise::cpu

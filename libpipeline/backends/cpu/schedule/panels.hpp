#pragma once

#include <stagewise/precision.hpp>

#include "graph/tensor/shape.hpp"
#include "libpipeline/backends/cpu/simd/tile.hpp"

/// Packing weights into the panels that the product's tiles read.
namespace stagewise::cpu {

/// The routines for float32 weights whose depth comes in runs of `run` elements. An odd run stays
/// in float32, since bfloat16 comes in pairs.
TileRoutines tile_routines_for(Precision precision, std::int64_t run);

/// How a [depth, columns] matrix lies in the panels that the tile routine reads.
struct Panels {
  std::int64_t depth;
  std::int64_t columns;
  TileRoutines routines = tile_routines();

  std::int64_t padded_columns() const { return round_up(columns, routines.lanes); }
  std::int64_t depth_words() const { return ceil_divide(depth, routines.weights_per_word); }
  std::int64_t floats() const { return depth_words() * padded_columns(); }

  /// Packs the words `source[k * depth_stride + column * column_stride]` bit for bit.
  void pack_words(const float* source, std::int64_t depth_stride, std::int64_t column_stride,
                  float* target) const;
  /// Likewise for floats, times `scales[column]` if given, and rounded if the weights are bfloat16.
  void pack(const float* source, std::int64_t depth_stride, std::int64_t column_stride,
            const double* scales, float* target) const;
  /// Panels as wide as these, of float32.
  Panels widened() const;
  /// Rounds the weights of those to bfloat16, for these.
  void narrow(const float* wide, float* target) const;

  /// Writes `padded_columns()` floats.
  void pack_bias(const double* bias, float* target) const;
};

}  // namespace stagewise::cpu

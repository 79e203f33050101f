#pragma once

#include <functional>

#include "graph/backend.hpp"
#include "graph/shape.hpp"
#include "libpipeline/backends/cpu/simd/tile.hpp"

/// Matrix products over a packed right factor, which dense convolutions are too.
namespace stagewise::cpu {

/// How a [depth, columns] matrix lies in the panels that the tile routine reads.
struct Panels {
  std::int64_t depth;
  std::int64_t columns;
  TileRoutines routines = tile_routines();

  std::int64_t padded_columns() const { return round_up(columns, routines.lanes); }
  std::int64_t floats() const { return depth * padded_columns(); }

  /// Packs `source[k * depth_stride + column * column_stride]`, times `scales[column]` if given.
  void pack(const float* source, std::int64_t depth_stride, std::int64_t column_stride,
            const double* scales, float* target) const;
  /// Writes `padded_columns()` floats.
  void pack_bias(const double* bias, float* target) const;
};

/// The shape of `activation(left x right + bias + residual)`.
struct Product {
  /// The memory of one product.
  struct Operands {
    const float* left;
    const float* panels;
    /// For `Panels::padded_columns()` columns.
    const float* bias;
    /// Null, or laid out like the output.
    const float* residual;
    float* output;
  };

  Panels panels;
  /// Where each row of the left factor starts, and its equal runs of floats from there.
  std::vector<std::int64_t> row_starts;
  std::vector<std::int64_t> segments;
  std::int64_t output_stride;
  Activation activation;
  PointwiseRoutines pointwise = pointwise_routines();

  void run(const Operands& operands, const RunContext& context) const;

  /// Runs `count` products of this shape.
  void run_batch(std::int64_t count, const std::function<Operands(std::int64_t)>& operands,
                 const RunContext& context) const;
};

}  // namespace stagewise::cpu

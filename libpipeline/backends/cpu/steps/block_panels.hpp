#pragma once

#include "graph/ops/block_weights.hpp"
#include "graph/ops/normalisation.hpp"
#include "libpipeline/backends/cpu/schedule/packing.hpp"
#include "libpipeline/backends/cpu/simd/blocks.hpp"

/// Packing weights that stay narrow into the panels that `block_routines()` read.
namespace stagewise::cpu {

/// Each panel starts with a line of its bias. The last is as wide as the others.
class BlockPanels {
 public:
  /// Both fold `affine` into the scales and the bias.
  BlockPanels(const BlockWeights& weights, bool has_zeros, const ChannelAffine& affine,
              Packing& packing);
  /// For a matrix of 16-bit floats, which is [columns, depth] if `is_transposed`.
  BlockPanels(const Tensor& halves, bool is_transposed, const ChannelAffine& affine,
              Packing& packing);

  std::int64_t blocks() const { return ceil_divide(depth, format.block); }
  std::int64_t count() const { return ceil_divide(columns, tiles.panel_width); }
  std::int64_t block_floats() const { return format.block_floats(tiles.panel_width); }
  std::int64_t panel_floats() const { return tiles.panel_width + blocks() * block_floats(); }
  const float* panel(std::int64_t number) const {
    return &packed_.values<float>()[number * panel_floats()];
  }

  std::int64_t depth;
  std::int64_t columns;
  BlockFormat format;
  bool rounds_left = false;
  TileRoutines tiles = tile_routines();

 private:
  /// Clears all panels, and writes their biases.
  void start(const ChannelAffine& affine, Packing& packing);
  /// Where that column has its scale for that block, if scales are float32.
  float* place_of(std::int64_t column, std::int64_t block);

  Tensor packed_;
};

}  // namespace stagewise::cpu

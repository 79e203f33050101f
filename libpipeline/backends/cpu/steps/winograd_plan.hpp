#pragma once

#include "graph/ops/window.hpp"
#include "libpipeline/backends/cpu/simd/winograd.hpp"
#include "libpipeline/backends/cpu/steps/filters.hpp"

/// How a convolution is brought into the shape that Winograd's algorithm takes.
///
/// The algorithm slides three taps along one or two axes of stride 1. A longer kernel is cut into
/// pieces of three taps, and along any other axis into single taps. Each piece then counts as
/// further input channels. Under a dilation, the pixels of a tile lie that far apart.
namespace stagewise::cpu {

struct TiledAxis {
  /// Of a piece of the kernel, and of the patch that a tile reads through it.
  std::int64_t taps() const { return side > 1 ? 3 : 1; }
  std::int64_t span() const { return side + taps() - 1; }
  std::int64_t pieces() const { return ceil_divide(window.kernel, taps()); }

  std::int64_t tiles() const {
    const std::int64_t stretch = side * window.dilation;
    return window.output / stretch * window.dilation +
           std::min(window.output % stretch, window.dilation);
  }
  /// The first output position of a tile.
  std::int64_t start_of(std::int64_t tile) const {
    return window.dilation == 1 ? tile * side
                                : tile + tile / window.dilation * window.dilation * (side - 1);
  }
  /// How many positions of the tile that starts there lie inside the output.
  std::int64_t extent_from(std::int64_t start) const {
    return std::min(side, ceil_divide(window.output - start, window.dilation));
  }

  WindowAxis window;
  /// The output positions of a tile.
  std::int64_t side = 1;
  /// From one position to the next, in pixels and in taps.
  std::int64_t input_stride = 0;
  std::int64_t output_stride = 0;
  std::int64_t tap_stride = 0;
};

struct WinogradPlan {
  /// None if the form does not suit the convolution. `filters` are in the precision that is
  /// allowed.
  static std::optional<WinogradPlan> of(const WinogradForm& form, const Window& window,
                                        std::int64_t images, const Filters& filters);

  std::int64_t pieces() const { return axes[0].pieces() * axes[1].pieces() * axes[2].pieces(); }
  std::int64_t tiles() const {
    return images * axes[0].tiles() * axes[1].tiles() * axes[2].tiles();
  }
  /// Of the transformed weights.
  std::int64_t floats() const { return form.points() * blocks * panels.floats(); }
  std::string name() const;

  WinogradForm form;
  /// The rows of a tile lie along the second, and its columns along the third.
  std::array<TiledAxis, 3> axes;
  std::int64_t images;
  /// In all groups.
  std::int64_t channels;
  std::int64_t filters;
  /// Groups with too few filters to fill a vector share a block, with zeros between them.
  std::int64_t blocks;
  /// The weights of one point and block, with rows in the order (piece, channel).
  Panels panels;
};

}  // namespace stagewise::cpu

#pragma once

#include "libpipeline/backends/cpu/schedule/dense_weights.hpp"
#include "libpipeline/backends/fusion/epilogue.hpp"

namespace stagewise::cpu {

/// How the weights of a convolution are packed: each group's as a matrix with rows in the order
/// (tap, channel), and then its bias.
struct Filters {
  Filters(const Shape& weights, std::int64_t group_count, Precision precision = Precision::Float32)
      : groups(group_count),
        channels(weights[1]),
        panels{element_count(Sizes(weights).subspan(1)), weights[0] / groups,
               tile_routines_for(precision, channels)} {}

  std::int64_t taps() const { return panels.depth / channels; }
  std::int64_t floats_per_group() const { return DenseWeights::floats_for(panels); }
  std::int64_t floats() const { return groups * floats_per_group(); }

  void pack(const float* weights, const ChannelAffine& affine, float* target) const;

  /// For one group. The other pointers are to the first channel of all.
  Product::Operands operands(const float* packed, std::int64_t group, const float* left,
                             const float* residual, float* output) const;

  std::int64_t groups;
  /// Input channels in a group.
  std::int64_t channels;
  Panels panels;
};

}  // namespace stagewise::cpu

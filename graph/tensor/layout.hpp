#pragma once

#include "graph/tensor/shape.hpp"

/// How a tensor's elements may be ordered in memory.
namespace stagewise {

/// The order of a tensor's elements in memory. Its shape is the model's under every layout, and
/// users see only `RowMajor`.
enum class Layout : std::uint8_t {
  RowMajor,
  /// Axis 1 varies fastest: NHWC for an NCHW shape.
  ChannelsLast,
};

/// The axes from the slowest to the fastest.
Axes memory_order(Layout layout, std::size_t rank);

/// In elements, for each axis of `shape`.
Strides strides_of(Layout layout, Sizes shape);

/// Whether reading an array of `shape` by either strides gives the same elements.
bool same_addresses(Sizes shape, Sizes first, Sizes second);

}  // namespace stagewise

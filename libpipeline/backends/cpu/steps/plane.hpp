#pragma once

#include "libpipeline/backends/cpu/schedule/chain.hpp"

namespace stagewise::cpu {

/// A window over one or two spatial axes of a channels-last input, seen as over two.
struct Plane {
  Plane(Sizes input, const Window& window)
      : images(input[0]),
        channels(input[1]),
        y(window.size() == 2 ? window.front() : WindowAxis()),
        x(window.back()) {}

  /// A step that keeps the number of channels, but for its `make_row`.
  RowStep row_step(Slot input, Slot output) const {
    return {input, output, images, y, x.input * channels, x.output * channels, x.output * channels};
  }

  std::int64_t images;
  std::int64_t channels;
  WindowAxis y;
  WindowAxis x;
};

}  // namespace stagewise::cpu

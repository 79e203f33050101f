#pragma once

#include "graph/ops/window.hpp"

namespace stagewise::cpu {

/// A window over one or two spatial axes of a channels-last input, seen as over two.
struct Plane {
  Plane(Sizes input, const Window& window)
      : images(input[0]),
        channels(input[1]),
        y(window.size() == 2 ? window.front() : WindowAxis()),
        x(window.back()) {}

  /// The output rows of all images.
  std::int64_t rows() const { return images * y.output; }
  std::int64_t output_row_floats() const { return x.output * channels; }

  /// The input row under tap `tap` for one of `rows()`, or null if it is in the padding.
  const float* input_row(const float* input, std::int64_t row, std::int64_t tap) const {
    const std::int64_t source = y.source(row % y.output, tap);
    return y.is_inside(source) ? input + (row / y.output * y.input + source) * x.input * channels
                               : nullptr;
  }

  std::int64_t images;
  std::int64_t channels;
  WindowAxis y;
  WindowAxis x;
};

}  // namespace stagewise::cpu

#pragma once

#include <algorithm>

#include "graph/ops/operator.hpp"

/// The sliding window of convolutions and pools.
namespace stagewise {

struct WindowAxis {
  std::int64_t input = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;
  std::int64_t output = 1;

  /// The input position under `tap` for the output at `position`; outside the input in the padding.
  std::int64_t source(std::int64_t position, std::int64_t tap) const {
    return position * stride + tap * dilation - pad_before;
  }
  bool is_inside(std::int64_t source) const { return source >= 0 && source < input; }
  bool is_inside_padding(std::int64_t source) const { return source < input + pad_after; }

  /// How many taps for the output at `position` lie before the input position `end`. Those from
  /// `taps_before(position, 0)` up to `taps_before(position, input)` are inside.
  std::int64_t taps_before(std::int64_t position, std::int64_t end) const {
    const std::int64_t distance = std::max<std::int64_t>(end - source(position, 0), 0);
    return std::min(kernel, dilation == 1 ? distance : ceil_divide(distance, dilation));
  }
  /// Likewise, for how many output positions `tap` lies before the input position `end`.
  std::int64_t outputs_before(std::int64_t tap, std::int64_t end) const {
    return std::min(output, ceil_divide(std::max<std::int64_t>(end - source(0, tap), 0), stride));
  }
  /// How many taps lie inside the input or its stated padding.
  std::int64_t padded_taps(std::int64_t position) const {
    return taps_before(position, input + pad_after);
  }
};

/// One for each spatial axis.
using Window = std::vector<WindowAxis>;

/// Reads strides, dilations, pads, auto_pad and ceil_mode for an input of shape [N, C, ...].
Window sliding_window(const Attributes& attributes, Sizes input, Sizes kernel);

/// One size of every axis, such as `sizes_of(window, &WindowAxis::output)`.
Shape sizes_of(const Window& window, std::int64_t WindowAxis::*size);

/// [batch, channels, the window's output sizes...]
Shape windowed_shape(std::int64_t batch, std::int64_t channels, const Window& window);

/// The part of the input under the window for one output position. Positions are row-major
/// offsets within one channel.
struct Patch {
  struct Tap {
    std::int64_t kernel;
    std::int64_t input;
  };

  std::int64_t output = 0;
  /// The taps that lie inside the input.
  std::vector<Tap> taps;
  /// How many lie inside the input or its stated padding, which may be more than an integer holds.
  double padded_taps = 0;
};

void for_each_patch(const Window& window, const std::function<void(const Patch&)>& visit);

}  // namespace stagewise

#pragma once

#include <span>

#include "libpipeline/backends/cpu/simd/pointwise.hpp"

/// The innermost routine of depthwise convolutions, on channels-last pixels.
namespace stagewise::cpu {

/// Neighbouring output pixels that are computed together, and so share their loads.
inline constexpr std::int64_t strip_width = 8;

/// A strip of output pixels, as a sum over lines of taps that lie side by side.
struct Strip {
  /// For each line, the weights of its taps, tap after tap.
  std::span<const float* const> weights;
  /// For each line, every input pixel under it for a whole strip: `StripRoutine::span` pointers.
  const float* const* pixels;
  std::int64_t channels;
  const float* bias;
  Bounds bounds;
  float* output;
  /// How many of the strip's pixels to store.
  std::int64_t count;
};

struct StripRoutine {
  /// The taps in a line, and how far they move from one output pixel to the next.
  std::int64_t taps;
  std::int64_t stride;
  void (*run)(const Strip& strip);

  std::int64_t span() const { return (strip_width - 1) * stride + taps; }
};

/// The last has lines of a single tap, which serve any window.
using DepthwiseRoutines = std::span<const StripRoutine>;

DepthwiseRoutines depthwise_routines();

}  // namespace stagewise::cpu

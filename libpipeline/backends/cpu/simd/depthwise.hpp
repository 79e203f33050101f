#pragma once

#include <span>

#include "graph/ops/window.hpp"
#include "libpipeline/backends/cpu/simd/pointwise.hpp"

/// The innermost routine of depthwise convolutions, on channels-last pixels.
namespace stagewise::cpu {

/// A row of the input, and the weights of the taps that slide along it, tap after tap.
struct TapLine {
  const float* pixels;
  const float* weights;
};

/// One row of the output, as a sum over lines of taps.
struct DepthwiseRow {
  std::span<const TapLine> lines;
  WindowAxis x;
  std::int64_t channels;
  const float* bias;
  Bounds bounds;
  float* output;
};

struct DepthwiseRoutines {
  void (*convolve)(const DepthwiseRow& row);
};

DepthwiseRoutines depthwise_routines();

}  // namespace stagewise::cpu

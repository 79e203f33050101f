#pragma once

#include <span>

#include "graph/ops/window.hpp"
#include "libpipeline/backends/cpu/simd/narrowing.hpp"

/// The innermost routine of depthwise convolutions, on channels-last pixels.
namespace stagewise::cpu {

/// A row of the input, and the weights of the taps that slide along it, tap after tap.
struct TapLine {
  const void* pixels;
  const float* weights;
};

/// For a row whose pixels and output are bytes. A sum counts as `sum * scale + shift` steps.
struct DepthwiseBytes {
  Quantisation input;
  const float* scales;
  const float* shifts;
  StepRange range;
};

/// One row of the output, as a sum over lines of taps.
struct DepthwiseRow {
  std::span<const TapLine> lines;
  WindowAxis x;
  std::int64_t channels;
  const float* bias;
  Bounds bounds;
  void* output;
  /// Null for floats.
  const DepthwiseBytes* bytes = nullptr;
};

struct DepthwiseRoutines {
  void (*convolve)(const DepthwiseRow& row);
};

DepthwiseRoutines depthwise_routines();

}  // namespace stagewise::cpu

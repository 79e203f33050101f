#pragma once

#include "libpipeline/backends/fusion/functions.hpp"

/// Vector routines that work element by element. Like every table of routines in this folder,
/// theirs is for the best instruction set of the processor at hand.
namespace stagewise::cpu {

/// Consecutive floats, or one float that stands for all of them.
struct Lane {
  const float* data;
  bool repeats;
};

/// The output of a routine may be one of its inputs.
struct PointwiseRoutines {
  void (*activate)(const Activation& activation, const float* input, float* output,
                   std::int64_t count);
  /// In place, on `rows` runs of `count` floats.
  void (*activate_rows)(const Activation& activation, float* first, std::int64_t rows,
                        std::int64_t stride, std::int64_t count);
  /// `input * scale + shift` within the bounds, with a scale and a shift for each of a pixel's
  /// channels.
  void (*scale_pixels)(const float* input, const float* scale, const float* shift, Bounds bounds,
                       float* output, std::int64_t pixels, std::int64_t channels);
  /// In place: each of `rows` runs of `count` floats is divided by its own number.
  void (*divide_rows)(const float* divisors, float* first, std::int64_t rows, std::int64_t stride,
                      std::int64_t count);
  void (*combine)(BinaryKind kind, Lane left, Lane right, float* output, std::int64_t count);
};

PointwiseRoutines pointwise_routines();

}  // namespace stagewise::cpu

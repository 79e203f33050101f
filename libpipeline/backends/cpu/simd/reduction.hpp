#pragma once

#include <cstdint>
#include <span>

/// Vector routines that look at a whole line of floats.
namespace stagewise::cpu {

/// `Max` and `Min` give NaN if any element is.
enum class Fold : std::uint8_t { Sum, Max, Min };

/// Runs of floats that are `stride` apart, in an input and in an output, which may be the same.
struct Lines {
  const float* input;
  float* output;
  std::int64_t count;
  std::int64_t stride;
  std::int64_t length;
};

struct ReductionRoutines {
  /// All `count` floats as one.
  float (*fold_line)(Fold fold, const float* line, std::int64_t count);
  /// `output[i]` is `scale` times the fold of `line[i]` over `lines`.
  void (*fold_across)(Fold fold, std::span<const float* const> lines, std::int64_t count,
                      float scale, float* output);
  void (*softmax)(const Lines& lines, bool logarithm);
  void (*layer_norm)(const float* line, const float* scale, const float* shift, float epsilon,
                     float* output, std::int64_t count);
};

ReductionRoutines reduction_routines();

}  // namespace stagewise::cpu

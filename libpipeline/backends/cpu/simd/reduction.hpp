#pragma once

#include <cstdint>
#include <span>

/// Vector routines that look at a whole line of floats.
namespace stagewise::cpu {

/// `Max` and `Min` give NaN if any element is.
enum class Fold : std::uint8_t { Sum, Max, Min };

struct ReductionRoutines {
  /// All `count` floats as one.
  float (*fold_line)(Fold fold, const float* line, std::int64_t count);
  /// `output[i]` is `scale` times the fold of `line[i]` over `lines`.
  void (*fold_across)(Fold fold, std::span<const float* const> lines, std::int64_t count,
                      float scale, float* output);
  /// The output may be the input.
  void (*softmax)(const float* line, float* output, std::int64_t count, bool logarithm);
  void (*layer_norm)(const float* line, const float* scale, const float* shift, float epsilon,
                     float* output, std::int64_t count);
};

ReductionRoutines reduction_routines();

}  // namespace stagewise::cpu
